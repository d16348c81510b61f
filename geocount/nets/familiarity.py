"""Telling ground that is unlike anything a model was adapted on."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geocount.nets.devices import full_precision

# The step from familiar to unfamiliar is this share of the distance wide, so that rounding cannot flip a plot's flag.
SOFTNESS = 0.03


def neighbourhoods(features: Tensor) -> Tensor:
    """Features (batch, channels, y, x) averaged over about one plant, as (batch, y, x, channels)."""
    return F.avg_pool2d(features.float(), 3, stride=1, padding=1, count_include_pad=False).permute(0, 2, 3, 1)


def distance_to_nearest(features: Tensor, prototypes: Tensor) -> Tensor:
    # Centred, the squares stay small enough for 16 bits.
    centre = prototypes.mean(0)
    features, prototypes = features - centre, prototypes - centre
    nearest = (prototypes.square().sum(-1) - 2 * features @ prototypes.T).amin(-1)
    return (features.square().sum(-1) + nearest).clamp_min(0).sqrt()


class Familiarity(nn.Module):
    prototypes: Tensor

    def __init__(self, prototypes: Tensor, familiar_distance: float) -> None:
        super().__init__()
        self.register_buffer("prototypes", prototypes.float(), persistent=False)
        self.familiar_distance = familiar_distance

    def forward(self, features: Tensor) -> Tensor:
        """From 0 for familiar to 1 for unfamiliar: (batch, 1, y, x)."""
        with full_precision(features):
            distances = distance_to_nearest(neighbourhoods(features), self.prototypes)
            return torch.sigmoid((distances / self.familiar_distance - 1) / SOFTNESS)[:, None]
