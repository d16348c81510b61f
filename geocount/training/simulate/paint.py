"""Colours and textures."""

import colorsys

import numpy as np
from PIL import Image

Rng = np.random.Generator
Range = tuple[float, float]


def colour(rng: Rng, hue_degrees: Range, saturation: Range, value: Range) -> np.ndarray:
    hue = rng.uniform(*hue_degrees) % 360 / 360
    return 255 * np.array(colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value)), np.float32)


def foliage_colour(rng: Rng) -> np.ndarray:
    if rng.random() < 0.08:
        return colour(rng, (-40, 50), (0.3, 0.7), (0.25, 0.65))
    if rng.random() < 0.2:
        return colour(rng, (70, 175), (0.1, 0.35), (0.3, 0.8))
    return colour(rng, (62, 135), (0.3, 0.8), (0.25, 0.85))


def ink(rgb: np.ndarray, gain: float = 1.0) -> tuple[int, ...]:
    return (*(min(255, max(0, int(channel * gain))) for channel in rgb.tolist()), 255)


def noise(rng: Rng, size_wh: tuple[int, int], grain_px: float) -> np.ndarray:
    """Smooth noise (y, x) with a deviation near 1."""
    coarse = rng.standard_normal([int(side / grain_px) + 2 for side in size_wh[::-1]], dtype=np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size_wh, Image.Resampling.BICUBIC))


def to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(angle: float | np.ndarray) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])
