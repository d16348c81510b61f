"""Counts per cell, streamed to a temporary GeoTIFF and from there to a COG."""

import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from uuid import uuid4

import dask.array as da
import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from geocount.errors import OutputError
from geocount.locations import TemporaryFolder
from geocount.raster.files import GDAL_OPTIONS
from geocount.raster.grid import Grid

DENSITY_FORMAT = 1


class Layer(IntEnum):
    """Band numbers. The first two are those of density.tif."""

    PER_AREA = 1
    PER_CELL = 2
    IMAGED_SHARE = 3
    MATCH = 4
    UNFAMILIAR = 5


@dataclass(frozen=True)
class CellBlock:
    rows: slice
    columns: slice
    counts: np.ndarray
    imaged_share: np.ndarray
    match: np.ndarray
    unfamiliar: np.ndarray

    def part(self, inner: tuple[slice, slice]) -> "CellBlock":
        rows, columns = (
            slice(outer.start + part.start, outer.start + part.stop)
            for outer, part in zip((self.rows, self.columns), inner, strict=True)
        )
        return CellBlock(rows, columns, *(layer[inner] for layer in self.layers))

    @property
    def layers(self) -> list[np.ndarray]:
        return [self.counts, self.imaged_share, self.match, self.unfamiliar]


class CellStore:
    """The file lives as long as this object, and so as long as any array that reads from it."""

    def __init__(self, grid: Grid, raster_pixels_per_cell: float) -> None:
        self.grid, self._raster_pixels_per_cell = grid, raster_pixels_per_cell
        self.total, self.any_unfamiliar = 0.0, False
        needed = 4 * len(Layer) * int(grid.size_xy.prod())
        if needed > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise OutputError(
                f"Counting needs {needed / 1e9:.1f} GB in {tempfile.gettempdir()}, which has {free / 1e9:.1f} GB free. "
                "Make room, or set TMPDIR to a larger disk."
            )
        self._folder = TemporaryFolder()
        self.path = self._folder.path / "cells.tif"

    @property
    def area_unit(self) -> str:
        return "pixel" if self.grid.crs is None else "m2"

    def write(self, blocks: Iterable[CellBlock]) -> None:
        height, width = self.grid.shape_yx
        profile = {
            "count": len(Layer),
            "dtype": "float32",
            "nodata": np.nan,
            "interleave": "band",
            "bigtiff": "IF_SAFER",
        }
        profile |= {"height": height, "width": width, "crs": self.grid.crs, "transform": self.grid.transform}
        try:
            with rasterio.Env(**GDAL_OPTIONS), rasterio.open(self.path, "w", tiled=True, **profile) as file:
                file.update_tags(GEOCOUNT_FORMAT=DENSITY_FORMAT)
                file.set_band_description(Layer.PER_AREA, f"plants per {self.area_unit}")
                file.set_band_description(Layer.PER_CELL, "plants per cell")
                for block in blocks:
                    layers = np.stack([block.counts / self._areas(block), *block.layers])
                    layers[:, block.imaged_share == 0] = np.nan
                    file.write(layers.astype(np.float32), window=Window.from_slices(block.rows, block.columns))
                    self.total += float(np.nansum(layers[1], dtype=np.float64))
                    self.any_unfamiliar |= bool((block.unfamiliar > 0).any())
            self._verify(self.path)
        except (RasterioError, CPLE_BaseError) as error:
            raise OutputError(f"Cannot write {self.path} ({error}). Make room, or set TMPDIR.") from error

    def read(self, rows: slice, columns: slice) -> CellBlock:
        with rasterio.open(self.path) as file:
            counts, imaged_share, *others = file.read(list(Layer)[1:], window=Window.from_slices(rows, columns))
        return CellBlock(rows, columns, counts, np.nan_to_num(imaged_share), *others)

    def _areas(self, block: CellBlock) -> np.ndarray | float:
        if self.grid.crs is None:
            return self._raster_pixels_per_cell
        return self.grid.pixel_areas_m2(block.rows, block.columns)

    def _verify(self, path: Path) -> None:
        """GDAL does not raise when the disk fills while it closes a file."""
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(path) as file:
            windows = (window for _, window in file.block_windows(Layer.PER_CELL))
            total = sum(np.nansum(file.read(Layer.PER_CELL, window=window), dtype=np.float64) for window in windows)
        if not np.isclose(total, self.total, rtol=1e-6):
            raise RasterioError("the file is incomplete")

    def save_cog(self, path: Path) -> None:
        try:
            with rasterio.Env(**GDAL_OPTIONS):
                rasterio.shutil.copy(
                    f"vrt://{self.path}?bands={Layer.PER_AREA},{Layer.PER_CELL}",
                    path,
                    driver="COG",
                    compress="DEFLATE",
                    predictor="YES",
                    level=1,
                    overview_resampling="AVERAGE",
                    bigtiff="IF_SAFER",
                    num_threads="ALL_CPUS",
                )
            self._verify(path)
        except (RasterioError, CPLE_BaseError) as error:
            raise OSError(str(error)) from error

    def preview(self, layer: Layer, shape_yx: tuple[int, int]) -> np.ndarray:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(self.path) as file:
            return file.read(layer, out_shape=shape_yx, resampling=Resampling.average)

    def as_array(self, layer: Layer, name: str) -> xr.DataArray:
        chunks = da.core.normalize_chunks(2048, self.grid.shape_yx)
        data = da.map_blocks(
            _LayerReader(self, layer), chunks=chunks, meta=np.empty((0, 0), np.float32), name=f"{name}-{uuid4().hex}"
        )
        return self.grid.label(xr.DataArray(data, dims=("y", "x"), name=name)).rio.write_nodata(np.nan)


@dataclass(frozen=True)
class _LayerReader:
    store: CellStore
    layer: Layer

    def __call__(self, block_info: dict) -> np.ndarray:
        with rasterio.open(self.store.path) as file:
            return file.read(self.layer, window=Window.from_slices(*block_info[None]["array-location"]))
