"""Batches of samples, and running a network over them."""

import numpy as np
import torch
from torch import Tensor

from geocount.nets.base import Exemplars, Network, normalise
from geocount.nets.counters import window_sums
from geocount.nets.tasselnet import TasselNetV4
from geocount.training.samples import Question, Sample

# For networks that have no counting windows of their own.
WINDOW_CELLS = 8


class SamplePool:
    """The samples of one round. Each pass over them asks for the next species of each."""

    def __init__(self, samples: list[Sample], network: Network, device: torch.device) -> None:
        self.samples, self.network, self.device = samples, network, device
        self._frozen = isinstance(network, TasselNetV4) and network.config.frozen_depth > 0
        self._features: dict[int, Tensor] = {}
        self._exemplar_tokens: dict[tuple[int, int], Tensor] = {}

    def by_counter(self, indices: list[int], pass_index: int = 0) -> list[list[int]]:
        """Split a batch so that each part trains the one box-aware counter that suits its exemplars."""
        if not isinstance(self.network, TasselNetV4):
            return [indices]
        parts: dict[int, list[int]] = {}
        for key in self._keys(indices, pass_index):
            parts.setdefault(self.network.config.block_px(self._question(key).exemplar_sizes_wh.max()), []).append(
                key[0]
            )
        return list(parts.values())

    def predict(self, indices: list[int], pass_index: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """Counts per cell, counts per window, and the target counts per cell."""
        keys = self._keys(indices, pass_index)
        images = normalise(self._stack([self.samples[index].pixels for index in indices]))
        target = self._stack([self._question(key).density for key in keys])
        if not isinstance(self.network, TasselNetV4):
            cells = self.network(images)
            return cells, window_sums(cells, WINDOW_CELLS), target

        if not self._frozen:
            self._features, self._exemplar_tokens = {}, {}
        if new := [position for position, index in enumerate(indices) if index not in self._features]:
            self._features.update(zip([indices[at] for at in new], self.network.encode(images[new]), strict=True))
        sizes_wh = self._stack([self._question(key).exemplar_sizes_wh for key in keys])
        if new := [position for position, key in enumerate(keys) if key not in self._exemplar_tokens]:
            crops = normalise(self._stack([self._question(keys[at]).exemplar_crops for at in new]))
            tokens = self.network.encode_exemplars(crops, sizes_wh[new]).tokens
            self._exemplar_tokens.update(zip([keys[at] for at in new], tokens, strict=True))
        features = torch.stack([self._features[index] for index in indices])
        exemplars = Exemplars(torch.stack([self._exemplar_tokens[key] for key in keys]), sizes_wh)
        prediction = self.network.predict(features, images, exemplars)
        return prediction.cells, prediction.redundant, target

    def _keys(self, indices: list[int], pass_index: int) -> list[tuple[int, int]]:
        return [(index, pass_index % len(self.samples[index].questions)) for index in indices]

    def _question(self, key: tuple[int, int]) -> Question:
        return self.samples[key[0]].questions[key[1]]

    def _stack(self, arrays: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self.device)
