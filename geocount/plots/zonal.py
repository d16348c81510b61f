"""Exact sums of the cells under each plot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from exactextract import exact_extract
from exactextract.feature import GeoPandasFeatureSource
from exactextract.raster import NumPyRasterSource
from rasterio.windows import Window

from geocount.raster.cells import CellStore, Layer
from geocount.raster.imagery import Imagery
from geocount.raster.stacks import GDAL_OPTIONS

# A plot that only borders the imagery picks up a sliver of the pixels along its edge.
SLIVER_PX = 0.25


class PlotSums(NamedTuple):
    counts: np.ndarray
    """NaN without imagery."""
    coverage: np.ndarray
    unfamiliar_share: np.ndarray


@dataclass(frozen=True)
class _Sliceable:
    """Lets exactextract read windows of a file as if from an array."""

    shape: tuple[int, int]
    read: Callable[[slice, slice], np.ndarray]

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        return self.read(*slices)


class _Shapes(GeoPandasFeatureSource):
    def srs_wkt(self) -> None:
        """The base class fails on shapes without a CRS."""


def _zonal(layer: _Sliceable, shapes: np.ndarray, statistics: list[str]) -> pd.DataFrame:
    """Shapes are in the layer's own pixels, where no CRS can mismatch and no raster is rotated."""
    y_up = _Shapes(gpd.GeoDataFrame(geometry=shapely.transform(shapes, lambda xy: xy * (1, -1) + (0, layer.shape[0]))))
    options = {"strategy": "raster-sequential", "max_cells_in_memory": 2**22}
    return exact_extract(NumPyRasterSource(layer), y_up, statistics, output="pandas", **options)


def _sums(in_pixels: np.ndarray, imagery: Imagery, cells: CellStore) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each shape's count, its imaged area in raster pixels, and the share of that which is unfamiliar."""
    pixels_per_cell_xy = imagery.grid.size_xy / cells.grid.size_xy
    in_cells = shapely.transform(in_pixels, lambda xy: xy / pixels_per_cell_xy)
    with rasterio.Env(**GDAL_OPTIONS), rasterio.open(cells.path) as file:

        def layer(band: Layer) -> _Sliceable:
            return _Sliceable(file.shape, lambda *slices: file.read(band, window=Window.from_slices(*slices)))

        counts = _zonal(layer(Layer.PER_CELL), in_cells, ["sum"])["sum"].to_numpy()
        shares = _zonal(layer(Layer.IMAGED_SHARE), in_cells, ["sum", "min"])
        unfamiliar = np.zeros(len(in_cells))
        if cells.any_unfamiliar:
            unfamiliar = _zonal(layer(Layer.UNFAMILIAR), in_cells, ["mean"])["mean"].to_numpy(float)
    imaged = shares["sum"].to_numpy() * pixels_per_cell_xy.prod()
    # A cell does not say which part of it is imaged, so plots on the imagery's edge are measured in pixels.
    if (on_edge := shares["min"].to_numpy(float) < 0.999).any():
        valid = _Sliceable(imagery.grid.shape_yx, lambda *slices: imagery.read(*slices)[1].view(np.uint8))
        imaged[on_edge] = _zonal(valid, in_pixels[on_edge], ["sum"])["sum"]
    return counts, imaged, np.nan_to_num(unfamiliar)


def plot_sums(shapes: np.ndarray, imagery: Imagery, cells: CellStore) -> PlotSums:
    on_raster = shapely.intersects(shapes, shapely.box(0, 0, *imagery.grid.size_xy))
    counts, imaged, unfamiliar = sums = np.zeros((3, len(shapes)))
    sums[:, on_raster] = _sums(shapes[on_raster], imagery, cells)

    coverage = np.divide(imaged, shapely.area(shapes), out=np.zeros(len(shapes)), where=imaged > 0).round(6).clip(0, 1)
    has_imagery = (coverage > 0.5) | (imaged > SLIVER_PX * shapely.length(shapes))
    counts[~has_imagery], coverage[~has_imagery] = np.nan, 0
    return PlotSums(counts, coverage, unfamiliar * has_imagery)
