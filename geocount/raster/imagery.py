"""A stack of bands read as colour imagery, with every decision about it taken once."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from geocount.errors import RasterError
from geocount.raster.bands import BandsOption, choose_rgb, find_alpha
from geocount.raster.exposure import Levels
from geocount.raster.grid import Grid, Slices
from geocount.raster.stacks import Stack
from geocount.raster.validity import HALO_PX, Fill, Validity, with_fills

SAMPLE_WINDOWS_PER_SIDE = 8
SAMPLE_WINDOW_PX = 96
SCAN_PIXELS = 2**24
MAX_PIXELS = 10**12


@dataclass(frozen=True)
class Imagery:
    stack: Stack
    rgb_bands: tuple[int, ...]
    band_evidence: str
    validity: Validity
    levels: Levels

    @property
    def name(self) -> str:
        return self.stack.name

    @property
    def grid(self) -> Grid:
        return self.stack.grid

    @property
    def _calibration(self) -> np.ndarray | None:
        pairs = [(self.stack.bands[band].scale, self.stack.bands[band].offset) for band in self.rgb_bands]
        return None if set(pairs) == {(1, 0)} else np.array(pairs, np.float32).T[..., None, None]

    def read(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """Red, green and blue (3, y, x), and which pixels are valid."""
        return self._read_many([(rows, columns)])[0]

    def fingerprint(self) -> str:
        """Changes with its files, how they are read, and a sample of pixels, which is all that a URL offers."""
        digest = hashlib.sha256(
            repr((self.stack.stamp, self.grid.shape_yx, self.rgb_bands, self.validity, self.levels)).encode()
        )
        for rgb, valid in self._read_many(_sample_windows(self.grid.shape_yx)):
            digest.update(rgb.tobytes() + valid.tobytes())
        return digest.hexdigest()

    def _read_many(self, windows: list[Slices]) -> list[tuple[np.ndarray, np.ndarray]]:
        halo = HALO_PX if self.validity.fills else 0
        outer, inner = zip(*(self.grid.with_halo(window, halo) for window in windows), strict=True)
        alpha = [] if self.validity.alpha_band is None else [self.validity.alpha_band]
        pieces, calibration = [], self._calibration
        for (rows, columns), (values, mask) in zip(
            inner, self.stack.read([*self.rgb_bands, *alpha], outer), strict=True
        ):
            rgb = values[:3, rows, columns]
            if calibration is not None:
                rgb = rgb.astype(np.float32) * calibration[0] + calibration[1]
            pieces.append((rgb, self.validity.of(values, mask)[rows, columns]))
        return pieces


def interpret(stack: Stack, bands: BandsOption = None, known_levels: Levels | None = None) -> Imagery:
    """Decide bands, validity and exposure from a fixed sample. `known_levels` marks an array from `open_ortho`."""
    height, width = stack.grid.shape_yx
    if height * width > MAX_PIXELS:
        raise RasterError(f"{stack.name} is {width} × {height} pixels, past the limit of a terapixel. Split it.")
    if stack.dtype.kind not in "uif":
        raise RasterError(f"{stack.name} holds {stack.dtype} values, which are not colours. Give an RGB orthomosaic.")
    if stack.grid.transform.is_degenerate:
        raise RasterError(f"{stack.name} has pixels of no size. Export it again with its georeferencing.")
    windows = _sample_windows(stack.grid.shape_yx)
    pieces = stack.read(range(len(stack.bands)), windows)
    alpha = find_alpha(stack, np.hstack([values.reshape(len(values), -1) for values, _ in pieces]))
    rgb_bands, evidence = choose_rgb(stack, bands, alpha)
    nodata = None if stack.nodata is None or np.isnan(stack.nodata) else stack.nodata
    validity = Validity(None if alpha in rgb_bands else alpha, nodata)
    if known_levels is None:
        bands_read = [*rgb_bands, *([] if validity.alpha_band is None else [validity.alpha_band])]
        validity = with_fills(validity, stack, [(values[bands_read], mask) for values, mask in pieces], windows)
    else:
        # The file's gaps are NaN already, but the user may have turned them, or more, into zeros.
        validity = replace(validity, fills=() if stack.grid.transform.is_identity else (Fill(0),))
    imagery = Imagery(stack, tuple(rgb_bands), evidence, validity, Levels())
    values = next((values for values in _valid_values(imagery, windows) if values.size), None)
    if values is None:
        raise RasterError(f"{stack.name} has no valid pixel: all of it is nodata. Export or clip it again.")
    return replace(imagery, levels=known_levels if known_levels and known_levels.suits(values) else Levels.of(values))


def _sample_windows(shape_yx: tuple[int, int]) -> list[Slices]:
    """An even lattice that includes the corners and edges, or all of a small raster."""

    def along(size: int) -> list[slice]:
        count = min(SAMPLE_WINDOWS_PER_SIDE, -(-size // SAMPLE_WINDOW_PX))
        starts = np.linspace(0, max(0, size - SAMPLE_WINDOW_PX), count).astype(int).tolist()
        return [slice(start, min(size, start + SAMPLE_WINDOW_PX)) for start in starts]

    return [(rows, columns) for rows in along(shape_yx[0]) for columns in along(shape_yx[1])]


def _valid_values(imagery: Imagery, windows: list[Slices]) -> Iterator[np.ndarray]:
    """The sample's, and then, for imagery so sparse that the sample missed it, those of each strip in turn."""
    yield np.hstack([rgb[:, valid] for rgb, valid in imagery._read_many(windows)])
    height, width = imagery.grid.shape_yx
    step = max(1, SCAN_PIXELS // width)
    for top in range(0, height, step):
        rgb, valid = imagery.read(slice(top, min(height, top + step)), slice(0, width))
        yield rgb[:, valid]
