"""Exemplar pictures, cut once for a whole raster."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geocount.engine.scale import size_on
from geocount.nets.base import NODATA_COLOUR
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.weights import Model
from geocount.plots.boxes import Box
from geocount.raster.imagery import Imagery
from geocount.raster.resample import read_picture


@dataclass(frozen=True, eq=False)
class ExemplarCrops:
    """Equal by content, so that a worker encodes and compiles once for all flights that share them."""

    pixels: np.ndarray
    """Bytes (shots, y, x, 3)."""
    sizes_wh: np.ndarray
    """The boxes at the working scale."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.pixels.tobytes() + self.sizes_wh.round(3).tobytes()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExemplarCrops) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def carried_exemplars(model: Model) -> ExemplarCrops | None:
    """An adapted model was fitted with its own exemplars, so it keeps them whatever else is boxed."""
    if model.adaptation is None:
        return None
    return ExemplarCrops(model.adaptation.exemplar_pixels.array, model.adaptation.exemplar_sizes_wh.array)


def cut_exemplars(boxes: list[Box], imagery: Imagery, zoom_xy: np.ndarray, config: TasselNetConfig) -> ExemplarCrops:
    pictures = []
    for box in boxes:
        margin = box.size_wh * (config.exemplar_context - 1) / 2
        window = box.xyxy + np.hstack([-margin, margin])
        pictures.append(read_picture(box.imagery, window, (config.exemplar_px,) * 2, NODATA_COLOUR)[0])
    return ExemplarCrops(np.stack(pictures), np.array([size_on(imagery, box) * zoom_xy for box in boxes], np.float32))
