"""Where a raster's pixels lie, and how large they are on the ground."""

from dataclasses import dataclass
from functools import cached_property

import dask.array as da
import numpy as np
import pyproj
import rioxarray  # noqa: F401  (adds the .rio accessor)
import xarray as xr
from affine import Affine
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion

from geocount.errors import RasterError

Slices = tuple[slice, slice]


def apply(transform: Affine, xy: np.ndarray) -> np.ndarray:
    """Transform points of shape (..., 2)."""
    return xy @ np.array([[transform.a, transform.d], [transform.b, transform.e]]) + (transform.c, transform.f)


@dataclass(frozen=True)
class Grid:
    shape_yx: tuple[int, int]
    transform: Affine
    crs: pyproj.CRS | None

    @property
    def size_xy(self) -> np.ndarray:
        return np.array(self.shape_yx[::-1])

    @property
    def corners_xy(self) -> np.ndarray:
        """In pixels: top left, top right, bottom left, bottom right."""
        return np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * self.size_xy

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    @property
    def is_on_earth(self) -> bool:
        """False for a photograph, and for a site's own local coordinates."""
        return self.crs is not None and self.crs.geodetic_crs is not None

    def resized(self, shape_yx: tuple[int, int]) -> "Grid":
        """The same footprint in other pixels."""
        x_step, y_step = self.size_xy / shape_yx[::-1]
        a, b, c, d, e, f = tuple(self.transform)[:6]
        return Grid(shape_yx, Affine(a * x_step, b * y_step, c, d * x_step, e * y_step, f), self.crs)

    def with_halo(self, window: Slices, halo: int) -> tuple[Slices, Slices]:
        """The window grown as far as the raster allows, and where the original lies inside it."""
        rows, columns = window
        top, left = max(0, rows.start - halo), max(0, columns.start - halo)
        bottom, right = min(self.shape_yx[0], rows.stop + halo), min(self.shape_yx[1], columns.stop + halo)
        inner = slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)
        return (slice(top, bottom), slice(left, right)), inner

    def window(self, xyxy: tuple[int, int, int, int]) -> "Grid":
        left, top, right, bottom = xyxy
        a, b, _, d, e, _ = tuple(self.transform)[:6]
        c, f = apply(self.transform, np.array([left, top]))
        return Grid((bottom - top, right - left), Affine(a, b, c, d, e, f), self.crs)

    @cached_property
    def _to_equal_area(self) -> pyproj.Transformer:
        assert self.crs is not None
        degrees = pyproj.Transformer.from_crs(self.crs, "EPSG:4326", always_xy=True)
        longitude, latitude = degrees.transform(*apply(self.transform, self.size_xy / 2))
        if not abs(latitude) <= 90:
            raise RasterError(
                f"The raster's coordinates ({self.transform.c:g}, {self.transform.f:g}) are impossible in its CRS, "
                f"{self.crs.name}. Assign the right CRS, for example with gdal_edit -a_srs."
            )
        local = ProjectedCRS(LambertAzimuthalEqualAreaConversion(latitude, longitude))
        return pyproj.Transformer.from_crs(self.crs, local, always_xy=True)

    def to_ground(self, xy: np.ndarray) -> np.ndarray:
        """Pixel positions (..., 2) in ground metres, on a map that is true at the raster's centre."""
        assert self.crs is not None
        mapped = apply(self.transform, xy)
        if not self.is_on_earth:
            return mapped * self.crs.axis_info[0].unit_conversion_factor
        return np.stack(self._to_equal_area.transform(mapped[..., 0], mapped[..., 1]), axis=-1)

    def _ground_axes(self, xy: np.ndarray) -> np.ndarray:
        """The ground vectors of one pixel along x and along y: (..., 2, 2)."""
        # A long baseline keeps the projection's rounding small beside millimetre pixels.
        reach = np.diag(self.size_xy / 100)
        return (self.to_ground(xy[..., None, :] + reach) - self.to_ground(xy[..., None, :] - reach)) / (
            2 * reach.sum(axis=1, keepdims=True)
        )

    @cached_property
    def pixel_size_m(self) -> np.ndarray | None:
        """Ground metres per pixel along x and y, at the centre. None without a CRS."""
        return None if self.crs is None else np.linalg.norm(self._ground_axes(self.size_xy / 2), axis=-1)

    @property
    def pixel_side(self) -> float:
        """The side of a square as large as a pixel: ground metres, or 1 without a CRS."""
        return 1.0 if self.pixel_size_m is None else float(np.sqrt(self.pixel_size_m.prod()))

    @property
    def squaring_xy(self) -> np.ndarray:
        """The stretch that makes pixels square on the ground and keeps their area."""
        return np.ones(2) if self.pixel_size_m is None else self.pixel_size_m / self.pixel_side

    @cached_property
    def _corner_areas_m2(self) -> np.ndarray:
        return np.abs(np.linalg.det(self._ground_axes(self.corners_xy))).reshape(2, 2)

    def pixel_areas_m2(self, rows: slice, columns: slice) -> np.ndarray:
        down, across = (
            (np.arange(part.start, part.stop) + 0.5) / size
            for part, size in zip((rows, columns), self.shape_yx, strict=True)
        )
        # A matrix product would wake BLAS's threads, which then spin beside those that count.
        top, bottom = self._corner_areas_m2[:, :1] + np.diff(self._corner_areas_m2) * across
        return top + (bottom - top) * down[:, None]

    def label(self, array: xr.DataArray) -> xr.DataArray:
        """Give an array with dimensions y and x this grid's coordinates, as rioxarray writes them."""
        a, b, c, d, e, f = tuple(self.transform)[:6]
        rows, columns = (np.arange(size) + 0.5 for size in self.shape_yx)
        if self.is_rotated:
            down, across = da.from_array(rows, 2048)[:, None], da.from_array(columns, 2048)
            array = array.assign_coords(
                xc=(("y", "x"), a * across + b * down + c), yc=(("y", "x"), d * across + e * down + f)
            )
        else:
            array = array.assign_coords(x=a * columns + c, y=e * rows + f)
        if self.crs is not None:
            array.rio.write_crs(self.crs, inplace=True)
        return array.rio.write_transform(self.transform, inplace=True)


def grid_of(array: xr.DataArray) -> Grid:
    """Coordinates outrank the stored transform, which slicing leaves stale."""
    shape_yx = (array.sizes["y"], array.sizes["x"])
    stored_crs = array.rio.crs
    crs = pyproj.CRS.from_user_input(stored_crs).to_2d() if stored_crs else None
    rows, columns = [0, 0, -1], [0, -1, 0]
    if "xc" in array.coords and "yc" in array.coords:
        xs, ys = (
            [float(array[name].isel(y=row, x=column)) for row, column in zip(rows, columns, strict=True)]
            for name in ("xc", "yc")
        )
    elif "x" in array.coords and "y" in array.coords:
        for name in ("x", "y"):
            steps = np.diff(array[name].values)
            if np.ptp(steps) > 0.05 * np.abs(steps).max():
                raise RasterError(f"The array's {name} coordinates are unevenly spaced. Clip it to one whole window.")
        xs, ys = array["x"].values[columns].tolist(), array["y"].values[rows].tolist()
    else:
        return Grid(shape_yx, array.rio.transform(), crs)
    first, right, below = np.column_stack([xs, ys]).astype(float)
    x_step, y_step = (right - first) / (shape_yx[1] - 1), (below - first) / (shape_yx[0] - 1)
    return Grid(shape_yx, Affine(*np.column_stack([x_step, y_step, first - (x_step + y_step) / 2]).ravel()), crs)
