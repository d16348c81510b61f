"""A picture in memory with its plants: what labelled images and simulated fields have in common."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Plants:
    """One species, in pixels from the top left."""

    xy: np.ndarray
    sizes_wh: np.ndarray

    def __len__(self) -> int:
        return len(self.xy)

    @property
    def sides(self) -> np.ndarray:
        return np.sqrt(self.sizes_wh.prod(axis=1))

    @property
    def boxes_xyxy(self) -> np.ndarray:
        return np.hstack([self.xy - self.sizes_wh / 2, self.xy + self.sizes_wh / 2])

    def scaled(self, factor: float) -> "Plants":
        return Plants(self.xy * factor, self.sizes_wh * factor)


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    species: list[Plants]
    """Every plant of each species that may be asked for. The first sets the scale."""
    kind: str = ""
    """Scenes of different kinds share no species."""
    typical_px: float | None = None
    """The typical plant of its whole data set, where all of its images have one pixel size."""
