"""Orthomosaics as lazy DataArrays, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr

from geocount.errors import RasterError
from geocount.raster.arrays import ArrayStack
from geocount.raster.bands import COLOURS, BandsOption
from geocount.raster.exposure import Levels
from geocount.raster.files import BandFiles, FileStack
from geocount.raster.grid import apply, grid_of
from geocount.raster.imagery import Imagery, interpret

# Any window of an altered array computes the whole chunks under it, so large ones would be decoded many times.
CHUNK_PX = 1024
Files = str | Path | Sequence[str | Path]
Ortho = Files | xr.DataArray


@dataclass(frozen=True)
class _Pixels:
    """Imagery as an array for dask to slice. Gaps are NaN, which survives whatever arithmetic the user does."""

    imagery: Imagery
    ndim = 3
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (3, *self.imagery.grid.shape_yx)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        rgb, valid = self.imagery.read(*key[1:])
        return np.where(valid, rgb[key[0]], np.float32("nan")).astype(np.float32, copy=False)


def open_ortho(path: Files, *, bands: BandsOption = None, chunks: int | tuple[int, int] | None = None) -> xr.DataArray:
    """Open an orthomosaic as a lazy float32 (band, y, x) array of red, green and blue that rioxarray understands.

    Values keep the file's units, and the attributes `black_level` and `white_level` say how they are exposed. Pixels
    without imagery are NaN.
    `chunks` is in pixels, and by default suits the file's layout.
    """
    imagery = as_imagery(path, bands)
    if chunks is None:
        width = imagery.grid.shape_yx[1]
        chunks = (max(1, CHUNK_PX**2 // width), width) if imagery.stack.in_strips else CHUNK_PX
    pixels, name = _Pixels(imagery), f"open-ortho-{uuid4().hex}"
    chunks_yx = (chunks, chunks) if isinstance(chunks, int) else chunks
    meta = np.empty((0, 0, 0), pixels.dtype)
    # The explicit getter keeps dask from folding the user's steps and integer indices into the read.
    data = da.from_array(pixels, (3, *chunks_yx), name=name, meta=meta, getitem=_Pixels.__getitem__)
    array = xr.DataArray(data, dims=("band", "y", "x"), coords={"band": list(COLOURS)})
    array = imagery.grid.label(array).rio.write_nodata(np.nan, encoded=True)
    array.attrs.update(black_level=imagery.levels.black, white_level=imagery.levels.white)
    array.encoding["geocount"] = (name, imagery)
    return array


def as_imagery(ortho: Ortho, bands: BandsOption = None) -> Imagery:
    if isinstance(ortho, xr.DataArray):
        imagery = _unaltered(ortho) if bands is None else None
        return imagery or interpret(ArrayStack.wrap(ortho), bands, _stored_levels(ortho))
    files = [FileStack.open(path) for path in ortho_paths(ortho)]
    if not files:
        raise RasterError(f"The orthomosaic is a {type(ortho).__name__}. Give a path or an xarray.DataArray.")
    return interpret(files[0] if len(files) == 1 else BandFiles.join(files), bands)


def ortho_paths(ortho: Ortho) -> list[str | Path]:
    return [path for path in (ortho if isinstance(ortho, list | tuple) else [ortho]) if isinstance(path, str | Path)]


def _stored_levels(array: xr.DataArray) -> Levels | None:
    return (
        Levels(array.attrs.get("black_level", 0), array.attrs["white_level"]) if "white_level" in array.attrs else None
    )


def _unaltered(array: xr.DataArray) -> Imagery | None:
    """An array straight from `open_ortho` is read from its file, in windows that suit the tiles."""
    name, imagery = array.encoding.get("geocount", (None, None))
    if imagery is None or array.chunks is None or array.data.name != name or array.dims != ("band", "y", "x"):
        return None
    grid = grid_of(array)
    drift_px = apply(~imagery.grid.transform, apply(grid.transform, grid.corners_xy)) - grid.corners_xy
    same = grid.crs == imagery.grid.crs and np.abs(drift_px).max() < 1e-3
    described = _stored_levels(array) == imagery.levels and array["band"].values.tolist() == list(COLOURS)
    return imagery if same and described else None
