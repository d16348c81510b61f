"""Exact sums of counts over plots."""

from collections.abc import Callable
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from exactextract import exact_extract
from exactextract.feature import GeoPandasFeatureSource
from exactextract.raster import NumPyRasterSource
from rasterio.windows import Window

from geocount.errors import VectorError
from geocount.plots.vectors import Features, Vectors, read_features, require_polygons
from geocount.raster.cells import CellStore, Layer
from geocount.raster.grid import Grid
from geocount.raster.imagery import Imagery
from geocount.raster.stacks import GDAL_OPTIONS

RESULT_COLUMNS = ("count", "area_m2", "density_m2", "coverage", "flags")
FULL_COVERAGE = 0.99
# A plot that only borders the imagery picks up a sliver of the pixels along its edge.
SLIVER_PX = 0.25


def read_plots(source: Vectors, plot_id: str | None, grid: Grid, raster_name: str) -> Features:
    features = read_features(source, "plots", grid, raster_name)
    if plot_id is not None:
        identifiers = features.table[id_column(features, plot_id)]
        if identifiers.isna().any() or identifiers.duplicated().any():
            wrong = identifiers[identifiers.isna() | identifiers.duplicated()].iloc[0]
            raise VectorError(
                f"In {features.name}, {plot_id} is repeated or empty ({wrong}). Give each plot its own ID."
            )
    return Features(features.name, features.table, require_polygons(features, "plots"))


def id_column(features: Features, plot_id: str) -> str:
    columns = [str(column) for column in features.table.columns.drop(features.table.active_geometry_name)]
    matches = [column for column in columns if column == plot_id] or [
        c for c in columns if c.lower() == plot_id.lower()
    ]
    if not matches:
        raise VectorError(
            f"{features.name} has no column '{plot_id}'. Its columns are: {', '.join(columns) or 'none'}."
        )
    return matches[0]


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


def _sums(in_pixels: np.ndarray, imagery: Imagery, cells: CellStore) -> tuple[np.ndarray, np.ndarray]:
    """Each shape's count, and its imaged area in raster pixels."""
    pixels_per_cell_xy = imagery.grid.size_xy / cells.grid.size_xy
    in_cells = shapely.transform(in_pixels, lambda xy: xy / pixels_per_cell_xy)
    with rasterio.Env(**GDAL_OPTIONS), rasterio.open(cells.path) as file:

        def layer(band: Layer) -> _Sliceable:
            return _Sliceable(file.shape, lambda *slices: file.read(band, window=Window.from_slices(*slices)))

        counts = _zonal(layer(Layer.PER_CELL), in_cells, ["sum"])["sum"].to_numpy()
        shares = _zonal(layer(Layer.IMAGED_SHARE), in_cells, ["sum", "min"])
    imaged = shares["sum"].to_numpy() * pixels_per_cell_xy.prod()
    # A cell does not say which part of it is imaged, so plots on the imagery's edge are measured in pixels.
    if (on_edge := shares["min"].to_numpy(float) < 0.999).any():
        valid = _Sliceable(imagery.grid.shape_yx, lambda *slices: imagery.read(*slices)[1].view(np.uint8))
        imaged[on_edge] = _zonal(valid, in_pixels[on_edge], ["sum"])["sum"]
    return counts, imaged


def plot_table(plots: Features, imagery: Imagery, cells: CellStore) -> gpd.GeoDataFrame:
    """Every row and column of the plots, then their counts."""
    shapes, raster_grid = plots.in_pixels, imagery.grid
    on_raster = shapely.intersects(shapes, shapely.box(0, 0, *raster_grid.size_xy))
    counts, imaged = np.zeros((2, len(shapes)))
    counts[on_raster], imaged[on_raster] = _sums(shapes[on_raster], imagery, cells)

    coverage = np.divide(imaged, shapely.area(shapes), out=np.zeros(len(shapes)), where=imaged > 0).round(6).clip(0, 1)
    has_imagery = (coverage > 0.5) | (imaged > SLIVER_PX * shapely.length(shapes))
    counts[~has_imagery], coverage[~has_imagery] = np.nan, 0
    area_m2 = np.full(len(shapes), np.nan)
    if raster_grid.crs is not None:
        area_m2 = shapely.area(shapely.transform(plots.in_pixels, raster_grid.to_ground))
    flags = np.select([~has_imagery, coverage < FULL_COVERAGE], ["no_imagery", "partly_covered"], "")

    table = plots.table.rename(columns=_clear_of_results(plots.table))
    results = (counts, area_m2, counts / (area_m2 * coverage), coverage, flags)
    table = table.assign(**dict(zip(RESULT_COLUMNS, results, strict=True)))
    return table[[*table.columns.drop(table.active_geometry_name), table.active_geometry_name]]


def _clear_of_results(table: gpd.GeoDataFrame) -> dict[str, str]:
    """New names for input columns that a result would overwrite. GIS formats ignore case, so this does too."""
    taken, renamed = {str(column).lower() for column in table.columns}, {}
    for column in table.columns:
        if str(column).lower() in RESULT_COLUMNS:
            name = f"{column}_input"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            renamed[column] = name
    return renamed
