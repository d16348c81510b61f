"""Which pixels hold imagery."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from geocount.raster.exposure import FULL_SCALES, Levels
from geocount.raster.grid import Slices
from geocount.raster.stacks import Stack

# Patches of pure black or white narrower than this are shadows and highlights, not gaps.
FILL_PATCH_PX = 15
# JPEG blurs a collar's edge, within these shares of the white level and this distance.
FILL_TOLERANCE = 0.008
FRINGE_TOLERANCE = 0.07
FRINGE_PX = 15
LATTICE_PX = (FILL_PATCH_PX + 1) // 4
HALO_PX = FILL_PATCH_PX + FRINGE_PX


@dataclass(frozen=True)
class Fill:
    """A colour that marks missing imagery, but that real pixels can have too."""

    value: float
    white: float = 0
    """The level that tolerances are shares of. At 0, only the exact value matches."""

    def covers(self, rgb: np.ndarray, tolerance: float = FILL_TOLERANCE) -> np.ndarray:
        if self.value == 0:
            return rgb.max(axis=0) <= tolerance * self.white
        return rgb.min(axis=0) >= self.value - tolerance * self.white

    def patches(self, rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
        # Most windows have no patch, which a sixteenth of their pixels can show: any patch holds 2 × 2 of these.
        lattice = self.covers(rgb[:, ::LATTICE_PX, ::LATTICE_PX])
        if (
            min(lattice.shape) > 1
            and not (lattice[1:, 1:] & lattice[1:, :-1] & lattice[:-1, 1:] & lattice[:-1, :-1]).any()
        ):
            return np.zeros(rgb.shape[1:], bool)
        pure = self.covers(rgb)
        if pure.all() or not (pure & valid).any():
            return pure
        cores = minimum_filter(pure, FILL_PATCH_PX, mode="constant", cval=True)
        return maximum_filter(cores, FILL_PATCH_PX + 2 * FRINGE_PX) & self.covers(rgb, FRINGE_TOLERANCE)


@dataclass(frozen=True)
class Validity:
    alpha_band: int | None = None
    nodata: float | None = None
    fills: tuple[Fill, ...] = ()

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
        for fill in self.fills:
            valid &= ~fill.patches(rgb, valid)
        return valid

    def describe(self, has_mask: bool) -> str:
        evidence = [
            "the file's mask" if has_mask else "",
            f"alpha in band {self.alpha_band + 1}" if self.alpha_band is not None else "",
            f"nodata {self.nodata:g}" if self.nodata is not None else "",
            *(f"{'white' if fill.value else 'black'} patches from {FILL_PATCH_PX} px wide" for fill in self.fills),
        ]
        return ", ".join(filter(None, evidence)) or "none: every pixel is imagery"


def with_fills(
    declared: Validity, stack: Stack, samples: list[tuple[np.ndarray, np.ndarray | None]], windows: list[Slices]
) -> Validity:
    """Add the gaps that only a colour marks: black or white nodata, an undeclared collar, and holes of zeros."""
    values = np.concatenate([sample[:3].ravel() for sample, _ in samples])
    values = values[np.isfinite(values)]
    top = values.max(initial=0)
    between = values[(values > 0) & (values < top)]
    fills = {} if stack.grid.transform.is_identity else {0.0: Fill(0)}
    if between.size:
        white = Levels.of(between).white
        for fill in (Fill(value, white) for value in (0.0, *FULL_SCALES) if value in (0, top)):
            if fill.value == declared.nodata:
                fills[fill.value], declared = fill, replace(declared, nodata=None)
            elif not stack.grid.transform.is_identity and any(
                _shows_collar(fill, fill.covers(sample[:3]) & declared.of(sample, mask), window, stack.grid.shape_yx)
                for (sample, mask), window in zip(samples, windows, strict=True)
            ):
                fills[fill.value] = fill
    return replace(declared, fills=tuple(fills.values()))


def _shows_collar(fill: Fill, pure: np.ndarray, window: Slices, shape_yx: tuple[int, int]) -> bool:
    rows, columns = (
        [0] * (part.start == 0) + [-1] * (part.stop == size) for part, size in zip(window, shape_yx, strict=True)
    )
    # White plastic mulch can reach the border too, but it seldom fills a corner.
    if fill.value and not pure[np.ix_(rows, columns)].any():
        return False
    return any(edge.sum() >= 3 * FILL_PATCH_PX for edge in (*pure[rows], *pure[:, columns].T))
