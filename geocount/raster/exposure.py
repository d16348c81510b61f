"""The values of a raster that are shown to the network as black and as white."""

from typing import NamedTuple

import numpy as np

FULL_SCALES = (1.0, 255.0, 4095.0, 65535.0)
# Imagery whose upper quartile is darker than this share of its full scale is brightened up to it.
DARKEST_UPPER_QUARTILE = 0.45
# A narrow histogram spans less than this share of the full scale, and is stretched to put its quantiles here.
NARROW_SPAN = 0.04
STRETCHED_LOW, STRETCHED_QUARTILE = 0.15, 0.65


class Levels(NamedTuple):
    black: float = 0.0
    white: float = 255.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Levels":
        """Decide from a sample of valid values. Quantiles, unlike a maximum, ignore a bright roof."""
        low, quartile, high = np.quantile(values, [0.02, 0.75, 0.95]).tolist()
        if quartile <= 0:
            return cls()
        full_scale = next((scale for scale in FULL_SCALES if high <= scale), np.inf)
        # Haze and sensor offsets lift a satellite's darkest pixels far above zero.
        if 0 < quartile - low < min(low, NARROW_SPAN * full_scale):
            span = (quartile - low) / (STRETCHED_QUARTILE - STRETCHED_LOW)
            return cls(low - STRETCHED_LOW * span, low + (1 - STRETCHED_LOW) * span)
        return cls(0.0, min(full_scale, quartile / DARKEST_UPPER_QUARTILE))

    def suits(self, values: np.ndarray) -> bool:
        """False once the values have been rescaled, say from 0–255 to 0–1."""
        return bool(0.1 < (np.quantile(values, 0.75) - self.black) / (self.white - self.black) <= 1)

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and self == Levels():
            return values
        # Nodata markers near the end of the float range overflow, and are masked afterwards.
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values.astype(np.float32) - np.float32(self.black)) * np.float32(255 / (self.white - self.black))
            return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
