"""Running a job's blocks on dask, and streaming the result to disk."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL.Image import Image

from geocount.engine.finishing import HALO_CELLS, finished_blocks
from geocount.engine.job import CountedBlock, Job
from geocount.engine.saved_blocks import SavedBlocks, pack, unpack
from geocount.engine.stitching import stitch
from geocount.engine.tiling import Block
from geocount.engine.workers import active_client, map_on_scheduler, thread_count
from geocount.raster.cells import CellBlock, CellStore
from geocount.raster.overview import Overview
from geocount.raster.peaks import Peaks

Task = tuple[range, range, np.ndarray]

BLOCK_TILES = 16
BLOCKS_PER_THREAD = 8


def block_shape(job: Job) -> tuple[int, int]:
    """Tiles per block. The file's own blocks on a block's rim are decoded twice, so a large job takes large ones.

    A file in strips gets whole rows, or each strip would be decoded once per block.
    """
    tiles = np.clip(job.tiling.count // (BLOCKS_PER_THREAD * thread_count()), BLOCK_TILES, 4 * BLOCK_TILES)
    tiles = max(int(tiles), job.batch_size or 0)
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


class Counted(NamedTuple):
    cells: CellStore
    peaks: Peaks
    """In raster pixels."""
    overview: Image
    tiles_run: int
    tiles_reused: int
    runtime: str


def ready_workers(job: Job) -> None:
    """Load the model, or send it to a cluster whose workers can all read the imagery."""
    if (client := active_client()) is None:
        job.spec.runner()
        return
    # distributed is slow to import, and a client has imported it already.
    from geocount.engine import cluster

    cluster.require_workers_see(client, job.imagery)
    cluster.send_model(client, job.spec.model)


def run_job(job: Job, wanted: np.ndarray, advance: Callable[[int], None], saved: SavedBlocks | None = None) -> Counted:
    """Count on dask's current scheduler. Blocks in `saved` are not counted again, and new ones are added to it."""
    new_store = partial(CellStore, job.cell_grid, float(job.pixels_per_cell_xy.prod()))
    stitched, cells, peaks = new_store(), new_store(), []
    tiles: Counter[bool] = Counter()
    runtimes, overview = set(), Overview(job.imagery.grid.size_xy)

    def canvases(blocks: Iterable[tuple[Block, bool, CountedBlock]]) -> Iterator[tuple[Block, np.ndarray]]:
        for block, is_reused, (canvas, count, runtime, picture) in blocks:
            tiles[is_reused] += count
            runtimes.add(runtime)
            overview.add(picture, job.box_on_raster(block))
            advance(int(wanted[block.slices].sum()))
            yield block, np.require(canvas, requirements="W")

    def finished() -> Iterator[CellBlock]:
        for block, found in finished_blocks(stitched, job.spec.model.info.config.whole_plants):
            peaks.append(found)
            yield block

    with closing(_counted_blocks(job, wanted, saved)) as blocks:
        stitched.write(stitch(job.tiling, canvases(blocks)))
    cells.write(finished())
    all_peaks = Peaks.join(peaks).scaled(job.pixels_per_cell_xy)
    return Counted(cells, all_peaks, overview.image, tiles[False], tiles[True], "; ".join(sorted(runtimes - {""})))


def _counted_blocks(
    job: Job, wanted: np.ndarray, saved: SavedBlocks | None
) -> Generator[tuple[Block, bool, CountedBlock]]:
    shape = saved.shape(block_shape(job)) if saved else block_shape(job)
    reused = {block for block in job.tiling.blocks(shape) if saved.has(block)} if saved else set()
    if sum(wanted[block.slices].size for block in reused) < wanted.size:
        ready_workers(job)
    tasks = (
        (block.rows, block.columns, wanted[block.slices]) for block in job.tiling.blocks(shape) if block not in reused
    )
    work: Callable[[Job, Task], Any] = _count_and_pack if saved else _count_block
    keep = (lambda task, packed: saved.write(Block(*task[:2]), packed)) if saved else None
    with closing(map_on_scheduler(work, job, tasks, keep)) as results:
        for block in job.tiling.blocks(shape):
            result: Any = saved.read(block) if saved and block in reused else next(results)
            yield block, block in reused, unpack(result) if saved else result


def _count_block(job: Job, task: Task) -> CountedBlock:
    rows, columns, wanted = task
    return job.count_block(Block(rows, columns), wanted)


def _count_and_pack(job: Job, task: Task) -> bytes:
    return pack(_count_block(job, task))
