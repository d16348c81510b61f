"""3 × 3 convolutions by Winograd's F(4 × 4, 3 × 3), which needs a quarter of the multiplications.

It is the same function, to float32's rounding. OpenVINO has no such kernel, so it is spelt as matrix products.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

OUTPUT_SIDE, INPUT_SIDE = 4, 6
# Lavin and Gray's transforms of a patch, a kernel and their product, along one axis.
_PATCH = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_PRODUCT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def _along_both_axes(rows: list[list[int]]) -> Tensor:
    return torch.kron(*[torch.tensor(rows, dtype=torch.float32)] * 2)


class WinogradConv:
    """For one square image whose side is a multiple of 4, with a padding of 1."""

    def __init__(self, weight: Tensor, bias: Tensor, side: int) -> None:
        kernels = torch.einsum("pk,ock->pco", _along_both_axes(_KERNEL_24THS) / 24**2, weight.detach().flatten(2))
        self.kernels, self.bias, self.side = kernels.contiguous(), bias.detach(), side
        self.to_patches, self.to_outputs = _along_both_axes(_PATCH), _along_both_axes(_PRODUCT)
        places = torch.arange(INPUT_SIDE)[:, None] + torch.arange(0, side, OUTPUT_SIDE)
        self.patch_pixels = (places[:, None, :, None] * (side + 2) + places[None, :, None, :]).flatten()

    def __call__(self, features: Tensor) -> Tensor:
        (points, channels, _), patches = self.kernels.shape, self.side // OUTPUT_SIDE
        pixels = F.pad(features[0].permute(1, 2, 0), (0, 0, 1, 1, 1, 1)).reshape(-1, channels)
        transformed = self.to_patches @ pixels.index_select(0, self.patch_pixels).reshape(points, -1)
        outputs = self.to_outputs @ (transformed.reshape(points, -1, channels) @ self.kernels).reshape(points, -1)
        image = outputs.reshape(OUTPUT_SIDE, OUTPUT_SIDE, patches, patches, -1).permute(2, 0, 3, 1, 4)
        return (image.reshape(1, self.side, self.side, -1) + self.bias).permute(0, 3, 1, 2)
