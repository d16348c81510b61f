"""TasselNetV4's local counters, and the normalisers that turn window counts into counts per token."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geocount.nets.devices import full_precision


def window_sums(cells: Tensor, window: int) -> Tensor:
    """The redundant count map: the sum over every window × window block of (batch, y, x), at stride 1."""
    return F.avg_pool2d(cells[:, None], window, stride=1)[:, 0] * window**2


def _sum_over_covering_windows(windows: Tensor, window: int) -> Tensor:
    return window_sums(F.pad(windows, (window - 1,) * 4), window)


def normalise_evenly(redundant: Tensor, window: int) -> Tensor:
    """The paper's normaliser. It suits a photograph's total, but weighs a plant by its place in the tile."""
    coverage = _sum_over_covering_windows(torch.ones_like(redundant), window)
    return redundant * window_sums(1 / coverage, window) / window**2


def normalise_by_guide(redundant: Tensor, guide: Tensor, window: int) -> Tensor:
    """Hand each window's count to its tokens in proportion to `guide`, so that a plant counts where it stands.

    Tokens at least `window - 1` from the tile's edge get exactly what normalising the whole raster gives them.
    """
    guide = guide.clamp_min(1e-12)
    coverage = _sum_over_covering_windows(torch.ones_like(redundant), window)
    return guide * _sum_over_covering_windows(redundant / window_sums(guide, window), window) / coverage


class WindowCounter(nn.Sequential):
    """The paper's counter: two slack layers, then one count per window of tokens."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__(
            nn.Conv2d(channels, 512, 3, padding=1, bias=False),
            nn.GroupNorm(32, 512),
            nn.ReLU(),
            nn.Conv2d(512, 256, 3, padding=1, bias=False),
            nn.GroupNorm(32, 256),
            nn.ReLU(),
            nn.AvgPool2d(window, stride=1),
            nn.Conv2d(256, 256, 1),
            nn.GroupNorm(32, 256),
            nn.ReLU(),
            nn.Conv2d(256, 1, 1),
        )


class CellCounter(nn.Module):
    """Counts per quarter token, supervised through window sums, so nothing needs spreading.

    It has no normalisation across a tile, which would make a plant's count depend on its neighbours and leave seams.
    """

    def __init__(self, channels: int, patch_px: int) -> None:
        super().__init__()
        self.slack = nn.Sequential(
            nn.Conv2d(channels, 128, 1),
            nn.GELU(),
            nn.Conv2d(128, 192, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(192, 4 * 96, 1),
            nn.PixelShuffle(2),
        )
        cell_px = patch_px // 2
        self.colour = nn.Sequential(
            nn.Conv2d(3, 48, cell_px + 4, stride=cell_px, padding=2), nn.GELU(), nn.Conv2d(48, 48, 1)
        )
        self.fuse = nn.Sequential(
            nn.GELU(), nn.Conv2d(48, 64, 3, padding=1), nn.GELU(), nn.Conv2d(64, 32, 3, padding=1), nn.GELU()
        )
        self.count = nn.Conv2d(32, 1, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        nn.init.constant_(self.count.get_parameter("bias"), -4.5)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        # The tokens know what the exemplars look like, so they choose which colour features matter.
        content, gate = self.slack(features).chunk(2, dim=1)
        hidden = self.fuse(content + gate.sigmoid() * self.colour(images))
        with full_precision(hidden):
            return F.softplus(self.count(hidden.float()))[:, 0]
