"""What the engine and the training loop need from any counting network."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn
from torch.nn import functional as F

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Pixels without imagery are shown as the mean colour, which normalises to zero.
NODATA_COLOUR = (124, 116, 104)


class NetworkConfig(BaseModel):
    """Lengths are in pixels at the working scale."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tile_px: int
    overlap_px: int
    cell_px: int
    plant_px: float
    """The side of a plant's box that imagery is resampled to."""
    plant_px_range: tuple[float, float]
    """The plant sizes that training covers."""
    whole_plants: bool = True
    """Pull each peak of the density towards a whole number when counting."""

    def margin_px(self, longest_exemplar_px: float) -> int:
        """The border of a tile whose counts are not to be used."""
        return self.cell_px


@dataclass(frozen=True)
class Exemplars:
    """Encoded exemplars. A batch axis of 1 serves every tile of a batch."""

    tokens: Tensor
    """(batch, shots, tokens, width)"""
    sizes_wh: Tensor
    """(batch, shots, 2)"""

    @cached_property
    def longest_side_px(self) -> float:
        return float(self.sizes_wh.max())


class Network(nn.Module):
    """Maps normalised tiles (batch, 3, y, x) to plants per cell (batch, y / cell, x / cell).

    The work is split into `encode` and `decode` so that training can reuse the output of frozen layers.
    """

    config: NetworkConfig
    tolerates_bfloat16 = False
    """Whether its 8 bits of precision keep each plot within 0.5% or 0.1 plant of float32."""

    def __init__(self) -> None:
        super().__init__()
        self.familiarity: nn.Module | None = None

    def encode(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, features: Tensor, images: Tensor, exemplars: Exemplars | None) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor, exemplars: Exemplars | None = None) -> Tensor:
        return self.decode(self.encode(images), images, exemplars)

    def maps(self, images: Tensor, exemplars: Exemplars | None) -> Tensor:
        """(batch, 1 to 3, y, x): counts per cell, then the match map and the unfamiliarity, as far as it has them."""
        features = self.encode(images)
        maps = self.decode_maps(features, images, exemplars)
        if self.familiarity is None:
            return maps
        unfamiliar = F.interpolate(self.familiarity(self.as_grid(features)), maps.shape[2:])
        return torch.cat([maps, *[torch.zeros_like(maps)] * (2 - int(maps.shape[1])), unfamiliar], dim=1)

    def decode_maps(self, features: Tensor, images: Tensor, exemplars: Exemplars | None) -> Tensor:
        return self.decode(features, images, exemplars)[:, None]

    def as_grid(self, features: Tensor) -> Tensor:
        """The encoded features of square tiles as (batch, channels, y, x)."""
        return features

    def scale_counts(self, gain: float) -> None:
        """Multiply every count by about `gain`."""
        raise NotImplementedError

    def for_inference(self) -> "Network":
        """The fastest network that computes the same function."""
        return self

    def store_in_float16(self) -> None:
        """Convert the layers that are faster wholly in 16 bits than under autocast. It can no longer train."""

    def for_export(self) -> "Network":
        """The same again, for a CPU runtime that takes one whole tile at a time."""
        return self


def scale_softplus(layer: nn.Module, gain: float) -> None:
    """A cell's count is far below 1, where a softplus is an exponential."""
    layer.get_parameter("bias").data += math.log(gain)


@cache
def _byte_statistics(device: torch.device) -> list[Tensor]:
    return [torch.tensor(values, device=device)[:, None, None] * 255 for values in (IMAGENET_MEAN, IMAGENET_STD)]


def normalise(pixels: Tensor) -> Tensor:
    """Turn bytes (..., y, x, 3) into the float32 (..., 3, y, x) that the networks take."""
    mean, std = _byte_statistics(pixels.device)
    return (pixels.transpose(-1, -2).transpose(-2, -3) - mean) / std
