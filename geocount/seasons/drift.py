"""How far a flight lies from its site's reference flight."""

from dataclasses import dataclass

import numpy as np
import pyproj
import shapely
from scipy import fft
from scipy.ndimage import affine_transform, gaussian_filter, maximum_filter
from skimage.registration import phase_cross_correlation

from geocount.raster.grid import Grid, apply
from geocount.raster.imagery import Imagery
from geocount.raster.resample import read_picture

# Leaves move between flights; soil, gaps and plot outlines at this scale do not.
FINEST_PIXEL_M = 0.04
LARGEST_WINDOW_PX = 1024
MARGIN_M = 5
BACKGROUND_PX = 12
PEAK_BLUR_PX = 1.5
# The best match must stand this far above any other, such as the one a whole plot along.
MOST_RIVAL_SHARE = 0.6


@dataclass(frozen=True)
class Offset:
    """From a place on the reference flight to the same place on this one."""

    is_sure: bool
    rival_share: float | None = None
    east_m: float | None = None
    north_m: float | None = None
    pixels_xy: tuple[float, float] = (0.0, 0.0)
    """In this flight's pixels."""


def estimate_offset(reference: Imagery, flight: Imagery, plots_px: np.ndarray) -> Offset:
    """One shift for the whole trial, from a window on its middle. `plots_px` is in this flight's pixels."""
    grid = flight.grid
    if grid.pixel_size_m is None or reference.grid.crs is None:
        return Offset(is_sure=False)
    step_xy = max(FINEST_PIXEL_M, grid.pixel_side, reference.grid.pixel_side) / grid.pixel_size_m
    bounds = shapely.bounds(plots_px[shapely.intersects(plots_px, shapely.box(0, 0, *grid.size_xy))])
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    middle = centres[np.linalg.norm(centres - centres.mean(axis=0), axis=1).argmin()]
    reach, margin = LARGEST_WINDOW_PX / 2 * step_xy, np.maximum(MARGIN_M / grid.pixel_size_m, 32 * step_xy)
    near = np.maximum(middle - reach, bounds[:, :2].min(axis=0) - margin)
    size_xy = ((np.minimum(middle + reach, bounds[:, 2:].max(axis=0) + margin) - near) / step_xy).astype(int)
    corners = near + np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size_xy * step_xy

    before, after = _texture(reference, _on(reference.grid, grid, corners), size_xy), _texture(flight, corners, size_xy)
    if not before.any() or not after.any():
        return Offset(is_sure=False)
    shift_yx = phase_cross_correlation(after, before, upsample_factor=10, normalization=None)[0]
    rival_share = _rival_share(after, before, shift_yx)
    if rival_share > MOST_RIVAL_SHARE:
        return Offset(False, round(rival_share, 2))
    shift_xy = shift_yx[::-1] * step_xy
    east, north = np.diff(grid.to_ground(np.array([middle, middle + shift_xy])), axis=0)[0].round(3).tolist()
    return Offset(True, round(rival_share, 2), east, north, (float(shift_xy[0]), float(shift_xy[1])))


def _on(target: Grid, source: Grid, xy: np.ndarray) -> np.ndarray:
    mapped = apply(source.transform, xy)
    if source.is_on_earth and target.is_on_earth:
        mapped = np.column_stack(
            pyproj.Transformer.from_crs(source.crs, target.crs, always_xy=True).transform(*mapped.T)
        )
    return apply(~target.transform, mapped)


def _texture(imagery: Imagery, corners_xy: np.ndarray, size_xy: np.ndarray) -> np.ndarray:
    """The detail in a window given by its corners, whitened so that correlating two of them is phase correlation.

    It is zero where there is no imagery, or the outlines of two mosaics clipped alike would be the best match.
    """
    shape_yx, footprint = size_xy[::-1], shapely.box(0, 0, *imagery.grid.size_xy)
    if not np.isfinite(corners_xy).all() or not footprint.intersects(shapely.multipoints(corners_xy).convex_hull):
        return np.zeros(shape_yx)
    axes = (corners_xy[1:3] - corners_xy[0]).T / size_xy
    near, far = corners_xy.min(axis=0), corners_xy.max(axis=0)
    picture_xy = np.ceil((far - near) / np.linalg.norm(axes, axis=1)).astype(int)
    pixels, valid = read_picture(imagery, np.hstack([near, far]), tuple(picture_xy.tolist()), (0, 0, 0))
    zoom = picture_xy / (far - near)
    offset = (corners_xy[0] + axes @ (0.5, 0.5) - near) * zoom - 0.5
    grey, imaged = (
        affine_transform(layer, (axes * zoom[:, None])[::-1, ::-1], offset[::-1], tuple(shape_yx), order=1)
        for layer in (pixels.mean(axis=-1), valid.astype(float))
    )
    imaged = imaged > 0.99
    background = gaussian_filter(grey * imaged, BACKGROUND_PX) / (gaussian_filter(imaged * 1.0, BACKGROUND_PX) + 1e-9)
    fade = (2 * gaussian_filter(imaged * 1.0, BACKGROUND_PX / 2, mode="constant") - 1).clip(0) ** 2 * imaged
    spectrum = fft.rfft2((grey - background) * fade)
    whitened = fft.irfft2(spectrum / (np.abs(spectrum) + 1e-6), grey.shape)
    return gaussian_filter(whitened, PEAK_BLUR_PX, mode="wrap") * fade


def _rival_share(after: np.ndarray, before: np.ndarray, shift_yx: np.ndarray) -> float:
    surface = fft.irfft2(fft.rfft2(after) * fft.rfft2(before).conj(), after.shape)
    surface = np.roll(surface, tuple(-np.rint(shift_yx).astype(int)), axis=(0, 1))
    peaks = np.sort(surface[surface == maximum_filter(surface, 9, mode="wrap")])
    return float(peaks[-2] / surface[0, 0]) if len(peaks) > 1 and surface[0, 0] > 0 else 1.0
