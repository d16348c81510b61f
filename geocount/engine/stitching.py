"""Joining blocks of weighted tiles into finished cells, holding only the seams in memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from geocount.engine.tiling import Block, TileAxis, Tiling
from geocount.raster.cells import CellBlock

# A canvas holds the weighted sums of: counts, match, unfamiliarity, imaged share, and the weights themselves.
CANVAS_LAYERS = 5


def stitch(tiling: Tiling, canvases: Iterable[tuple[Block, np.ndarray]]) -> Iterator[CellBlock]:
    """Blocks arrive in reading order. Each passes the cells that it shares to the block on its right and below."""
    from_above: dict[int, np.ndarray] = {}
    from_left = np.empty(0)
    for block, canvas in canvases:
        height, rows, kept_rows = _finished(tiling.y, block.rows)
        width, columns, kept_columns = _finished(tiling.x, block.columns)
        if block.columns.start:
            canvas[:, :, : tiling.x.overlap] += from_left
        if block.rows.start:
            canvas[:, : tiling.y.overlap, :width] += from_above[block.columns.start]
        from_left = canvas[:, :, width:]
        from_above[block.columns.start] = canvas[:, height:, :width].copy()

        counts, match, unfamiliar, imaged, weights = canvas[:, kept_rows, kept_columns]
        # A cell that lacks one of its tiles, under --plots-only, has only part of its count.
        yield CellBlock(rows, columns, counts, np.where(weights > 0.999, imaged, 0), match, unfamiliar)


def _finished(axis: TileAxis, tiles: range) -> tuple[int, slice, slice]:
    """How many of a canvas's cells no later tile touches, and where they lie in the raster and in the canvas."""
    start = axis.start(tiles.start)
    length = len(tiles) * axis.step + (axis.overlap if tiles.stop == axis.count else 0)
    first, last = max(0, start), min(axis.cells, start + length)
    return length, slice(first, last), slice(first - start, last - start)
