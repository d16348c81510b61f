"""Exact sums of the cells under each plot."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import rasterio
import shapely
from exactextract import Operation, exact_extract
from exactextract.feature import Feature, FeatureSource
from exactextract.raster import NumPyRasterSource
from rasterio.windows import Window

from geocount.raster.cells import CellStore, Layer
from geocount.raster.files import GDAL_OPTIONS
from geocount.raster.imagery import Imagery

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


class _Shape(Feature):
    """As WKB. exactextract's own sources go through GeoJSON, which takes longer than the sums."""

    def __init__(self, wkb: bytes) -> None:
        super().__init__()
        self._wkb = wkb

    def geometry(self) -> bytes:
        return self._wkb

    def fields(self) -> list[str]:
        return []


class _Shapes(FeatureSource):
    def __init__(self, shapes: np.ndarray) -> None:
        super().__init__()
        self._wkb = shapely.to_wkb(shapes)

    def __iter__(self) -> Iterator[_Shape]:
        return map(_Shape, self._wkb)

    def count(self) -> int:
        return len(self._wkb)

    def srs_wkt(self) -> None:
        return None


def _zonal(shapes: np.ndarray, **wanted: tuple[str, _Sliceable]) -> pd.DataFrame:
    """A column for each statistic of a layer, in one pass.

    Shapes are in the layers' own pixels, where no CRS can mismatch and no raster is rotated.
    """
    sources = {layer: NumPyRasterSource(layer, name=name) for name, (_, layer) in wanted.items()}
    height = next(iter(sources)).shape[0]
    y_up = _Shapes(shapely.transform(shapes, lambda xy: xy * (1, -1) + (0, height)))
    operations = [Operation(statistic, name, sources[layer]) for name, (statistic, layer) in wanted.items()]
    options = {"strategy": "raster-sequential", "max_cells_in_memory": 2**22}
    return exact_extract(list(sources.values()), y_up, operations, output="pandas", **options).astype(float)


def _sums(in_pixels: np.ndarray, imagery: Imagery, cells: CellStore) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each shape's count, its imaged area in raster pixels, and the share of that which is unfamiliar."""
    pixels_per_cell_xy = imagery.grid.size_xy / cells.grid.size_xy
    in_cells = shapely.transform(in_pixels, lambda xy: xy / pixels_per_cell_xy)
    with rasterio.Env(**GDAL_OPTIONS), rasterio.open(cells.path) as file:

        def layer(band: Layer) -> _Sliceable:
            return _Sliceable(file.shape, lambda *slices: file.read(band, window=Window.from_slices(*slices)))

        shares = layer(Layer.IMAGED_SHARE)
        wanted = {"plants": ("sum", layer(Layer.PER_CELL)), "imaged": ("sum", shares), "least": ("min", shares)}
        wanted |= {"unfamiliar": ("mean", layer(Layer.UNFAMILIAR))} if cells.any_unfamiliar else {}
        sums = _zonal(in_cells, **wanted).reindex(columns=["plants", "imaged", "least", "unfamiliar"])
    counts, imaged, least, unfamiliar = sums.to_numpy().T
    imaged = imaged * pixels_per_cell_xy.prod()
    # A cell does not say which part of it is imaged, so plots on the imagery's edge are measured in pixels.
    if (on_edge := least < 0.999).any():
        valid = _Sliceable(imagery.grid.shape_yx, lambda *slices: imagery.read(*slices)[1].view(np.uint8))
        imaged[on_edge] = _zonal(in_pixels[on_edge], imaged=("sum", valid))["imaged"]
    return counts, imaged, np.nan_to_num(unfamiliar)


def plot_sums(shapes: np.ndarray, imagery: Imagery, cells: CellStore) -> PlotSums:
    on_raster = shapely.intersects(shapes, shapely.box(0, 0, *imagery.grid.size_xy))
    counts, imaged, unfamiliar = sums = np.zeros((3, len(shapes)))
    sums[:, on_raster] = _sums(shapes[on_raster], imagery, cells)

    coverage = np.divide(imaged, shapely.area(shapes), out=np.zeros(len(shapes)), where=imaged > 0).round(6).clip(0, 1)
    has_imagery = (coverage > 0.5) | (imaged > SLIVER_PX * shapely.length(shapes))
    counts[~has_imagery], coverage[~has_imagery] = np.nan, 0
    return PlotSums(counts, coverage, unfamiliar * has_imagery)
