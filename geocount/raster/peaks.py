"""Finding single plants in a map of counts per cell."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter

BLUR_CELLS = 0.7
BLUR_REACH_CELLS = 2
CLIMB_DOUBLINGS = 3
REACH_CELLS = BLUR_REACH_CELLS + 2**CLIMB_DOUBLINGS + 1
FAINTEST_CELL = 5e-4
FAINTEST_PEAK = 0.15
# The least variance, in cells², at which the plants of one peak are set apart.
LEAST_SPREAD = 0.5
POINTS_AT_ONCE = 2**16


class Peaks(NamedTuple):
    """A row per plant, and one per peak that is too faint to be a plant."""

    xy: np.ndarray
    is_plant: np.ndarray
    doubt: np.ndarray
    """0 where the network gave its peak a whole number of plants, 1 where it was halfway between two numbers."""

    @classmethod
    def join(cls, parts: list["Peaks"]) -> "Peaks":
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def scaled(self, factor_xy: np.ndarray, offset_xy: tuple[int, int] = (0, 0)) -> "Peaks":
        return self._replace(xy=(self.xy + offset_xy) * factor_xy)

    @property
    def plants_xy(self) -> np.ndarray:
        return self.xy[self.is_plant]

    def in_shapes(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a peak and a shape that holds it, as two arrays of positions."""
        tree, pairs = shapely.STRtree(shapes), [np.empty((2, 0), int)]
        for start in range(0, len(self.xy), POINTS_AT_ONCE):
            xy = self.xy[start : start + POINTS_AT_ONCE]
            peak, shape = tree.query(shapely.points(xy))
            inside = shapely.intersects_xy(shapes[shape], xy[peak])
            pairs.append(np.stack([peak[inside] + start, shape[inside]]))
        peak, shape = np.hstack(pairs)
        return peak, shape


def find_peaks(counts: np.ndarray, as_predicted: np.ndarray, within: tuple[slice, slice] = np.s_[:, :]) -> Peaks:
    """Each cell gives its count to the peak that it climbs to, and a peak of about n holds n plants in a line.

    Only peaks whose summit lies `within` are kept, so blocks that overlap by `REACH_CELLS` find each plant once.
    """
    counts = np.nan_to_num(counts)
    rows, columns = np.nonzero(counts > FAINTEST_CELL)
    summit_rows, summit_columns = _climb(counts, rows, columns)
    owned = np.zeros(counts.shape, bool)
    owned[within] = True
    kept = owned[summit_rows, summit_columns]
    rows, columns = rows[kept], columns[kept]
    summits, peak_of = np.unique(summit_rows[kept] * counts.shape[1] + summit_columns[kept], return_inverse=True)

    weights = counts[rows, columns].astype(float)
    mass = np.bincount(peak_of, weights, len(summits))
    x, y, xx, xy, yy = (
        np.bincount(peak_of, weights * moment, len(summits)) / mass
        for moment in (columns, rows, columns * columns, columns * rows, rows * rows)
    )
    # As a complex number, the covariance has the excess variance of its long axis, and twice that axis's angle.
    elongation = (xx - x * x) - (yy - y * y) + 2j * (xy - x * y)
    along = np.sqrt(np.maximum(np.abs(elongation), LEAST_SPREAD)) * np.exp(0.5j * np.angle(elongation))
    fraction = np.bincount(peak_of, np.nan_to_num(as_predicted[rows, columns]), len(summits)) % 1

    plants = np.floor(mass + 0.5).astype(int)
    points = np.maximum(plants, mass > FAINTEST_PEAK)
    peak = np.repeat(np.arange(len(summits)), points)
    place = np.arange(len(peak)) - (np.cumsum(points) - (points + 1) / 2)[peak]
    offset = along[peak] * place * np.sqrt(12 / np.maximum(points[peak] ** 2 - 1, 1))
    positions = np.column_stack([x[peak] + offset.real, y[peak] + offset.imag]).clip(
        0, np.subtract(counts.shape, 1)[::-1]
    )
    return Peaks(positions + 0.5, plants[peak] > 0, (4 * fraction * (1 - fraction))[peak].astype(np.float32))


def _climb(counts: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = gaussian_filter(counts, BLUR_CELLS, mode="constant", radius=BLUR_REACH_CELLS)
    smooth = np.pad(smooth, 1, constant_values=-np.inf)
    width = smooth.shape[1]
    cells = (rows + 1) * width + columns + 1
    steps = (np.arange(-1, 2)[:, None] * width + np.arange(-1, 2)).ravel()
    uphill = np.arange(smooth.size)
    uphill[cells] += steps[smooth.ravel()[cells[:, None] + steps].argmax(axis=1)]
    for _ in range(CLIMB_DOUBLINGS):
        uphill[cells] = uphill[uphill[cells]]
    return np.divmod(uphill[cells] - width - 1, width)
