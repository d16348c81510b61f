"""Pictures of imagery at any zoom, quickly enough to pan. They are for looking at, never for counting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from geocount.raster.files import FileStack, open_dataset
from geocount.raster.grid import Slices
from geocount.raster.imagery import Imagery
from geocount.raster.resample import read_patch, read_picture

BACKGROUND = (221, 221, 221)
# A copy of the whole raster stays in memory, with at most this many pixels along a side.
COARSE_SIDE_PX = 4096


class Pyramid:
    def __init__(self, imagery: Imagery) -> None:
        self._size_xy = imagery.grid.size_xy
        self._levels = [imagery, *_overviews(imagery)]
        level, self._coarse_scale_xy = self._level_for(np.full(2, self._size_xy.max() / COARSE_SIDE_PX))
        longest = level.grid.size_xy.max()
        # The margin holds the resampling kernel of the smallest picture. A patch is twice as fine as its step.
        box = np.array([0, 0, *level.grid.size_xy]) + np.array([-1, -1, 1, 1]) * longest / 50
        self._coarse = read_patch(level, box, np.full(2, 2 * np.ceil(longest / COARSE_SIDE_PX)), BACKGROUND)

    def picture(self, box_xyxy: np.ndarray, size_xy: tuple[int, int]) -> np.ndarray:
        """RGB bytes of a box that lies on the raster."""
        step_xy = (box_xyxy[2:] - box_xyxy[:2]) / size_xy
        # Far out, a slightly soft picture saves reading most of the file. Close up, every pixel shows.
        if (self._coarse.shrink_xy / self._coarse_scale_xy <= 2 * step_xy - 1).all():
            return self._coarse.cut(box_xyxy * np.tile(self._coarse_scale_xy, 2), size_xy)[0]
        level, scale_xy = self._level_for(step_xy)
        return read_picture(level, box_xyxy * np.tile(scale_xy, 2), size_xy, BACKGROUND)[0]

    def _level_for(self, step_xy: np.ndarray) -> tuple[Imagery, np.ndarray]:
        """The coarsest level that has the detail, and its pixels per raster pixel."""
        detailed = [level for level in self._levels if level.grid.shape_yx[1] * step_xy[0] >= self._size_xy[0]]
        level = min(detailed or self._levels[:1], key=lambda level: level.grid.shape_yx)
        return level, level.grid.size_xy / self._size_xy


@dataclass(frozen=True)
class _Overview(FileStack):
    """A file read at the size of one of its overviews, which GDAL then reads instead."""

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        pieces = []
        with open_dataset(self.path) as dataset:
            down, across = np.divide(dataset.shape, self.grid.shape_yx)
            for rows, columns in windows:
                height, width = rows.stop - rows.start, columns.stop - columns.start
                window = Window(columns.start * across, rows.start * down, width * across, height * down)
                values = dataset.read([band + 1 for band in bands], window=window, out_shape=(height, width))
                mask = dataset.read_masks(1, window=window, out_shape=(height, width)) > 0 if self.has_mask else None
                pieces.append((values, mask))
        return pieces


def _overviews(imagery: Imagery) -> list[Imagery]:
    if not isinstance(imagery.stack, FileStack):
        return []
    with open_dataset(imagery.stack.path) as dataset:
        factors = dataset.overviews(1)
    height, width = imagery.grid.shape_yx
    grids = [imagery.grid.resized((-(-height // factor), -(-width // factor))) for factor in factors]
    overview = _Overview(**vars(imagery.stack))
    return [replace(imagery, stack=replace(overview, grid=grid)) for grid in grids]
