"""TasselNetV4's two attention-informed views of what it counted. They are pictures, and never feed a count."""

import numpy as np

from geocount.nets.tasselnet import TasselNetConfig


def pixels_per_plant(config: TasselNetConfig, sizes_wh: np.ndarray) -> float:
    """The working pixels that a view marks for each plant: one token times the magnitude of the paper's equation 6."""
    resized_box_px = config.exemplar_px / config.exemplar_context
    return config.patch_px**2 * float(np.mean(resized_box_px**2 / sizes_wh.prod(axis=-1)))


def detection_view(match: np.ndarray, marked: int) -> np.ndarray:
    """True at the `marked` places that best match the exemplars."""
    ranked = np.argsort(-match, axis=None)[: np.clip(marked, 0, np.isfinite(match).sum())]
    hints = np.zeros(match.shape, bool)
    hints.flat[ranked] = True
    return hints


def density_view(counts: np.ndarray, match: np.ndarray, marked: int) -> np.ndarray:
    """The counts, kept only where the detection view marks a plant."""
    return counts * detection_view(match, marked)
