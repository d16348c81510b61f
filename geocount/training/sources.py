"""The scenes that a recipe draws from, split into training and validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from geocount.engine.workers import map_on_threads
from geocount.errors import RecipeError
from geocount.raster.ortho import as_imagery
from geocount.training.formats import read_dataset
from geocount.training.labels import LabelledImage
from geocount.training.recipe import DataSource, Recipe
from geocount.training.scene import Plants, Scene
from geocount.training.simulate import RealMaterials, random_scene, with_neighbours

SIMULATED = "simulated"
VALIDATION_SHARE = 0.1
CACHED_IMAGES = 2048


@dataclass(frozen=True)
class SceneSource:
    name: str
    weight: float
    draw: Callable[[np.random.Generator], Scene]
    pixel_size_m: float | None = None


def scene_sources(
    recipe: Recipe, needs_exemplars: bool, read_ahead: bool
) -> tuple[list[SceneSource], list[SceneSource]]:
    """The training sources and the validation sources. Images that are read ahead are shared by forked processes."""
    training: list[SceneSource] = []
    validation: list[SceneSource] = []
    materials = []
    for source in recipe.data:
        name = source.catalog or str(source.path and source.path.name)
        images = read_dataset(source, default_split="train")
        if source.validate_by == "image":
            images = [replace(image, group="") for image in images]
        load = _scene_loader(images, source, name)
        if read_ahead:
            list(map_on_threads(load, range(min(len(images), CACHED_IMAGES))))
        pixel_m = as_imagery(images[0].path).grid.pixel_size_m
        pixel_size_m = None if pixel_m is None else float(np.sqrt(pixel_m.prod()))
        held_out = set() if source.negative else _validation_groups(images, source, name, recipe.seed)
        for sources, is_validation in ((training, False), (validation, True)):
            indices = [
                index
                for index, image in enumerate(images)
                # An image without a plant has no exemplar to offer.
                if (_group(image) in held_out) == is_validation and (len(image.boxes_xyxy) or not needs_exemplars)
            ]
            if indices:
                neighbours = 0 if is_validation or not needs_exemplars else source.neighbours
                sources.append(
                    SceneSource(name, source.weight, partial(_draw, load, indices, neighbours, source), pixel_size_m)
                )
            elif not is_validation:
                raise RecipeError(f"{name} has no labelled image left to train on. Hold out fewer validation_groups.")
            if not is_validation and (source.backdrop or source.cutouts):
                materials.append((source, [load(index) for index in indices[:200]]))
    if recipe.simulated:
        real = RealMaterials.gather(materials)
        simulated = SceneSource(SIMULATED, recipe.simulated, lambda rng: random_scene(rng, real, needs_exemplars))
        training.append(simulated)
        validation.append(simulated)
    if not validation:
        raise RecipeError("Nothing is held out for validation. Give a [[data]] table some validation_groups.")
    return training, validation


def typical_plant(sources: list[SceneSource]) -> tuple[float | None, float | None]:
    """The median side of the labelled plants in pixels and, where images are georeferenced, in metres."""
    rng, pixels, metres = np.random.default_rng(0), [], []
    for source in sources:
        if source.name != SIMULATED:
            sides = [side for _ in range(40) for side in source.draw(rng).species[0].sides]
            pixels += sides
            metres += [side * source.pixel_size_m for side in sides] if source.pixel_size_m else []
    return float(np.median(pixels)) if pixels else None, float(np.median(metres)) if metres else None


def _group(image: LabelledImage) -> str:
    return image.group or image.name


def _draw(
    load: Callable[[int], Scene], indices: list[int], neighbours: float, source: DataSource, rng: np.random.Generator
) -> Scene:
    scene = load(indices[rng.integers(len(indices))])
    return with_neighbours(scene, rng, source.backdrop == "canopy") if rng.random() < neighbours else scene


def _validation_groups(images: list[LabelledImage], source: DataSource, name: str, seed: int) -> set[str]:
    groups = sorted({_group(image) for image in images if len(image.boxes_xyxy)})
    if source.validation_groups is not None:
        if unknown := set(source.validation_groups) - {_group(image) for image in images}:
            raise RecipeError(f"{name} has no group {sorted(unknown)}. Its groups begin with {groups[:8]}.")
        return set(source.validation_groups)
    if len(groups) < 2:
        raise RecipeError(
            f"{name} has one labelled group, and validation needs another. Label a second image or region."
        )
    return set(np.random.default_rng(seed).permutation(groups)[: max(1, round(VALIDATION_SHARE * len(groups)))])


def _scene_loader(images: list[LabelledImage], source: DataSource, name: str) -> Callable[[int], Scene]:
    def sizes_wh(image: LabelledImage) -> np.ndarray:
        boxed = image.sizes_wh.all(axis=1, keepdims=True)
        if boxed.all():
            return image.sizes_wh
        if len(image.exemplars_xyxy):
            return np.where(boxed, image.sizes_wh, (image.exemplars_xyxy[:, 2:] - image.exemplars_xyxy[:, :2]).mean(0))
        if source.plant_px is None:
            raise RecipeError(f"{name} has point labels. Give its [[data]] table plant_px, a plant's width in pixels.")
        return np.where(boxed, image.sizes_wh, source.plant_px)

    nothing = Plants(np.empty((0, 2)), np.empty((0, 2)))
    plants = [nothing if source.negative else Plants(image.xy, sizes_wh(image)) for image in images]

    sides = np.concatenate([species.sides for species in plants])
    # LWDNet counts a whole flight at one scale, so it must learn from images whose plants run large or small.
    typical_px = None if source.mixed_scales else float(np.median(sides)) if len(sides) else source.plant_px

    def load(index: int) -> Scene:
        kind = _group(images[index]) if source.kind == "group" else source.kind or name
        return Scene(images[index].read_pixels(), [plants[index]], kind, typical_px)

    kept = cache(load)
    return lambda index: (kept if index < CACHED_IMAGES else load)(index)
