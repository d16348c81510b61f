"""One training loop for both networks."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from geocount.errors import OutputError, RecipeError
from geocount.nets.backbones import initialise_from_backbone
from geocount.nets.base import Network
from geocount.nets.devices import choose_device, half_precision_dtype, tune_attention
from geocount.nets.lwdnet import LWDNetConfig
from geocount.nets.tasselnet import PAPER_CONFIG, TasselNetConfig, TasselNetV4
from geocount.nets.weights import ModelInfo, build_network, find_model, save_model
from geocount.progress import progress_bar
from geocount.training.batches import SamplePool
from geocount.training.draws import Draws, drawing_processes
from geocount.training.losses import weighted_loss
from geocount.training.optimiser import descend, optimiser_and_schedule
from geocount.training.recipe import Recipe, parse_recipe, read_recipe
from geocount.training.samples import Sample, draw_sample
from geocount.training.sources import SceneSource, scene_sources, typical_plant
from geocount.views.charts import save_learning_curves

NEW_NETWORKS: dict[str, TasselNetConfig | LWDNetConfig] = {
    "tasselnetv4": TasselNetConfig(),
    "tasselnetv4-vit-b": PAPER_CONFIG,
    "lwdnet": LWDNetConfig(),
}
CHECKPOINT_FORMAT = 1
# Small batches give noisy statistics, so the end of training uses the fixed ones that counting will use.
FREEZE_NORMS_FROM = 0.7


@dataclass(frozen=True)
class Training:
    model: Path
    """The weights with the lowest validation error."""
    history: pd.DataFrame
    """One row per validation."""


def train(
    recipe: str | Path | dict[str, Any], *, device: str = "auto", overwrite: bool = False, progress: bool = True
) -> Training:
    """Train or fine-tune a model from a TOML recipe or the same fields in a dict. A stopped run resumes."""
    parsed = parse_recipe(recipe) if isinstance(recipe, dict) else read_recipe(Path(recipe))
    if parsed.output.exists() and not overwrite:
        raise OutputError(f"{parsed.output} already exists. Change the recipe's output, or add --overwrite.")
    trainer = Trainer(parsed, choose_device(device))
    trainer.resume(discard_other_recipe=overwrite)
    with progress_bar("Training", parsed.steps, progress, done=trainer.step) as advance:
        for samples in trainer.draws.rounds(trainer.step):
            advance(trainer.train_round(samples))
    return trainer.finish()


class Trainer:
    """Each round is seeded by its place and ends in a checkpoint, so a resumed run is the same run."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.folder = recipe.output.with_suffix(".run")
        torch.manual_seed(recipe.seed)
        self.network, config = _starting_point(recipe)
        crops_px = recipe.crops_px or [config.tile_px]
        _check_crops(crops_px, self.network)
        processes = drawing_processes(device)
        sources, held_out = scene_sources(recipe, isinstance(self.network, TasselNetV4), read_ahead=processes > 0)
        self.info = _model_info(config, recipe, sources)
        self.draws = Draws(recipe, sources, config, crops_px, processes)

        self.dtype = half_precision_dtype(device) if recipe.mixed_precision else None
        tune_attention(self.network.to(device, memory_format=torch.channels_last), self.dtype)  # type: ignore[call-overload]
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.optimiser, self.schedule = optimiser_and_schedule(
            self.network, recipe.learning_rate, recipe.backbone_learning_rate, recipe.weight_decay, recipe.steps, 0.05
        )
        rng = np.random.default_rng([recipe.seed, 0])
        self.validation = {
            source.name: self._pool(
                [
                    draw_sample(source.draw(rng), config, crops_px[0], rng, augment=False)
                    for _ in range(recipe.validation_crops)
                ]
            )
            for source in held_out
        }
        self.step = 0
        self.history: list[dict[str, float]] = []
        self.recent_losses: list[float] = []

    def train_round(self, samples: list[Sample]) -> int:
        """Pass over fresh samples, and return the number of steps taken."""
        recipe, first_step = self.recipe, self.step
        rng = np.random.default_rng([recipe.seed, 2, first_step])
        pool, batches = self._pool(samples), min(recipe.steps_per_round, recipe.steps - first_step)

        self.network.train()
        if first_step >= FREEZE_NORMS_FROM * recipe.steps:
            for module in self.network.modules():
                if isinstance(module, torch.nn.BatchNorm2d):
                    module.eval()
        for pass_index in range(recipe.passes):
            for batch in rng.permutation(len(pool.samples)).reshape(batches, -1)[: recipe.steps - self.step]:
                self._take_step(pool, batch.tolist(), pass_index)
        if self.step * recipe.validations // recipe.steps > first_step * recipe.validations // recipe.steps:
            self._validate()
        self._save_checkpoint()
        return self.step - first_step

    def _pool(self, samples: list[Sample]) -> SamplePool:
        return SamplePool(samples, self.network, self.device)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None)

    def _take_step(self, pool: SamplePool, batch: list[int], pass_index: int) -> None:
        total = 0.0
        for part in pool.by_counter(batch, pass_index):
            with self._autocast():
                cells, redundant, target = pool.predict(part, pass_index)
            losses = weighted_loss(self.recipe.loss, cells, redundant, target, self.info.config.cell_px)
            loss = losses.sum() / len(batch)
            self.scaler.scale(loss).backward()
            total += loss.item()
        if not math.isfinite(total):
            raise RecipeError(f"The loss is not finite at step {self.step}. Lower the learning_rate.")
        descend(self.network, self.optimiser, self.scaler)
        self.schedule.step()
        self.step += 1
        self.recent_losses.append(total)

    @torch.no_grad()
    def _validate(self) -> None:
        """The error is Σ|miss| / Σtrue over fixed crops of held-out groups, averaged over the sources."""
        self.network.eval()
        errors = {}
        for name, pool in self.validation.items():
            with self._autocast():
                predictions = [pool.predict([index]) for index in range(len(pool.samples))]
            counted, true = np.array([(cells.sum().item(), target.sum().item()) for cells, _, target in predictions]).T
            errors[f"error_{name}"] = float(np.abs(counted - true).sum() / max(true.sum(), 1))
        error = float(np.mean(list(errors.values())))
        self.folder.mkdir(parents=True, exist_ok=True)
        if all(error < row["error"] for row in self.history):
            save_model(self.network, self.info, self.folder / "best.safetensors")
        self.history.append({"step": self.step, "loss": float(np.mean(self.recent_losses)), "error": error} | errors)
        self.recent_losses = []
        history = pd.DataFrame(self.history)
        history.to_csv(self.folder / "history.csv", index=False, float_format="%.4f")
        save_learning_curves(history, self.folder / "curves.png")

    def _stateful(self) -> dict[str, Any]:
        return {"network": self.network, "optimiser": self.optimiser, "schedule": self.schedule, "scaler": self.scaler}

    def _save_checkpoint(self) -> None:
        state = {name: part.state_dict() for name, part in self._stateful().items()}
        state |= {"step": self.step, "history": self.history, "recent_losses": self.recent_losses}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / "checkpoint.partial"
        torch.save(state | {"format": CHECKPOINT_FORMAT, "recipe": self._fingerprint()}, partial)
        partial.replace(self.folder / "checkpoint.pt")

    def _fingerprint(self) -> str:
        """The recipe, spelt the same from any working folder."""
        data = [
            {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in source}
            for source in self.recipe.data
        ]
        # Checkpoints of recipes that lack this field must still match.
        unset = {"crops_per_scene"} if self.recipe.crops_per_scene == 1 else set()
        return repr((self.recipe.model_dump(exclude={"output", "data", "start_from", *unset}), data, self.info))

    def resume(self, discard_other_recipe: bool) -> None:
        path = self.folder / "checkpoint.pt"
        if not path.exists():
            return
        state = torch.load(path, map_location=self.device, weights_only=True)
        if (state["format"], state["recipe"]) != (CHECKPOINT_FORMAT, self._fingerprint()):
            if discard_other_recipe:
                return
            raise RecipeError(f"{path} is from another recipe. Restore that recipe to resume, or add --overwrite.")
        for name, part in self._stateful().items():
            if state[name]:
                part.load_state_dict(state[name])
        self.step, self.history, self.recent_losses = state["step"], state["history"], state["recent_losses"]

    def finish(self) -> Training:
        """Only a finished run has an output file."""
        (self.folder / "best.safetensors").replace(self.recipe.output)
        (self.folder / "checkpoint.pt").unlink()
        return Training(self.recipe.output, pd.DataFrame(self.history))


def _starting_point(recipe: Recipe) -> tuple[Network, TasselNetConfig | LWDNetConfig]:
    if recipe.start_from:
        model = find_model(recipe.start_from)
        network, config = model.load_network(), model.info.config
    else:
        config = NEW_NETWORKS[str(recipe.network)]
        network = build_network(config)
        initialise_from_backbone(network)
    if recipe.working_plant_px:
        smallest, typical, largest = recipe.working_plant_px
        network.config = config = config.model_copy(update={"plant_px": typical, "plant_px_range": (smallest, largest)})
    return network, config


def _model_info(config: TasselNetConfig | LWDNetConfig, recipe: Recipe, sources: list[SceneSource]) -> ModelInfo:
    """Training resamples plants to one size, so a model without exemplars must remember how large they were."""
    if isinstance(config, TasselNetConfig):
        return ModelInfo(config=config)
    plant_px, plant_m = typical_plant(sources)
    resampled = plant_px is not None and not 0.75 < plant_px / config.plant_px < 1.3
    return ModelInfo(
        config=config, plant_size_m=recipe.plant_size_m or plant_m, photograph_plant_px=plant_px if resampled else None
    )


def _check_crops(crops_px: list[int], network: Network) -> None:
    unit = network.config.patch_px if isinstance(network, TasselNetV4) else 2 * network.config.cell_px
    if any(crop % unit or crop < 8 * unit for crop in crops_px):
        raise RecipeError(f"crops_px is {crops_px}. Give multiples of {unit}, from {8 * unit} up.")
