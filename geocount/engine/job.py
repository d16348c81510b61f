"""A counting job: everything decided and checked, and the work on one block of it."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from dask.system import CPU_COUNT

from geocount.engine.exemplars import ExemplarCrops, carried_exemplars, cut_exemplars
from geocount.engine.flights import recognise
from geocount.engine.runners import RunnerSpec
from geocount.engine.scale import Scale, working_scale
from geocount.engine.stitching import CANVAS_LAYERS
from geocount.engine.tiling import Block, Tiling, tile_block
from geocount.errors import OptionError, RasterError
from geocount.nets.adaptation import Flight
from geocount.nets.base import NODATA_COLOUR
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.weights import BASE_MODEL
from geocount.plots.boxes import Box
from geocount.raster.grid import Grid
from geocount.raster.imagery import Imagery
from geocount.raster.overview import overview_piece
from geocount.raster.resample import read_patch

MAX_TILES = 20_000_000


class CountedBlock(NamedTuple):
    canvas: np.ndarray
    """Weighted sums."""
    tiles_run: int = 0
    runtime: str = ""
    picture: bytes = b""
    """Its piece of the overview."""


@dataclass(frozen=True)
class Job:
    imagery: Imagery
    spec: RunnerSpec
    scale: Scale
    crops: ExemplarCrops | None
    cell_grid: Grid
    tiling: Tiling
    batch_size: int | None
    flight: Flight | None
    """This imagery, if the model was adapted on it."""

    @property
    def runtime(self) -> str:
        """In this process. A worker may have another device than its client."""
        runner = self.spec.runner()
        return runner.describe(runner.repays_compiling(self.tiling.count))

    def run_network(self, tiles: list[np.ndarray]) -> np.ndarray:
        runner = self.spec.runner()
        batch_size = self.batch_size or runner.default_batch_size
        return runner.run(tiles, self.crops, batch_size, runner.repays_compiling(self.tiling.count))

    def seconds_per_tile(self) -> float:
        """Of the network alone, in this process."""
        blank = np.zeros((self.spec.model.info.config.tile_px,) * 2 + (3,), np.uint8)
        tiles = [blank] * max(CPU_COUNT, self.spec.runner().default_batch_size)
        self.run_network(tiles)
        started = time.perf_counter()
        self.run_network(tiles)
        return (time.perf_counter() - started) / len(tiles)

    @cached_property
    def pixels_per_cell_xy(self) -> np.ndarray:
        return self.imagery.grid.size_xy / self.cell_grid.size_xy

    @property
    def plant_px(self) -> float:
        """The side of a plant's box in the raster's own pixels."""
        return self.spec.model.info.config.plant_px / float(np.sqrt(self.scale.zoom_xy.prod()))

    def box_on_raster(self, block: Block) -> np.ndarray:
        return self.tiling.box_xyxy(block) * np.tile(self.pixels_per_cell_xy, 2)

    def count_block(self, block: Block, wanted: np.ndarray) -> CountedBlock:
        config, (down, across) = self.spec.model.info.config, (self.tiling.y, self.tiling.x)
        left, top, right, bottom = self.tiling.box_xyxy(block)
        canvas = np.zeros((CANVAS_LAYERS, bottom - top, right - left), np.float32)
        if not wanted.any():
            return CountedBlock(canvas)
        step_xy = self.pixels_per_cell_xy / config.cell_px
        patch = read_patch(self.imagery, self.box_on_raster(block), step_xy, NODATA_COLOUR)

        tiles, places = [], []
        fades = product(map(down.weights, block.rows), map(across.weights, block.columns))
        for (row, column), fade, is_wanted in zip(product(block.rows, block.columns), fades, wanted.flat, strict=True):
            if not is_wanted:
                continue
            pixels, valid = patch.cut(self.box_on_raster(tile_block(row, column)), (config.tile_px,) * 2)
            y, x = down.start(row) - top, across.start(column) - left
            place = canvas[:, y : y + down.tile, x : x + across.tile]
            weights = np.outer(*fade)
            imaged = weights * _cell_means(valid, config.cell_px)
            place[-2:] += (imaged, weights)
            if imaged.any():
                tiles.append(pixels)
                places.append((place, weights))
        if tiles:
            for maps, (place, weights) in zip(self.run_network(tiles), places, strict=True):
                place[: len(maps)] += maps * weights
        picture = overview_piece(patch, self.box_on_raster(block), self.imagery.grid.size_xy)
        return CountedBlock(canvas, len(tiles), self.runtime if tiles else "", picture)


def _cell_means(valid: np.ndarray, cell_px: int) -> np.ndarray | float:
    if valid.all() or not valid.any():
        return float(valid[0, 0])
    side = len(valid) // cell_px
    return (
        valid.reshape(side, cell_px, -1).sum(axis=1, dtype=np.float32).reshape(side, side, -1).sum(axis=2) / cell_px**2
    )


def plan_job(
    imagery: Imagery, spec: RunnerSpec, boxes: list[Box], resolution: str | float | None, batch_size: int | None
) -> Job:
    model, config = spec.model, spec.model.info.config
    if model.needs_exemplars and not boxes:
        raise OptionError(
            f"The model {model.name} needs exemplars. Draw boxes around about three typical plants, and give that "
            "file as --exemplars."
        )
    if model.name.lower() == BASE_MODEL:
        raise OptionError(f"{model.name} is only a starting point. Fit it to your crop with `geocount adapt` first.")
    if batch_size is not None and batch_size < 1:
        raise OptionError(f"The batch size is {batch_size}. Give 1 or more.")
    flight = recognise(imagery, model.adaptation.flights) if model.adaptation else None
    scale = working_scale(imagery, model, boxes, resolution, flight)
    # A whole number of cells spans the raster exactly, so no count falls outside its footprint.
    cells_x, cells_y = np.maximum(1, np.rint(imagery.grid.size_xy * scale.zoom_xy / config.cell_px)).tolist()
    tile, overlap = config.tile_px // config.cell_px, config.overlap_px // config.cell_px
    if cells_x * cells_y / (tile - overlap) ** 2 > MAX_TILES:
        raise RasterError(
            f"At the scale from {scale.origin}, {imagery.name} is past the limit of {MAX_TILES:,} tiles. "
            "Check that scale, or split the raster."
        )
    cell_grid = imagery.grid.resized((int(cells_y), int(cells_x)))
    crops = None
    if isinstance(config, TasselNetConfig):
        crops = carried_exemplars(model) or cut_exemplars(boxes, imagery, scale.zoom_xy, config)

    margin = config.margin_px(0 if crops is None else float(crops.sizes_wh.max())) // config.cell_px
    tiling = Tiling.over(cell_grid.shape_yx, tile, overlap, margin)
    return Job(imagery, spec, scale, crops, cell_grid, tiling, batch_size, flight)
