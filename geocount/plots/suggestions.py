"""Which plots to label next."""

import numpy as np

SUGGESTED_PLOTS = 5


def suggest(doubt: np.ndarray, traits: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Positions of plots, best first: the most doubtful, then those both doubtful and unlike the ones before.

    `traits` has a row per plot, in units in which a difference of 1 matters alike.
    """
    candidates = np.flatnonzero(eligible)
    doubt, traits = doubt[candidates] + 0.01, traits[candidates]
    chosen: list[int] = []
    unlikeness = np.ones(len(candidates))
    for _ in range(min(SUGGESTED_PLOTS, len(candidates))):
        merit = doubt * unlikeness
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        unlikeness = np.minimum(unlikeness, np.linalg.norm(traits - traits[chosen[-1]], axis=1))
    return candidates[chosen]
