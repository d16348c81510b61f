"""The optimiser that `train` and `adapt` share."""

import torch
from torch.optim.lr_scheduler import OneCycleLR

from geocount.nets.base import Network

BACKBONE_PREFIXES = ("trunk.", "blocks.", "conv_stem.", "bn1.")


def optimiser_and_schedule(
    network: Network, rate: float, backbone_rate: float | None, weight_decay: float, steps: int, warm_up: float
) -> tuple[torch.optim.AdamW, OneCycleLR]:
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            own_rate = backbone_rate if name.startswith(BACKBONE_PREFIXES) else None
            groups.setdefault((own_rate or rate, weight_decay if parameter.ndim > 1 else 0.0), []).append(parameter)
    optimiser = torch.optim.AdamW(
        [{"params": members, "lr": peak, "weight_decay": decay} for (peak, decay), members in groups.items()],
        fused=True,
    )
    peaks = [peak for peak, _ in groups]
    return optimiser, OneCycleLR(optimiser, peaks, max(steps, 40) + 1, pct_start=warm_up, cycle_momentum=False)


def descend(network: Network, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> None:
    """Take a step along the clipped gradients, and clear them."""
    scaler.unscale_(optimiser)
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    scaler.step(optimiser)
    scaler.update()
    optimiser.zero_grad()
