"""Colours for maps, on the ramps of the QGIS styles."""

import numpy as np

from geocount.views.styles import DENSITY_ALPHAS, DENSITY_RAMP, PLOT_RAMP

NO_COUNT_GREY = 190


def _on_ramp(shares: np.ndarray, stops: np.ndarray) -> np.ndarray:
    places = np.linspace(0, len(stops) - 1, 256)
    table = np.column_stack([np.interp(places, range(len(stops)), channel) for channel in stops.T])
    return table.round().astype(np.uint8)[(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)]


def _rgb(ramp: tuple[str, ...]) -> np.ndarray:
    return np.array([list(bytes.fromhex(stop[1:])) for stop in ramp])


def density_top(values: np.ndarray) -> float:
    """The top of the ramp, which a few extreme cells do not set."""
    positive = values[values > 0]
    return float(np.quantile(positive, 0.999)) if positive.size else 1.0


def density_rgba(values: np.ndarray, top: float) -> np.ndarray:
    return _on_ramp(values / top, np.column_stack([_rgb(DENSITY_RAMP), DENSITY_ALPHAS]))


def plot_colours(counts: np.ndarray) -> np.ndarray:
    """From the lowest count to the highest, and grey without one."""
    low, high = np.fmin.reduce(counts), np.fmax.reduce(counts)
    colours = _on_ramp((counts - low) / (high - low or 1), _rgb(PLOT_RAMP))
    colours[np.isnan(counts)] = NO_COUNT_GREY
    return colours
