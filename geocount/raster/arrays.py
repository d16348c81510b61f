"""Stacks in DataArrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np
import xarray as xr

from geocount.errors import RasterError
from geocount.raster.exposure import FULL_SCALES
from geocount.raster.files import file_bands, open_dataset
from geocount.raster.grid import Slices, grid_of
from geocount.raster.stacks import Band, Stack


@dataclass(frozen=True)
class ArrayStack(Stack):
    values: xr.Variable
    masked_value: float | None
    """The nodata that rioxarray turned into NaN, band by band, if real pixels can have it too."""

    @classmethod
    def wrap(cls, array: xr.DataArray) -> "ArrayStack":
        if array.ndim != 3 or not {"y", "x"} <= set(array.dims) or min(array.sizes["y"], array.sizes["x"]) < 2:
            raise RasterError(
                f"The array has dimensions {dict(array.sizes)}. Give one with three or more bands over y and x, "
                "as open_ortho returns."
            )
        array, stored_nodata = array.transpose(..., "y", "x"), array.encoding.get("_FillValue")
        return cls(
            name="the array",
            grid=grid_of(array),
            bands=_array_bands(array),
            dtype=array.dtype,
            nodata=array.rio.nodata,
            has_mask=False,
            in_strips=array.chunks is not None and len(array.chunks[2]) == 1,
            values=array.variable,
            masked_value=stored_nodata if stored_nodata in (0, *FULL_SCALES) else None,
        )

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        pieces = [self.values[:, rows, columns][list(bands)].data for rows, columns in windows]
        # This runs inside a task, which must not wait on the scheduler that runs it.
        arrays = [np.array(piece) for piece in dask.compute(*pieces, scheduler="synchronous")]
        if self.masked_value is not None:
            for values in arrays:
                gaps = np.isnan(values)
                values[gaps & ~gaps[:3].all(axis=0)] = self.masked_value
        return [(values, None) for values in arrays]


def _array_bands(array: xr.DataArray) -> tuple[Band, ...]:
    """rioxarray labels bands with their numbers in the file, and its other metadata goes stale when they are picked."""
    labels = array[array.dims[0]].values.tolist()
    if not all(isinstance(label, int) and label > 0 for label in labels):
        return tuple(Band(description=label if isinstance(label, str) else "") for label in labels)
    names, source = array.attrs.get("long_name"), array.encoding.get("source", "")
    stored = tuple(Band(name or "") for name in names) if isinstance(names, tuple | list) else ()
    if Path(source).is_file():
        # rioxarray drops the colour interpretation, without which a BGR file would pass for RGB.
        with open_dataset(source) as dataset:
            stored = file_bands(dataset)
    if len(stored) < max(labels):
        return (Band(),) * len(labels)
    # A user who reordered the bands knows better than the colour tags, which writers set by default.
    in_order = labels == sorted(labels)
    return tuple(Band(stored[label - 1].description, stored[label - 1].colour * in_order) for label in labels)
