"""Spacing and gaps along crop rows, for all plots at once. Points are complex numbers, so a product turns them."""

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import cKDTree

SPACING_COLUMNS = ("spacing_m", "spacing_cv", "gaps", "gap_length_m")
# ISO 7256-1 calls a space of over 1.5 seed spacings a miss.
GAP_SPACINGS = 1.5
FEWEST_IN_A_ROW = 3
LEAST_SHARE_IN_ROWS = 0.8
# Both are shares of a plant's width.
WIDEST_STEP_ACROSS_A_ROW = 0.5
WIDEST_ROW_DEVIATION = 0.5


def row_spacing(xy: np.ndarray, plot_of: np.ndarray, shapes: np.ndarray, plant_size: float) -> pd.DataFrame:
    """A row per shape, in the units of `xy`. It is empty where the plants do not stand in straight rows."""
    if not len(xy):
        return pd.DataFrame(np.nan, range(len(shapes)), SPACING_COLUMNS)
    points = xy @ (1, 1j)
    points -= _means(plot_of, points)[plot_of]
    options = [
        _spacing_along(points * np.conj(direction[plot_of]), plot_of, plant_size).reindex(range(len(shapes)))
        for direction in _likely_directions(points, plot_of, shapes)
    ]
    # Plants on a lattice line up in several directions. They are sown closest along the rows; on a tie, the first wins.
    usual = np.stack([option["usual"].fillna(np.inf) for option in options])
    best = (usual <= 1.15 * usual.min(axis=0)).argmax(axis=0)
    values = np.stack([option[list(SPACING_COLUMNS)].to_numpy(float) for option in options])
    return pd.DataFrame(values[best, np.arange(len(shapes))], columns=SPACING_COLUMNS)


def _means(group: np.ndarray, values: np.ndarray, length: int = 0) -> np.ndarray:
    sums = np.bincount(group, values.real, length) + 1j * np.bincount(group, values.imag, length)
    return sums / np.maximum(np.bincount(group, minlength=length), 1)


def _likely_directions(points: np.ndarray, plot_of: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
    """Unit vectors per plot: its long side, its short side, and the way to its plants' nearest neighbours."""
    rings = shapely.get_exterior_ring(shapely.oriented_envelope(shapes))
    corners = (shapely.get_point(rings, index) for index in range(3))
    first, second, third = (shapely.get_x(corner) + 1j * shapely.get_y(corner) for corner in corners)
    longer = np.where(np.abs(second - first) >= np.abs(third - second), second - first, third - second)
    along = np.exp(1j * np.angle(np.nan_to_num(longer)))

    apart = np.column_stack([points.real, points.imag, plot_of * (4 * np.abs(points).max() + 1)])
    nearest = cKDTree(apart, balanced_tree=False).query(apart, k=[2])[1][:, 0].clip(max=len(points) - 1)
    # Doubling the angles makes a neighbour ahead and one behind agree.
    doubled = _means(plot_of, np.exp(2j * np.angle(points[nearest] - points)), len(shapes))
    return [along, along * 1j, np.exp(0.5j * np.angle(doubled))]


def _rows(points: np.ndarray, plot_of: np.ndarray, plant_size: float) -> np.ndarray:
    """Number the rows of points that have been turned to run along the real axis."""
    order = np.argsort(points.imag + plot_of * (2 * np.abs(points.imag).max() + plant_size))
    starts = (np.diff(points.imag[order]) > WIDEST_STEP_ACROSS_A_ROW * plant_size) | (np.diff(plot_of[order]) != 0)
    row_of = np.empty(len(points), int)
    row_of[order] = np.cumsum(np.r_[False, starts])
    return row_of


def _spacing_along(points: np.ndarray, plot_of: np.ndarray, plant_size: float) -> pd.DataFrame:
    # The direction is a guess, so the rows that it finds are used to straighten it.
    row_of = _rows(points, plot_of, plant_size)
    centred = points - _means(row_of, points)[row_of]
    tilt = np.angle(_means(plot_of, centred**2)) / 2
    points = points * np.exp(-1j * np.where(np.abs(tilt) < np.radians(15), tilt, 0))[plot_of]

    row_of = _rows(points, plot_of, plant_size)
    centred = points - _means(row_of, points)[row_of]
    deviation = np.sqrt(_means(row_of, centred.imag**2).real)
    in_row = ((np.bincount(row_of) >= FEWEST_IN_A_ROW) & (deviation < WIDEST_ROW_DEVIATION * plant_size))[row_of]
    in_row &= _means(plot_of, in_row.astype(float)).real[plot_of] >= LEAST_SHARE_IN_ROWS

    order = np.flatnonzero(in_row)[np.argsort((centred.real + row_of * (2 * np.abs(centred.real).max() + 1))[in_row])]
    neighbours = np.diff(row_of[order]) == 0
    spaces = pd.Series(np.diff(points.real[order])[neighbours], plot_of[order][1:][neighbours])
    by_plot = spaces.groupby(level=0)
    # In a poor stand most spaces are gaps, so the usual spacing is taken from the closer ones.
    usual = spaces.where(spaces <= GAP_SPACINGS * by_plot.transform("quantile", 0.3)).groupby(level=0).median()
    usual_here = usual.loc[spaces.index].to_numpy()
    is_gap = spaces > GAP_SPACINGS * usual_here
    columns = (
        by_plot.mean(),
        by_plot.std() / by_plot.mean(),
        is_gap.groupby(level=0).sum(),
        ((spaces - usual_here) * is_gap).groupby(level=0).sum(),
    )
    return pd.DataFrame(dict(zip(SPACING_COLUMNS, columns, strict=True)) | {"usual": usual})
