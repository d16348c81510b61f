"""The pass over the stitched map that pulls it to whole plants and finds them. It knows nothing of tiles."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from geocount.engine import whole_plants
from geocount.engine.workers import map_on_threads
from geocount.raster.cells import CellBlock, CellStore
from geocount.raster.peaks import REACH_CELLS, Peaks, find_peaks

BLOCK_CELLS = 512
HALO_CELLS = whole_plants.HALO_CELLS + REACH_CELLS


def finished_blocks(stitched: CellStore, to_whole_plants: bool) -> Iterator[tuple[CellBlock, Peaks]]:
    """Each block's final counts, and its peaks in the cells of the whole map."""
    corners = product(*(range(0, size, BLOCK_CELLS) for size in stitched.grid.shape_yx))
    return map_on_threads(partial(_finish, stitched, to_whole_plants), corners)


def _finish(stitched: CellStore, to_whole_plants: bool, corner: tuple[int, ...]) -> tuple[CellBlock, Peaks]:
    rows, columns = (
        slice(start, min(size, start + BLOCK_CELLS)) for start, size in zip(corner, stitched.grid.shape_yx, strict=True)
    )
    around, inner = stitched.grid.with_halo((rows, columns), HALO_CELLS)
    block = stitched.read(*around)
    counts = whole_plants.towards_whole_plants(block.counts) if to_whole_plants else block.counts
    peaks = find_peaks(counts, block.counts, inner).scaled(np.ones(2), (around[1].start, around[0].start))
    return replace(block, counts=counts).part(inner), peaks
