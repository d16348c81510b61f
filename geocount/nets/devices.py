"""Which device runs a network, and at what precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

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


@contextmanager
def computing_in(dtype: torch.dtype | None, device: torch.device) -> Iterator[None]:
    """In 16 bits where they are safe. What stays in float32 keeps all of its bits, which cuDNN by default does not."""
    with torch.autocast(device.type, dtype, enabled=dtype is not None), ExitStack() as restore:
        if device.type == "cuda":
            convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
            restore.callback(setattr, convolutions, "fp32_precision", convolutions.fp32_precision)
            convolutions.fp32_precision = "ieee"
        yield


def tune_attention(network: nn.Module, dtype: torch.dtype | None) -> None:
    """Attention is fused, except in bfloat16 on a CPU, where torch's fused kernel runs at float32 speed."""
    for module in network.modules():
        if isinstance(module, Attention):
            module.fused_attn = dtype != torch.bfloat16  # type: ignore[misc]


def full_precision(tensor: Tensor) -> torch.autocast:
    """Counts are sums of many small values, so the layers that produce them stay in float32."""
    return torch.autocast(tensor.device.type, enabled=False)
