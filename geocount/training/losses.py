"""Losses between predicted and target counts per cell, (batch, y, x). Each is in plants per crop."""

import torch
from torch import Tensor

from geocount.nets.counters import window_sums
from geocount.training.recipe import LossWeights

TINY = 1e-8
# DM-Count's settings, for squared distances in pixels.
SINKHORN_REGULARISATION = 10.0
SINKHORN_ITERATIONS = 100


def poisson(predicted: Tensor, target: Tensor) -> Tensor:
    """Half the Poisson deviance. Its minimum is unbiased, while ℓ1 finds the median and drops doubtful plants."""
    return (predicted - target + torch.xlogy(target, target + TINY) - target * (predicted + TINY).log()).sum((1, 2))


def window_l1(redundant: Tensor, target: Tensor) -> Tensor:
    """TasselNet's loss on the redundant count map."""
    window = target.shape[-1] - redundant.shape[-1] + 1
    return (redundant - window_sums(target, window)).abs().sum((1, 2)) / window**2


def count(predicted: Tensor, target: Tensor) -> Tensor:
    return (predicted.sum((1, 2)) - target.sum((1, 2))).abs()


def _shares(cells: Tensor) -> Tensor:
    return cells / (cells.sum((1, 2), keepdim=True) + TINY)


def total_variation(predicted: Tensor, target: Tensor) -> Tensor:
    return target.sum((1, 2)) * (_shares(predicted) - _shares(target)).abs().sum((1, 2)) / 2


def sinkhorn_potentials(
    source: Tensor, target: Tensor, cell_px: float, regularisation: float, iterations: int
) -> tuple[Tensor, Tensor]:
    """The dual potentials of entropic transport between two distributions on one square grid.

    Squared distance separates by axis, so an iteration costs side³ and not side⁴. Logarithms keep far moves finite.
    """
    along = torch.arange(source.shape[-1], device=source.device, dtype=source.dtype) * cell_px
    log_kernel = -((along - along[:, None]) ** 2) / regularisation

    def spread(logs: Tensor) -> Tensor:
        for _ in range(2):
            logs = (logs[:, :, None] + log_kernel).logsumexp(-1).mT
        return logs

    log_source, log_target = source.clamp_min(1e-30).log(), target.clamp_min(1e-30).log()
    log_u = log_v = torch.zeros_like(source)
    for _ in range(iterations):
        log_v = log_target - spread(log_u)
        log_u = log_source - spread(log_v)
    return regularisation * log_u, regularisation * log_v


def optimal_transport(predicted: Tensor, target: Tensor, cell_px: float) -> Tensor:
    """LWDNet's equation 5. The potentials are the gradient of the transport cost, so they are held constant."""
    source, goal = _shares(predicted), _shares(target)
    with torch.no_grad():
        alpha, beta = sinkhorn_potentials(source, goal, cell_px, SINKHORN_REGULARISATION, SINKHORN_ITERATIONS)
    return (alpha * source + beta * goal).sum((1, 2)) * (target.sum((1, 2)) > TINY)


def weighted_loss(weights: LossWeights, cells: Tensor, redundant: Tensor, target: Tensor, cell_px: float) -> Tensor:
    terms = {
        "poisson": lambda: poisson(cells.clamp_min(0), target),
        "window_l1": lambda: window_l1(redundant, target),
        "count": lambda: count(cells, target),
        "optimal_transport": lambda: optimal_transport(cells.clamp_min(0), target, cell_px),
        "total_variation": lambda: total_variation(cells.clamp_min(0), target),
    }
    return torch.stack([weight * terms[name]() for name, weight in weights if weight]).sum(0)
