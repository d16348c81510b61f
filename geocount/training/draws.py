"""The samples of each round of training. Every batch has its own seed, so any process can draw it."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from dask.system import CPU_COUNT
from torch.utils.data import DataLoader, Dataset

from geocount.errors import GeocountError
from geocount.nets.base import NetworkConfig
from geocount.nets.tasselnet import TasselNetConfig
from geocount.training.recipe import Recipe
from geocount.training.samples import Sample, draw_sample
from geocount.training.scene import Scene
from geocount.training.sources import SIMULATED, SceneSource

MOST_PROCESSES = 16


def drawing_processes(device: torch.device) -> int:
    """One core cannot feed a GPU. Only Linux forks safely, and a spawned process would rerun the user's script."""
    return min(CPU_COUNT - 1, MOST_PROCESSES) if device.type == "cuda" and sys.platform == "linux" else 0


@dataclass(frozen=True)
class Draws(Dataset):
    recipe: Recipe
    sources: list[SceneSource]
    config: NetworkConfig
    crops_px: list[int]
    processes: int

    def rounds(self, from_step: int) -> Iterator[list[Sample]]:
        recipe = self.recipe
        steps = recipe.steps_per_round * recipe.passes
        rounds = [
            (first // steps, min(recipe.steps_per_round, recipe.steps - first))
            for first in range(from_step, recipe.steps, steps)
        ]
        keys = ((number, batch) for number, batches in rounds for batch in range(batches))
        drawn: Iterator = map(self.__getitem__, keys)
        if self.processes:
            loader = DataLoader(
                self,
                batch_size=None,
                sampler=keys,
                collate_fn=lambda batch: batch,
                num_workers=self.processes,
                prefetch_factor=recipe.steps_per_round // self.processes + 2,
                multiprocessing_context="fork",
                # The process that trains comes first.
                worker_init_fn=lambda _: os.nice(10),  # type: ignore[arg-type]
            )
            drawn = iter(loader)
        for _, batches in rounds:
            yield list(chain.from_iterable(map(_unless_failed, islice(drawn, batches))))

    def __getitem__(self, key: tuple[int, int]) -> list[Sample] | GeocountError:
        """An error is returned, because the loader would bury its message in a traceback."""
        rng = np.random.default_rng([self.recipe.seed, 1, *key])
        crop_px = self.crops_px[key[0] % len(self.crops_px)]
        batch_size = max(1, round(self.recipe.batch_size * (self.crops_px[0] / crop_px) ** 2))
        try:
            return list(islice(self._samples(crop_px, rng), batch_size))
        except GeocountError as error:
            return error

    def _samples(self, crop_px: int, rng: np.random.Generator) -> Iterator[Sample]:
        while True:
            scene = _choose(self.sources, rng).draw(rng)
            for _ in range(self.recipe.crops_per_scene):
                intruder = self._intruder(scene, rng)
                yield draw_sample(scene, self.config, crop_px, rng, intruder=intruder, overhang=self.recipe.overhang)

    def _intruder(self, scene: Scene, rng: np.random.Generator) -> Scene | None:
        if not scene.kind or rng.random() >= self.recipe.mosaic:
            return None
        other = _choose([source for source in self.sources if source.name != SIMULATED], rng).draw(rng)
        # Without exemplars, every labelled plant is one to count.
        is_foreign = isinstance(self.config, TasselNetConfig) or not len(other.species[0])
        return other if other.kind != scene.kind and is_foreign else None


def _unless_failed(batch: list[Sample] | GeocountError) -> list[Sample]:
    if isinstance(batch, GeocountError):
        raise batch
    return batch


def _choose(sources: list[SceneSource], rng: np.random.Generator) -> SceneSource:
    weights = np.array([source.weight for source in sources])
    return sources[rng.choice(len(sources), p=weights / weights.sum())]
