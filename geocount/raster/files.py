"""Stacks in raster files."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import rasterio.shutil
from pyproj.exceptions import CRSError
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from geocount.errors import RasterError
from geocount.locations import TemporaryFolder, is_remote, without_credentials
from geocount.raster.grid import Grid, Slices
from geocount.raster.stacks import Band, Stack

# Rasters without georeferencing are photographs, which geocount counts in pixels.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

GDAL_OPTIONS = {
    # Each block is read once, so a large cache would only grow with the raster.
    "GDAL_CACHEMAX": 128 * 2**20,
    # Otherwise a truncated JPEG decodes to grey, with only a warning.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}


# JPEG and PNG decode from the top on every read, so a large one is copied once into tiles.
LARGEST_SEQUENTIAL_PIXELS = 60_000_000
COPY_OPTIONS = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "IF_SAFER"}


@contextmanager
def open_dataset(path: str) -> Iterator[rasterio.DatasetReader]:
    try:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(path) as dataset:
            yield dataset
    except (RasterioError, CPLE_BaseError) as error:
        cause = without_credentials(str(error.__cause__ or error)).rstrip(".")
        raise RasterError(
            f"Cannot read {without_credentials(path)}: {cause}. "
            "Check that it is a raster and is complete; copy or export it again if not."
        ) from error


def file_bands(dataset: rasterio.DatasetReader) -> tuple[Band, ...]:
    columns = zip(dataset.descriptions, dataset.colorinterp, dataset.scales, dataset.offsets, strict=True)
    return tuple(Band(description or "", colour.name, scale, offset) for description, colour, scale, offset in columns)


def _stamps(dataset: rasterio.DatasetReader) -> tuple[tuple[int, int], ...]:
    """QGIS writes statistics and overviews beside a raster, which change no pixel."""
    files = [Path(name) for name in dataset.files if not name.endswith((".aux.xml", ".ovr"))]
    return tuple((file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file())


def is_turned(dataset: rasterio.DatasetReader) -> bool:
    return int(dataset.tags().get("EXIF_Orientation", 1)) > 1


def _crs(dataset: rasterio.DatasetReader) -> pyproj.CRS | None:
    """GDAL reads an image's world file, but not the .prj beside it."""
    sidecar = Path(dataset.name).with_suffix(".prj")
    if dataset.crs or not sidecar.is_file():
        return pyproj.CRS.from_user_input(dataset.crs).to_2d() if dataset.crs else None
    try:
        return pyproj.CRS.from_user_input(sidecar.read_text(encoding="utf-8-sig", errors="replace")).to_2d()
    except CRSError as error:
        raise RasterError(f"{sidecar} does not hold a CRS. Export it again, or remove it.") from error


@dataclass(frozen=True)
class FileStack(Stack):
    path: str
    copy: TemporaryFolder | None
    file_stamps: tuple[tuple[int, int], ...]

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
            copy = None
            if dataset.driver in ("JPEG", "PNG") and dataset.width * dataset.height > LARGEST_SEQUENTIAL_PIXELS:
                copy = TemporaryFolder()
                rasterio.shutil.copy(dataset, copy.path / "copy.tif", **COPY_OPTIONS)
            flags = dataset.mask_flag_enums[0]
            return cls(
                name=name,
                grid=Grid(dataset.shape, dataset.transform, None if dataset.transform.is_identity else _crs(dataset)),
                bands=file_bands(dataset),
                dtype=np.dtype(dataset.dtypes[0]),
                nodata=dataset.nodata,
                has_mask=MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags,
                in_strips=dataset.block_shapes[0][1] == dataset.width and not copy,
                path=str(copy.path / "copy.tif") if copy else path,
                copy=copy,
                file_stamps=_stamps(dataset),
            )

    @property
    def stamp(self) -> tuple[tuple[int, int], ...]:
        return self.file_stamps

    def is_unchanged(self) -> bool:
        """Times differ between copies of one file, so only sizes are compared."""
        with open_dataset(self.path) as dataset:
            sizes = [[size for size, _ in stamps[:1]] for stamps in (_stamps(dataset), self.file_stamps)]
            return dataset.shape == self.grid.shape_yx and (self.copy is not None or sizes[0] == sizes[1])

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
        # The words that all the names share, such as Green_Farm, say nothing about the bands.
        words = [re.split(r"[\W_]+", Path(file.name).stem) for file in files]
        shared = len(commonprefix(words))  # noqa: RUF071  (these are lists of words)
        own_names = [" ".join(own[shared:]) for own in words]
        return cls(
            name=" + ".join(file.name for file in files),
            grid=first.grid,
            bands=tuple(
                replace(file.bands[0], description=file.bands[0].description or own_name, colour="file")
                for file, own_name in zip(files, own_names, strict=True)
            ),
            dtype=first.dtype,
            nodata=first.nodata,
            has_mask=any(file.has_mask or len(file.bands) == 2 for file in files),
            in_strips=first.in_strips,
            files=tuple(files),
        )

    @property
    def stamp(self) -> tuple[tuple[int, int], ...]:
        return tuple(stamp for file in self.files for stamp in file.stamp)

    def is_unchanged(self) -> bool:
        return all(file.is_unchanged() for file in self.files)

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        per_file = [self.files[band].read(range(len(self.files[band].bands)), windows) for band in bands]
        pieces: list[tuple[np.ndarray, np.ndarray | None]] = []
        for parts in zip(*per_file, strict=True):
            masks = [values[1] > 0 if len(values) == 2 else mask for values, mask in parts]
            masks = [mask for mask in masks if mask is not None]
            pieces.append((np.stack([values[0] for values, _ in parts]), np.all(masks, axis=0) if masks else None))
        return pieces
