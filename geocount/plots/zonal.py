"""Exact sums of counts over plots."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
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
from geocount.raster.stacks import GDAL_OPTIONS

RESULT_COLUMNS = ("count", "area_m2", "density_m2", "coverage", "flags")
FULL_COVERAGE = 0.99
# A plot that only touches the edge of the imagery picks up less than this many cells through rounding.
SLIVER_CELLS = 0.01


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
class _Band:
    """Lets exactextract slice a file like an array."""

    file: rasterio.DatasetReader
    layer: Layer

    @property
    def shape(self) -> tuple[int, int]:
        return self.file.shape

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        return self.file.read(self.layer, window=Window.from_slices(*slices))


class _Shapes(GeoPandasFeatureSource):
    def srs_wkt(self) -> None:
        """The base class fails on shapes without a CRS."""


def plot_table(plots: Features, raster_grid: Grid, cells: CellStore) -> gpd.GeoDataFrame:
    """Every row and column of the plots, then their counts."""
    # In cell coordinates with y up, no CRS can mismatch and no raster is rotated.
    scale = cells.grid.size_xy / raster_grid.size_xy * (1, -1)
    shapes = shapely.transform(plots.in_pixels, lambda xy: xy * scale + (0, cells.grid.shape_yx[0]))
    on_raster = np.flatnonzero(shapely.intersects(shapes, shapely.box(0, 0, *cells.grid.size_xy)))
    # North to south, so that each block of the file is read while it is still cached.
    on_raster = on_raster[np.argsort(-shapely.bounds(shapes[on_raster])[:, 3])]
    counts, imaged = np.zeros((2, len(shapes)))
    with rasterio.Env(**GDAL_OPTIONS), rasterio.open(cells.path) as file:
        layers = [
            NumPyRasterSource(_Band(file, layer), name=layer.name) for layer in (Layer.PER_CELL, Layer.IMAGED_SHARE)
        ]
        sums = exact_extract(
            layers,
            _Shapes(gpd.GeoDataFrame(geometry=shapes[on_raster])),
            "sum",
            output="pandas",
            max_cells_in_memory=2**22,
        )
    counts[on_raster], imaged[on_raster] = sums["PER_CELL_sum"], sums["IMAGED_SHARE_sum"]

    has_imagery = imaged > SLIVER_CELLS * np.minimum(1, shapely.area(shapes))
    coverage = np.divide(imaged, shapely.area(shapes), out=np.zeros(len(shapes)), where=has_imagery).round(6).clip(0, 1)
    counts[~has_imagery] = np.nan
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
