"""What a result's figures and report are drawn from."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
from PIL.Image import Image

from geocount.engine.job import Job
from geocount.plots.vectors import near_raster
from geocount.raster.cells import CellStore, Layer
from geocount.raster.overview import fitted


@dataclass(frozen=True)
class Scene:
    """Positions are in the raster's pixels. Without plots, `shapes` and `names` are empty."""

    job: Job
    cells: CellStore
    overview: Image
    plants_px: np.ndarray
    plots: gpd.GeoDataFrame | None
    shapes: np.ndarray
    names: list[str]

    @property
    def counts(self) -> np.ndarray:
        return np.empty(0) if self.plots is None else self.plots["count"].to_numpy(float)

    @property
    def whole_box(self) -> np.ndarray:
        return np.array([0, 0, *self.job.imagery.grid.size_xy], float)

    @property
    def is_near(self) -> np.ndarray:
        return near_raster(self.shapes, self.job.imagery.grid)

    @property
    def density_unit(self) -> str:
        return f"Plants per {self.cells.area_unit.replace('m2', 'm²')}"

    def preview(self, layer: Layer) -> np.ndarray:
        return self.cells.preview(layer, fitted(self.cells.grid.shape_yx))
