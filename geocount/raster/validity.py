"""Which pixels hold imagery."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

# Patches of pure black or white narrower than this are shadows and highlights, not gaps.
FILL_PATCH_PX = 15
# JPEG blurs a collar's edge, within these shares of the white level and this distance.
FILL_TOLERANCE = 0.008
FRINGE_TOLERANCE = 0.07
FRINGE_PX = 15
HALO_PX = FILL_PATCH_PX + FRINGE_PX


@dataclass(frozen=True)
class Fill:
    """A colour that marks missing imagery, but that real pixels can have too."""

    value: float
    white: float

    def covers(self, rgb: np.ndarray, tolerance: float = FILL_TOLERANCE) -> np.ndarray:
        if self.value <= 0:
            return rgb.max(axis=0) <= self.value + tolerance * self.white
        return rgb.min(axis=0) >= self.value - tolerance * self.white

    def patches(self, rgb: np.ndarray) -> np.ndarray:
        pure = self.covers(rgb)
        if pure.all() or not pure.any():
            return pure
        cores = minimum_filter(pure, FILL_PATCH_PX, mode="constant", cval=True)
        return maximum_filter(cores, FILL_PATCH_PX + 2 * FRINGE_PX) & self.covers(rgb, FRINGE_TOLERANCE)


@dataclass(frozen=True)
class Validity:
    alpha_band: int | None = None
    nodata: float | None = None
    fill: Fill | None = None

    def of(self, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """`values` holds red, green, blue and then any alpha. Every kind of evidence applies, unlike in GDAL's mask."""
        rgb = values[:3]
        valid = np.ones(rgb.shape[1:], bool) if mask is None else mask.copy()
        if self.alpha_band is not None:
            valid &= values[3] > 0
        if rgb.dtype.kind == "f":
            valid &= np.isfinite(rgb).all(axis=0)
        if self.nodata is not None:
            # One band of a real pixel may equal 0 or 255, but never a marker such as -10000.
            matches = rgb == self.nodata
            valid &= ~(matches.any(axis=0) if self.nodata < 0 else matches.all(axis=0))
        if self.fill is not None:
            valid &= ~self.fill.patches(rgb)
        return valid

    def describe(self, has_mask: bool) -> str:
        evidence = [
            "the file's mask" if has_mask else "",
            f"alpha in band {self.alpha_band + 1}" if self.alpha_band is not None else "",
            f"nodata {self.nodata:g}" if self.nodata is not None else "",
            f"{'white' if self.fill.value > 0 else 'black'} patches from {FILL_PATCH_PX} px wide" if self.fill else "",
        ]
        return ", ".join(filter(None, evidence)) or "none: every pixel is imagery"
