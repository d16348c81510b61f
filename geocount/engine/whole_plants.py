"""Pulling each peak of a density map towards a whole number of plants.

This runs on the stitched map. On a tile it would round up the plants that the tile's edge cuts, and leave seams.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter

PEAK_BLUR_CELLS = 0.5
SHARING_BLUR_CELLS = 1.1
BLUR_REACH_CELLS = 3
# Four blurs and a search for peaks.
HALO_CELLS = 4 * BLUR_REACH_CELLS + 1
TINY = 1e-12


def _blur(cells: np.ndarray, sigma: float) -> np.ndarray:
    return gaussian_filter(cells, sigma, mode="constant", radius=BLUR_REACH_CELLS)


def _staircase(mass: np.ndarray) -> np.ndarray:
    """Flat at whole numbers and symmetric about halves, so a plant split between two peaks still sums to one."""
    for _ in range(2):
        mass = mass - np.sin(2 * np.pi * mass) / (2 * np.pi)
    return mass


def towards_whole_plants(cells: np.ndarray) -> np.ndarray:
    """Rescale counts per cell so that a peak of 0.8 counts as 1 and a haze of 0.1 as nothing.

    A network gives a plant that is small, or unlike its training, a little less than 1. Summed over a plot, that would
    rank a weak variety as having fewer plants. Doubtful peaks near a half keep their fraction, and no mass moves.
    """
    cells = np.nan_to_num(cells.astype(float))
    smooth = _blur(cells, PEAK_BLUR_CELLS)
    peaks = smooth * (smooth == maximum_filter(smooth, 3))
    claims = _blur(peaks, SHARING_BLUR_CELLS) + TINY
    masses = peaks * _blur(cells / claims, SHARING_BLUR_CELLS)
    gains, at_peaks = np.zeros_like(masses), peaks != 0
    gains[at_peaks] = _staircase(masses[at_peaks]).clip(0) / (masses[at_peaks] + TINY)
    return cells * _blur(peaks * gains, SHARING_BLUR_CELLS) / claims
