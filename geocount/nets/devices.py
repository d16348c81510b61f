"""Which device runs a network, and at what precision."""

import torch
from timm.layers import Attention
from torch import Tensor, nn

from geocount.errors import OptionError


def check_device_name(name: str) -> None:
    if name not in ("auto", "cpu", "cuda"):
        raise OptionError(f"There is no device '{name}'. Give auto, cpu or cuda.")


def choose_device(name: str) -> torch.device:
    check_device_name(name)
    if name == "cuda" and not torch.cuda.is_available():
        raise OptionError("The device is 'cuda', but torch sees no CUDA GPU. Give cpu, or install torch for CUDA.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def half_precision_dtype(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device computes natively, if any. Emulated ones are slower than float32."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def tune_attention(network: nn.Module, dtype: torch.dtype | None) -> None:
    """Attention is fused, except in bfloat16 on a CPU, where torch's fused kernel runs at float32 speed."""
    for module in network.modules():
        if isinstance(module, Attention):
            module.fused_attn = dtype != torch.bfloat16  # type: ignore[misc]


def full_precision(tensor: Tensor) -> torch.autocast:
    """Counts are sums of many small values, so the layers that produce them stay in float32."""
    return torch.autocast(tensor.device.type, enabled=False)
