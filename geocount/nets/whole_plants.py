"""Pulling each peak of a density map towards a whole number of plants."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

PEAK_BLUR_CELLS = 0.5
SHARING_BLUR_CELLS = 1.1
REACH_CELLS = 3
TINY = 1e-12


def _blur(cells: Tensor, sigma: float) -> Tensor:
    offsets = torch.arange(-REACH_CELLS, REACH_CELLS + 1, device=cells.device)
    kernel = torch.exp(-(offsets**2) / (2 * sigma**2))
    return F.conv2d(cells, torch.outer(kernel, kernel)[None, None], padding=REACH_CELLS)


def _staircase(mass: Tensor) -> Tensor:
    """Flat at whole numbers and symmetric about halves, so a plant split between two peaks still sums to one."""
    for _ in range(2):
        mass = mass - torch.sin(2 * math.pi * mass) / (2 * math.pi)
    return mass


def towards_whole_plants(cells: Tensor) -> Tensor:
    """Rescale counts per cell (batch, y, x) so that a peak of 0.8 counts as 1 and a haze of 0.1 as nothing.

    A network gives a plant that is small, or unlike its training, a little less than 1. Summed over a plot, that would
    rank a weak variety as having fewer plants. Doubtful peaks near a half keep their fraction, and no mass moves.
    """
    cells = cells[:, None]
    smooth = _blur(cells, PEAK_BLUR_CELLS)
    peaks = smooth * (smooth == F.max_pool2d(smooth, 3, stride=1, padding=1))
    claims = _blur(peaks, SHARING_BLUR_CELLS) + TINY
    masses = peaks * _blur(cells / claims, SHARING_BLUR_CELLS)
    gains = _staircase(masses) / (masses + TINY)
    return (cells * _blur(peaks * gains, SHARING_BLUR_CELLS) / claims)[:, 0].clamp_min(0)
