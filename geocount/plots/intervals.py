"""90% intervals for plot counts, from cross-validated blocks or from hand counts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from geocount.metrics import count_metrics

LEVEL = 0.9
FEWEST_HAND_COUNTS = 3
# True counts are whole, so a narrower interval could hold none.
LEAST_HALF_WIDTH = 0.5
# Plots differ in vigour, soil and weeds more than a few regions show, so a plot's plants share at least this error.
LEAST_SHARED_ERROR = 0.035


@dataclass(frozen=True)
class Evidence:
    """A plot of n plants has an error of variance `per_plant` · n + `relative` · n²."""

    source: str
    per_plant: float
    relative: float
    degrees_of_freedom: int
    factor: float = 1.0
    """What corrects the bias of the counts."""
    agreement: dict[str, Any] = field(default_factory=dict)

    def interval(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        deviation = np.sqrt(self.per_plant * np.maximum(counts, 1) + self.relative * counts**2)
        half = np.maximum(stdtrit(self.degrees_of_freedom, (1 + LEVEL) / 2) * deviation, LEAST_HALF_WIDTH)
        return np.maximum(counts - half, 0), counts + half


def from_blocks(clicked: np.ndarray, counted: np.ndarray, region: np.ndarray) -> Evidence:
    """Errors that are independent from plant to plant average out in a large plot; those of a whole region do not."""
    errors = counted - clicked
    # Counting 300 plants without a miss shows a small rate of misses, not none.
    per_plant = (np.sum(errors**2) + 1) / clicked.sum()
    region_errors, region_plants = np.bincount(region, errors), np.bincount(region, clicked)
    shared = (np.sum(region_errors**2) - per_plant * clicked.sum()) / np.sum(region_plants**2)
    relative = max(shared, LEAST_SHARED_ERROR**2)
    agreement = _agreement(clicked, counted) | {"blocks": len(clicked), "plants": int(clicked.sum())}
    return Evidence(
        "cross_validation", per_plant, relative, max(1, int(np.count_nonzero(clicked)) - 1), agreement=agreement
    )


def from_hand_counts(by_hand: np.ndarray, raw: np.ndarray) -> Evidence | None:
    """One factor corrects every plot, so their ranking stays. Each error is from a factor fitted without its plot."""
    if np.count_nonzero((raw >= 0.5) & (by_hand > 0)) < FEWEST_HAND_COUNTS:
        return None
    left_out = raw * (by_hand.sum() - by_hand) / (raw.sum() - raw)
    # Plots of one size cannot tell the two kinds of error apart, so each gets half at the mean count.
    mean = by_hand.mean()
    scale = np.mean((left_out - by_hand) ** 2 / (np.maximum(left_out, 1) + left_out**2 / mean))
    factor = float(by_hand.sum() / raw.sum())
    agreement = _agreement(by_hand, left_out) | {"plots": len(raw), "before_correction": _agreement(by_hand, raw)}
    return Evidence("hand_counts", scale, scale / mean, len(raw) - 1, factor, agreement)


def _agreement(true: np.ndarray, counted: np.ndarray) -> dict[str, Any]:
    metrics = count_metrics(true, counted)
    r2 = None if np.isnan(metrics["r2"]) else metrics["r2"]
    return {"bias": float(np.mean(counted - true)), "mae": metrics["mae"], "r2": r2}
