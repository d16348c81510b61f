"""LWDNet: MobileNetV3-Small with coordinate attention, CARAFE upsampling and a density head."""

import copy
from itertools import pairwise
from typing import Any, Literal

import timm
import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from geocount.nets.base import Exemplars, Network, NetworkConfig, scale_softplus
from geocount.nets.devices import full_precision
from geocount.nets.winograd import WinogradConv

TRUNK_CHANNELS = 96


class LWDNetConfig(NetworkConfig):
    network: Literal["lwdnet"] = "lwdnet"
    tile_px: int = 384
    overlap_px: int = 48
    cell_px: Literal[8] = 8
    plant_px: float = 32
    plant_px_range: tuple[float, float] = (16, 46)


class CoordinateAttention(nn.Module):
    """Gates each channel by row and by column."""

    def __init__(self, channels: int, reduction: int = 32) -> None:
        super().__init__()
        hidden = max(8, channels // reduction)
        self.squeeze = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.Hardswish())
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)
        for gate in (self.row_gate, self.column_gate):
            # The two gates multiply to about 0.5, where the pretrained squeeze-and-excite gates sit.
            nn.init.constant_(gate.get_parameter("bias"), 1.0)

    def forward(self, features: Tensor) -> Tensor:
        pooled = torch.cat([features.mean(3, keepdim=True), features.mean(2, keepdim=True).transpose(-1, -2)], dim=2)
        rows, columns = self.squeeze(pooled).split(list(features.shape[2:]), dim=2)
        return features * self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid().transpose(-1, -2)


def reassemble(features: Tensor, kernel_logits: Tensor) -> Tensor:
    """CARAFE ×2: each output pixel is a predicted mix of the 3 × 3 input pixels around its source."""
    batch, channels, height, width = features.shape
    kernels = kernel_logits.permute(0, 2, 3, 1).reshape(batch, height, width, 4, 9).softmax(-1)
    padded = F.pad(features, (1, 1, 1, 1)).permute(0, 2, 3, 1)
    around = torch.stack([padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)], dim=3)
    mixed = (kernels @ around).reshape(batch, height, width, 2, 2, channels)
    return mixed.transpose(2, 3).reshape(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class Upsampler(nn.Module):
    """The paper's layers from the trunk through the first 3 × 3 convolution of the head."""

    def __init__(self) -> None:
        super().__init__()
        self.expand = nn.Conv2d(TRUNK_CHANNELS, 512, 1)
        self.compress = nn.Conv2d(512, 128, 1)
        self.kernel_encoder = nn.Conv2d(128, 4 * 9, 3, padding=1)
        self.project = nn.Conv2d(512, 512, 1)
        self.conv = nn.Conv2d(512, 256, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            # Folding is differentiable, so training gets the same gradients for a third of the work.
            return _upsample_folded(features, *self.folded_weights())
        expanded = self.expand(features)
        return self.conv(self.project(reassemble(expanded, self.kernel_encoder(self.compress(expanded)))))

    def folded_weights(self) -> list[Tensor]:
        """Reassembly is linear and alike for all channels, so the 1 × 1 convolutions merge into their neighbours."""
        weights = dict(self.named_parameters())
        with full_precision(self.conv.weight):
            expand = torch.cat([self.expand.weight.flatten(1), weights["expand.bias"][:, None]], dim=1)
            project = torch.cat([self.project.weight.flatten(1) @ expand, weights["project.bias"][:, None]], dim=1)
            return [
                (self.compress.weight.flatten(1) @ expand)[..., None, None],
                weights["compress.bias"],
                self.kernel_encoder.weight,
                weights["kernel_encoder.bias"],
                torch.einsum("ocyx,ci->oiyx", self.conv.weight, project),
                weights["conv.bias"],
            ]


def _upsample_folded(features: Tensor, *weights: Tensor) -> Tensor:
    return F.conv2d(_reassemble_folded(features, *weights), weights[4], weights[5], padding=1)


def _reassemble_folded(features: Tensor, *weights: Tensor) -> Tensor:
    def with_ones(tensor: Tensor) -> Tensor:
        # A constant channel carries a bias exactly through the zero padding that follows it.
        return F.pad(tensor.permute(0, 2, 3, 1), (0, 1), value=1.0).permute(0, 3, 1, 2)

    features = with_ones(features)
    kernel_logits = F.conv2d(F.conv2d(features, weights[0], weights[1]), weights[2], weights[3], padding=1)
    return with_ones(reassemble(features, kernel_logits))


class FoldedUpsampler(nn.Module):
    def __init__(self, upsampler: Upsampler) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weight.detach() for weight in upsampler.folded_weights())

    def forward(self, features: Tensor) -> Tensor:
        return _upsample_folded(features, *self.weights)


class WinogradHead(nn.Module):
    """The folded upsampler and the head, whose two convolutions are half of the network's time."""

    def __init__(self, upsampler: FoldedUpsampler, conv: nn.Module, side: int) -> None:
        super().__init__()
        self.weights = upsampler.weights
        self.first = WinogradConv(self.weights[4], self.weights[5], side)
        self.second = WinogradConv(conv.get_parameter("weight"), conv.get_parameter("bias"), side)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(_reassemble_folded(features, *self.weights)).relu()).relu()


class LWDNet(Network):
    config: LWDNetConfig

    def __init__(self, config: LWDNetConfig) -> None:
        super().__init__()
        self.config = config
        mobilenet: Any = timm.create_model("mobilenetv3_small_100")
        mobilenet.conv_stem.stride = (1, 1)
        self.conv_stem, self.bn1, self.blocks = mobilenet.conv_stem, mobilenet.bn1, mobilenet.blocks[:-1]
        for stage in self.blocks:
            for block in stage:
                if not isinstance(block.se, nn.Identity):
                    block.se = CoordinateAttention(block.conv_dw.out_channels)
        self.upsampler: nn.Module = Upsampler()
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(256, 128, 3, padding=1), nn.ReLU())
        self.density = nn.Conv2d(128, 1, 1)
        nn.init.constant_(self.density.get_parameter("bias"), -4.5)

    def encode(self, images: Tensor) -> Tensor:
        return self.blocks(self.bn1(self.conv_stem(images)))

    def decode(self, features: Tensor, images: Tensor, exemplars: Exemplars | None) -> Tensor:
        hidden = self.head(self.upsampler(features))
        with full_precision(hidden):
            return F.softplus(self.density(hidden.float()))[:, 0]

    def scale_counts(self, gain: float) -> None:
        scale_softplus(self.density, gain)

    def for_inference(self) -> "LWDNet":
        folded = copy.deepcopy(self).eval()
        if isinstance(folded.upsampler, Upsampler):
            folded.upsampler = FoldedUpsampler(folded.upsampler)
        for module in list(folded.modules()):
            _fuse_batch_norms(module)
        return folded.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def for_export(self) -> "LWDNet":
        if not isinstance(self.upsampler, FoldedUpsampler):
            return self
        exported = copy.deepcopy(self)
        exported.upsampler = WinogradHead(self.upsampler, self.head[1], self.config.tile_px // self.config.cell_px)
        exported.head = nn.Sequential()
        return exported


def _fuse_batch_norms(module: nn.Module) -> None:
    children = list(module.named_children())
    for (conv_name, conv), (norm_name, norm) in pairwise(children):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
