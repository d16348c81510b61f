"""What a model file from `adapt` carries besides its tensors. This is a stored format: add to it, never rename."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class StoredArray(Record):
    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        return cls(dtype=array.dtype.str, shape=array.shape, data=array.tobytes())

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape).copy()


class CheckedBlock(Record):
    """Part of a region, counted by a fit that did not see its clicks."""

    region: int
    clicked: int
    counted: float


class Flight(Record):
    """Coordinates are in the flight's CRS, or in pixels for a photograph."""

    name: str
    crs: str | None
    plant_size: float
    """The side of a plant's box: ground metres, or pixels without a CRS."""
    regions_wkt: str
    landmarks_xyxy: StoredArray
    landmark_pictures: StoredArray
    """Small pictures of known places, by which the flight is recognised under any file name or encoding."""
    blocks: tuple[CheckedBlock, ...]


class Adaptation(Record):
    exemplar_pixels: StoredArray
    exemplar_sizes_wh: StoredArray
    prototypes: StoredArray
    """Typical features of the regions."""
    familiar_distance: float
    """How far from every prototype a feature can be, and still be usual for this field."""
    flights: tuple[Flight, ...]
