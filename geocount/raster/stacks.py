"""Bands as they are stored, in a file or in a DataArray, behind one interface. Both pickle as a recipe."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import dask
import numpy as np
import pyproj
import rasterio
import xarray as xr
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from geocount.errors import RasterError
from geocount.locations import is_remote, without_credentials
from geocount.raster.grid import Grid, grid_of

Slices = tuple[slice, slice]

# Rasters without georeferencing are photographs, which geocount counts in pixels.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

GDAL_OPTIONS = {
    # Each block is read once, so a large cache would only grow with the raster.
    "GDAL_CACHEMAX": 128 * 2**20,
    # Otherwise a truncated JPEG decodes to grey, with only a warning.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}


@dataclass(frozen=True)
class Band:
    description: str = ""
    colour: str = ""
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Stack:
    name: str
    grid: Grid
    bands: tuple[Band, ...]
    dtype: np.dtype
    nodata: float | None
    has_mask: bool
    in_strips: bool

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """For each window, the values (band, y, x) of bands numbered from 0, and the stored mask if there is one."""
        raise NotImplementedError


@contextmanager
def open_dataset(path: str) -> Iterator[rasterio.DatasetReader]:
    try:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(path) as dataset:
            yield dataset
    except RasterioError as error:
        cause = without_credentials(str(error.__cause__ or error)).rstrip(".")
        raise RasterError(
            f"Cannot read {without_credentials(path)}: {cause}. "
            "Check that it is a raster and is complete; copy or export it again if not."
        ) from error


def _file_bands(dataset: rasterio.DatasetReader) -> tuple[Band, ...]:
    columns = zip(dataset.descriptions, dataset.colorinterp, dataset.scales, dataset.offsets, strict=True)
    return tuple(Band(description or "", colour.name, scale, offset) for description, colour, scale, offset in columns)


@dataclass(frozen=True)
class FileStack(Stack):
    path: str

    @classmethod
    def open(cls, source: str | Path) -> "FileStack":
        name, path = without_credentials(str(source)), str(source)
        if not is_remote(path):
            if not Path(path).expanduser().exists():
                raise RasterError(f"The orthomosaic {name} does not exist. Check the path.")
            path = str(Path(path).expanduser().absolute())
        with open_dataset(path) as dataset:
            if not dataset.count:
                raise RasterError(f"{name} has no bands of its own. Export the imagery in it as a GeoTIFF.")
            if dataset.transform.is_identity and (dataset.gcps[0] or dataset.rpcs):
                raise RasterError(
                    f"{name} has only control points, not a pixel grid. Warp it first: gdalwarp -dstalpha IN OUT.tif"
                )
            crs = pyproj.CRS.from_user_input(dataset.crs).to_2d() if dataset.crs else None
            flags = dataset.mask_flag_enums[0]
            return cls(
                name=name,
                grid=Grid(dataset.shape, dataset.transform, None if dataset.transform.is_identity else crs),
                bands=_file_bands(dataset),
                dtype=np.dtype(dataset.dtypes[0]),
                nodata=dataset.nodata,
                has_mask=MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags,
                in_strips=dataset.block_shapes[0][1] == dataset.width,
                path=path,
            )

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        with open_dataset(self.path) as dataset:
            return [
                (
                    dataset.read([band + 1 for band in bands], window=window),
                    dataset.read_masks(1, window=window) > 0 if self.has_mask else None,
                )
                for window in (Window.from_slices(*slices) for slices in windows)
            ]


@dataclass(frozen=True)
class BandFiles(Stack):
    """One file per band, as multispectral cameras and satellites deliver them."""

    files: tuple[FileStack, ...]

    @classmethod
    def join(cls, files: Sequence[FileStack]) -> "BandFiles":
        first = files[0]
        for file in files:
            if [band.colour for band in file.bands[1:]] not in ([], ["alpha"]):
                raise RasterError(f"{file.name} has {len(file.bands)} bands. Give one orthomosaic, or a file per band.")
            if (file.grid, file.dtype) != (first.grid, first.dtype):
                raise RasterError(f"{file.name} and {first.name} differ in grid or type. Warp the bands to one grid.")
        return cls(
            name=" + ".join(file.name for file in files),
            grid=first.grid,
            bands=tuple(
                replace(file.bands[0], description=file.bands[0].description or Path(file.name).stem, colour="file")
                for file in files
            ),
            dtype=first.dtype,
            nodata=first.nodata,
            has_mask=any(file.has_mask or len(file.bands) == 2 for file in files),
            in_strips=first.in_strips,
            files=tuple(files),
        )

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        per_file = [self.files[band].read(range(len(self.files[band].bands)), windows) for band in bands]
        pieces: list[tuple[np.ndarray, np.ndarray | None]] = []
        for parts in zip(*per_file, strict=True):
            masks = [values[1] > 0 if len(values) == 2 else mask for values, mask in parts]
            masks = [mask for mask in masks if mask is not None]
            pieces.append((np.stack([values[0] for values, _ in parts]), np.all(masks, axis=0) if masks else None))
        return pieces


@dataclass(frozen=True)
class ArrayStack(Stack):
    values: xr.Variable

    @classmethod
    def wrap(cls, array: xr.DataArray) -> "ArrayStack":
        if array.ndim != 3 or not {"y", "x"} <= set(array.dims) or min(array.sizes["y"], array.sizes["x"]) < 2:
            raise RasterError(
                f"The array has dimensions {dict(array.sizes)}. Give one with three or more bands over y and x, "
                "as open_ortho returns."
            )
        array = array.transpose(..., "y", "x")
        return cls(
            name="the array",
            grid=grid_of(array),
            bands=_array_bands(array),
            dtype=array.dtype,
            nodata=array.rio.nodata,
            has_mask=False,
            in_strips=array.chunks is not None and len(array.chunks[2]) == 1,
            values=array.variable,
        )

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        pieces = [self.values[:, rows, columns][list(bands)].data for rows, columns in windows]
        # This runs inside a task, which must not wait on the scheduler that runs it.
        return [(np.array(piece), None) for piece in dask.compute(*pieces, scheduler="synchronous")]


def _array_bands(array: xr.DataArray) -> tuple[Band, ...]:
    labels = array[array.dims[0]].values.tolist()
    source = array.encoding.get("source", "")
    if labels == list(range(1, len(labels) + 1)) and Path(source).is_file():
        # rioxarray drops the colour interpretation, without which a BGR file would pass for RGB.
        with open_dataset(source) as dataset:
            stored = _file_bands(dataset)
        if len(stored) == len(labels):
            return tuple(Band(band.description, band.colour) for band in stored)
    names = array.attrs.get("long_name")
    if not isinstance(labels[0], str) and isinstance(names, tuple | list) and len(names) == len(labels):
        labels = list(names)
    return tuple(Band(description=label if isinstance(label, str) else "") for label in labels)
