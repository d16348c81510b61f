"""Running a job's blocks on dask, and streaming the result to disk."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial

import numpy as np
import shapely

from geocount.engine.finishing import HALO_CELLS, finished_blocks
from geocount.engine.job import Job
from geocount.engine.stitching import stitch
from geocount.engine.tiling import Block
from geocount.engine.workers import map_on_scheduler, thread_count
from geocount.progress import progress_bar
from geocount.raster.cells import CellBlock, CellStore
from geocount.raster.peaks import Peaks

BLOCK_TILES = 16
BLOCKS_PER_THREAD = 8


def block_shape(job: Job) -> tuple[int, int]:
    """Tiles per block. The file's own blocks on a block's rim are decoded twice, so a large job takes large ones.

    A file in strips gets whole rows, or each strip would be decoded once per block.
    """
    tiles = np.clip(job.tiling.count // (BLOCKS_PER_THREAD * thread_count()), BLOCK_TILES, 4 * BLOCK_TILES)
    tiles = max(int(tiles), job.batch_size)
    if job.imagery.stack.in_strips:
        columns = min(job.tiling.x.count, 16 * BLOCK_TILES)
        return max(1, tiles // columns), columns
    return (int(np.sqrt(tiles)),) * 2


def wanted_tiles(job: Job, shapes: np.ndarray | None) -> np.ndarray:
    """Which tiles the counts in the shapes, given in raster pixels, depend on. Without shapes, all of them."""
    down, across = job.tiling.y, job.tiling.x
    wanted = np.full((down.count, across.count), shapes is None)
    if shapes is not None:
        tree, (cell_x, cell_y) = shapely.STRtree(shapes), job.pixels_per_cell_xy
        reach = HALO_CELLS * max(cell_x, cell_y) * job.spec.model.info.config.whole_plants
        lefts = np.array([across.start(column) for column in range(across.count)])
        for row in range(down.count):
            top = down.start(row)
            boxes = shapely.box(
                lefts * cell_x, top * cell_y, (lefts + across.tile) * cell_x, (top + down.tile) * cell_y
            )
            wanted[row, tree.query(boxes, predicate="dwithin", distance=reach)[0]] = True
    return wanted


def run_job(job: Job, wanted: np.ndarray, progress: bool) -> tuple[CellStore, Peaks, int]:
    """Count on dask's current scheduler. Returns the cells, their peaks in raster pixels, and the tiles run."""
    new_store = partial(CellStore, job.cell_grid, float(job.pixels_per_cell_xy.prod()))
    stitched, cells, peaks = new_store(), new_store(), []
    tiles_run = 0

    def canvases(advance: Callable[[int], None]) -> Generator[tuple[Block, np.ndarray]]:
        nonlocal tiles_run
        shape = block_shape(job)
        tasks = ((block.rows, block.columns, wanted[block.slices]) for block in job.tiling.blocks(shape))
        with closing(map_on_scheduler(_count_block, job, tasks)) as results:
            for block, (canvas, count) in zip(job.tiling.blocks(shape), results, strict=True):
                tiles_run += count
                advance(int(wanted[block.slices].sum()))
                yield block, np.require(canvas, requirements="W")

    def finished() -> Iterator[CellBlock]:
        for block, found in finished_blocks(stitched, job.spec.model.info.config.whole_plants):
            peaks.append(found)
            yield block

    with progress_bar("Counting", int(wanted.sum()), progress) as advance, closing(canvases(advance)) as counted:
        stitched.write(stitch(job.tiling, counted))
    cells.write(finished())
    return cells, Peaks.join(peaks).scaled(job.pixels_per_cell_xy), tiles_run


def _count_block(job: Job, task: tuple[range, range, np.ndarray]) -> tuple[np.ndarray, int]:
    rows, columns, wanted = task
    return job.count_block(Block(rows, columns), wanted)
