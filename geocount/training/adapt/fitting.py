"""Fine-tuning one network on crops of the regions, with whatever is frozen computed once for all folds."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from geocount.engine.exemplars import ExemplarCrops
from geocount.nets.base import Exemplars, Network, normalise
from geocount.nets.counters import window_sums
from geocount.nets.devices import half_precision_dtype, tune_attention
from geocount.nets.tasselnet import TasselNetV4
from geocount.training.adapt.ground import UNLABELLED, Ground, random_crops
from geocount.training.batches import WINDOW_CELLS
from geocount.training.losses import weighted_loss
from geocount.training.optimiser import descend, optimiser_and_schedule
from geocount.training.recipe import LossWeights

BATCH_SIZE = 4
LOSS = LossWeights(poisson=1, window_l1=0.5)
WEIGHT_DECAY = 0.05
LEAST_TAUGHT_SHARE = 0.3


@dataclass(frozen=True)
class Effort:
    crops: int
    steps: int
    """Per fit."""
    learning_rate: float
    backbone_learning_rate: float


class Fitter:
    def __init__(
        self, network: Network, crops: ExemplarCrops | None, grounds: list[Ground], device: torch.device
    ) -> None:
        self.start, self.grounds, self.device = network.eval(), grounds, device
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dtype = half_precision_dtype(device)
        tune_attention(network, self.dtype)
        self._frozen = isinstance(network, TasselNetV4) and network.config.frozen_depth > 0
        self._exemplar_inputs = None
        if crops is not None and isinstance(network, TasselNetV4):
            pixels, sizes_wh = (torch.tensor(part, device=device)[None] for part in (crops.pixels, crops.sizes_wh))
            self._exemplar_inputs = normalise(pixels), sizes_wh
        self._frozen_exemplars: Exemplars | None = None
        self._features: dict[object, Tensor] = {}
        self.tiles = [list(ground.tiles()) for ground in grounds]

    @cached_property
    def block_maps(self) -> list[np.ndarray]:
        return [ground.block_map() for ground in self.grounds]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None)

    def _exemplars(self, network: Network) -> Exemplars | None:
        if self._exemplar_inputs is None or not isinstance(network, TasselNetV4):
            return None
        if self._frozen_exemplars is None or not self._frozen:
            self._frozen_exemplars = network.encode_exemplars(*self._exemplar_inputs)
        return self._frozen_exemplars

    def encode(self, network: Network, pictures: dict[object, np.ndarray]) -> tuple[Tensor, Tensor]:
        """Features and normalised images. The keys say which features are known already."""
        images = normalise(torch.from_numpy(np.stack(list(pictures.values()))).to(self.device))
        if not self._frozen:
            # Depthwise convolutions are slower in bfloat16.
            return network.encode(images), images
        if new := {key: position for position, key in enumerate(pictures) if key not in self._features}:
            with self._autocast():
                self._features.update(zip(new, network.encode(images[list(new.values())]).half(), strict=True))
        return torch.stack([self._features[key] for key in pictures]).float(), images

    def predict(self, network: Network, pictures: dict[object, np.ndarray]) -> Tensor:
        (features, images), exemplars = self.encode(network, pictures), self._exemplars(network)
        with self._autocast():
            return network.decode(features, images, exemplars).clamp_min(0)

    @torch.no_grad()
    def density(self, network: Network, index: int, wanted: np.ndarray | None = None) -> np.ndarray:
        """One ground's counts per cell, stitched as `count` does. They are complete where `wanted`."""
        counts = np.zeros(self.grounds[index].shape_cells, np.float32)
        for number, tile in enumerate(self.tiles[index]):
            if wanted is None or wanted[tile.cells].any():
                cells = self.predict(network, {(index, number): tile.pixels})[0].cpu().numpy()
                counts[tile.cells] += (cells * tile.weights)[tile.inner]
        return counts * (np.asarray(self.grounds[index].picture.getchannel("A").reduce(network.config.cell_px)) > 0)

    def draw_crops(self, count: int) -> None:
        self.crops = list(random_crops(self.grounds, count, np.random.default_rng(0)))

    def fit(self, start: Network, effort: Effort, held_out: int | None, advance: Callable[[int], None]) -> Network:
        """Cells of the held-out fold add nothing to the loss. Batch norms stay fixed: four crops say too little."""
        network = copy.deepcopy(start)
        rates = (effort.learning_rate, effort.backbone_learning_rate)
        optimiser, schedule = optimiser_and_schedule(network, *rates, WEIGHT_DECAY, effort.steps, warm_up=0.1)
        scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        taught = np.stack([(crop.folds != UNLABELLED) & (crop.folds != held_out) for crop in self.crops])
        shares = taught.mean(axis=(1, 2))
        useful = np.flatnonzero(shares >= LEAST_TAUGHT_SHARE * shares.max())
        rng = np.random.default_rng(0 if held_out is None else 1 + held_out)
        batches: list[np.ndarray] = []
        while len(batches) < effort.steps:
            batches += np.array_split(rng.permutation(useful), max(1, len(useful) // BATCH_SIZE))
        for batch in batches[: effort.steps]:
            mask = torch.from_numpy(taught[batch]).to(self.device)
            target = torch.from_numpy(np.stack([self.crops[index].density for index in batch])).to(self.device) * mask
            cells = self.predict(network, {index: self.crops[index].pixels for index in batch.tolist()}) * mask
            loss = weighted_loss(LOSS, cells, window_sums(cells, WINDOW_CELLS), target, network.config.cell_px).mean()
            scaler.scale(loss).backward()
            descend(network, optimiser, scaler)
            schedule.step()
            advance(1)
        self.calibrate(network, held_out)
        return network

    def calibrate(self, network: Network, held_out: int | None) -> None:
        """Crops are smaller and softer than tiles, and the last steps leave some bias. The taught blocks show it."""
        clicked = counted = 0.0
        for index, (ground, block_map) in enumerate(zip(self.grounds, self.block_maps, strict=True)):
            taught = (block_map >= 0) & (ground.folds_of(block_map) != held_out)
            counted += self.density(network, index, taught)[taught].sum()
            clicked += sum(block.clicked for block in ground.blocks if block.fold != held_out)
        network.scale_counts(float(np.clip((clicked + 1) / (counted + 1), 0.5, 2)))


def averaged(networks: list[Network]) -> Network:
    """Short fits from one start stay close enough for their mean to be a better network than each."""
    mean = copy.deepcopy(networks[0])
    with torch.no_grad():
        for target, *sources in zip(mean.parameters(), *(network.parameters() for network in networks), strict=True):
            if target.requires_grad:
                target.copy_(torch.stack(sources).mean(0))
    return mean
