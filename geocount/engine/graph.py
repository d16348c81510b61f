"""Running a job's blocks on dask, and streaming the result to disk."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from uuid import uuid4

import dask
import numpy as np
import shapely
from dask.callbacks import Callback
from dask.system import CPU_COUNT

from geocount.engine.finishing import HALO_CELLS, finished_blocks
from geocount.engine.job import Job
from geocount.engine.stitching import stitch
from geocount.engine.tiling import Block
from geocount.progress import progress_bar
from geocount.raster.cells import CellBlock, CellStore
from geocount.raster.peaks import Peaks

BLOCK_TILES = 16
# Blocks go to dask a wave at a time, so neither the graph nor the finished blocks grow with the raster.
WAVE_BLOCKS = max(64, 4 * CPU_COUNT)


def block_shape(job: Job) -> tuple[int, int]:
    """Tiles per block. A file in strips gets whole rows, or each strip would be decoded once per block."""
    tiles = max(BLOCK_TILES, job.batch_size)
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

    def canvases(advance: Callable[[int], None]) -> Iterator[tuple[Block, np.ndarray]]:
        nonlocal tiles_run
        shared_job = dask.delayed(job, name=f"job-{uuid4().hex}", traverse=False)
        blocks = job.tiling.blocks(block_shape(job))
        while wave := list(islice(blocks, WAVE_BLOCKS)):
            tasks, unreported = [], {}
            for block in wave:
                mask = wanted[block.rows.start : block.rows.stop, block.columns.start : block.columns.stop]
                tasks.append(dask.delayed(_count_block)(shared_job, block.rows, block.columns, mask))
                unreported[tasks[-1].key] = int(mask.sum())
            # Only local schedulers call back, so a cluster's progress moves by waves.
            with Callback(posttask=lambda key, *_: advance(unreported.pop(key, 0))):  # noqa: B023
                results = dask.compute(*tasks)
            advance(sum(unreported.values()))
            for block, (canvas, count) in zip(wave, results, strict=True):
                tiles_run += count
                yield block, np.require(canvas, requirements="W")

    def finished() -> Iterator[CellBlock]:
        for block, found in finished_blocks(stitched, job.spec.model.info.config.whole_plants):
            peaks.append(found)
            yield block

    with progress_bar("Counting", int(wanted.sum()), progress) as advance:
        stitched.write(stitch(job.tiling, canvases(advance)))
    cells.write(finished())
    return cells, Peaks.join(peaks).scaled(job.pixels_per_cell_xy), tiles_run


def _count_block(job: Job, rows: range, columns: range, wanted: np.ndarray) -> tuple[np.ndarray, int]:
    return job.count_block(Block(rows, columns), wanted)
