"""Random training crops of a scene, with their exemplars and target density."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.special import ndtr

from geocount.nets.base import NODATA_COLOUR, NetworkConfig
from geocount.nets.tasselnet import TasselNetConfig
from geocount.training.scene import Plants, Scene

SHOTS = 3
USUAL_OVERHANG = 0.1


@dataclass(frozen=True)
class Question:
    """One species to count in a crop."""

    density: np.ndarray
    exemplar_crops: np.ndarray
    exemplar_sizes_wh: np.ndarray


@dataclass(frozen=True)
class Sample:
    pixels: np.ndarray
    questions: list[Question]


def render_density(plants: Plants, valid: np.ndarray, cell_px: int, reach_px: int) -> np.ndarray:
    """Adaptive Gaussian kernels, each of which sums to 1 over the cells that have imagery.

    `valid` extends `reach_px` past the crop, so a plant on the crop's edge leaves the right share outside it.
    """
    side = len(valid) // cell_px
    valid_cells = valid.reshape(side, cell_px, side, cell_px).any(axis=(1, 3)).astype(np.float32)
    xy = plants.xy + reach_px
    near = ((xy >= 0) & (xy < len(valid))).all(axis=1)
    near[near] = valid[xy[near, 1].astype(int), xy[near, 0].astype(int)]
    sigmas = np.clip(plants.sides[near] / 8, 0.4 * cell_px, reach_px / 3)[:, None]
    edges = np.arange(side + 1) * cell_px
    along_x, along_y = (np.diff(ndtr((edges - xy[near, axis, None]) / sigmas)).astype(np.float32) for axis in (0, 1))
    totals = ((along_y @ valid_cells) * along_x).sum(axis=1, keepdims=True)
    border = reach_px // cell_px
    return ((along_y / totals).T @ along_x * valid_cells)[border:-border, border:-border]


def _cut(image: Image.Image, box_xyxy: np.ndarray, side: int) -> np.ndarray:
    """RGBA pixels of any box, transparent outside the image."""
    corner = np.floor(box_xyxy[:2]) - 2
    left, top, right, bottom = np.hstack([corner, np.ceil(box_xyxy[2:]) + 2]).astype(int).tolist()
    piece = image.crop((left, top, right, bottom)).convert("RGBA")
    if image.mode != "RGBA":
        alpha = Image.new("L", piece.size)
        alpha.paste(255, (-left, -top, image.width - left, image.height - top))
        piece.putalpha(alpha)
    box = tuple(box_xyxy - np.tile(corner, 2))
    return np.array(piece.resize((side, side), Image.Resampling.BICUBIC, box))


class Look:
    """One random camera: orientation, colour and sharpness, shared by a crop and its exemplars."""

    def __init__(self, rng: np.random.Generator, strength: float) -> None:
        self.flip_x, self.flip_y, self.transpose = rng.random(3) < 0.5 * bool(strength)
        saturation = np.exp(rng.normal(0, 0.25 * strength))
        mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.035 * strength, (3, 3))
        self.mixing = (mixing * np.exp(rng.normal(0, 0.2 * strength))).astype(np.float32)
        haze = rng.uniform(-0.05, 0.2) * strength * (rng.random() < 0.4)
        tones = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2 * strength))
        self.tone_curve = (255 * (haze + (1 - haze) * tones)).clip(0, 255).round().astype(np.uint8)

    def orient(self, array: np.ndarray) -> np.ndarray:
        array = array[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return np.ascontiguousarray(array.swapaxes(0, 1) if self.transpose else array)

    def develop(self, rgba: np.ndarray, gain: float = 1.0) -> np.ndarray:
        return self.orient(self.recolour(rgba, gain))

    def recolour(self, rgba: np.ndarray, gain: float = 1.0) -> np.ndarray:
        rgb = self.tone_curve[(rgba[..., :3] @ (self.mixing.T * np.float32(gain))).clip(0, 255).astype(np.uint8)]
        rgb[rgba[..., 3] < 128] = NODATA_COLOUR
        return rgb


def draw_sample(
    scene: Scene,
    config: NetworkConfig,
    crop_px: int,
    rng: np.random.Generator,
    *,
    augment: bool = True,
    intruder: Scene | None = None,
    overhang: float = USUAL_OVERHANG,
) -> Sample:
    """Cut one crop. Part of `intruder`, whose plants are not to be counted, is pasted in as the paper's mosaic."""
    reach_px = 3 * config.cell_px
    chosen = [_choose_exemplars(plants, scene.image.size, rng) for plants in scene.species]
    if isinstance(config, TasselNetConfig):
        reference_px = scene.species[0].sides[chosen[0]].mean() if len(chosen[0]) else config.plant_px
    else:
        reference_px = scene.typical_px or _median_side(scene, config.plant_px)
    scale_xy = np.full(2, config.plant_px / reference_px)
    if augment:
        spread = np.log(np.array(config.plant_px_range) / config.plant_px)
        stretch = rng.normal(0, 0.05)
        scale_xy *= np.exp(rng.triangular(spread[0], 0, spread[1]) + np.array([stretch, -stretch]))

    extent = crop_px / scale_xy
    slack = np.array(scene.image.size) - extent
    # Tiles on a raster's border are largely empty. Unless crops are too, emptiness becomes a cue for small plants.
    if overhang > USUAL_OVERHANG and rng.random() < 0.55:
        overhang = USUAL_OVERHANG
    corner = rng.uniform(np.minimum(slack, 0) - overhang * extent, np.maximum(slack, 0) + overhang * extent)
    reach = reach_px / scale_xy
    rgba = _cut(scene.image, np.hstack([corner - reach, corner + extent + reach]), crop_px + 2 * reach_px)
    if augment and rng.random() < 0.1:
        rgba[_random_half_plane(len(rgba), rng), 3] = 0
    countable = rgba[..., 3] >= 128
    if intruder is not None:
        countable &= ~_paste_intruder(rgba, intruder, config.plant_px, rng)

    look = Look(rng, strength=float(augment))
    coarseness = rng.uniform(1.2, 2.6) if augment and reference_px > 22 and rng.random() < 0.25 else 1.0
    questions = []
    for plants, indices in zip(scene.species, chosen, strict=True):
        placed = Plants(
            (plants.xy.clip(0.5, np.array(scene.image.size) - 0.5) - corner) * scale_xy, plants.sizes_wh * scale_xy
        )
        density = look.orient(render_density(placed, countable, config.cell_px, reach_px))
        crops, sizes_wh = [], np.empty((0, 2))
        if isinstance(config, TasselNetConfig):
            if not len(indices):
                continue
            # Users draw boxes loosely, and resampling then makes whatever they drew the model's plant size.
            sizes_wh = plants.sizes_wh[indices] * np.exp(rng.normal(0, 0.07 * augment, (SHOTS, 2)))
            if augment and rng.random() < 0.75:
                sizes_wh *= config.plant_px / (reference_px * scale_xy.mean())
            centres = plants.xy[indices] + rng.normal(0, 0.04 * augment, (SHOTS, 2)) * sizes_wh
            for centre, half in zip(centres, sizes_wh * config.exemplar_context / 2, strict=True):
                crop = _coarsen(
                    _cut(scene.image, np.hstack([centre - half, centre + half]), config.exemplar_px), coarseness
                )
                crops.append(look.develop(crop, gain=np.exp(rng.normal(0, 0.08 * augment))))
            sizes_wh = (sizes_wh * scale_xy)[:, :: -1 if look.transpose else 1]
        questions.append(Question(density, np.array(crops), sizes_wh.astype(np.float32)))
    return Sample(look.develop(_coarsen(rgba, coarseness)[reach_px:-reach_px, reach_px:-reach_px]), questions)


def _median_side(scene: Scene, default: float) -> float:
    plants = scene.species[0]
    return float(np.median(plants.sides)) if len(plants) else scene.typical_px or default


def _choose_exemplars(plants: Plants, size_wh: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Whole plants where there are any. Fewer shots are drawn as repeats."""
    if not len(plants):
        return np.empty(0, int)
    boxes = plants.boxes_xyxy
    whole = np.flatnonzero((boxes[:, :2] > 1).all(axis=1) & (boxes[:, 2:] < np.array(size_wh) - 1).all(axis=1))
    candidates = whole if len(whole) else np.arange(len(plants))
    return np.resize(rng.permutation(candidates)[: rng.choice([1, SHOTS], p=[0.15, 0.85])], SHOTS)


def _coarsen(rgba: np.ndarray, factor: float) -> np.ndarray:
    """As if flown higher and resampled back."""
    if factor == 1:
        return rgba
    image = Image.fromarray(rgba)
    small = image.resize((round(image.width / factor),) * 2, Image.Resampling.BICUBIC)
    return np.dstack([np.asarray(small.resize(image.size, Image.Resampling.BICUBIC))[..., :3], rgba[..., 3]])


def _random_half_plane(side: int, rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    along = np.linspace(-1, 1, side)
    return np.cos(angle) * along + np.sin(angle) * along[:, None] > rng.uniform(-0.2, 0.9)


def _paste_intruder(rgba: np.ndarray, intruder: Scene, plant_px: float, rng: np.random.Generator) -> np.ndarray:
    """Cover part of the crop, and return which part."""
    extent = len(rgba) * _median_side(intruder, plant_px) / plant_px
    corner = rng.uniform(0, np.maximum(np.array(intruder.image.size) - extent, 0))
    other = _cut(intruder.image, np.hstack([corner, corner + extent]), len(rgba))
    covered = _random_half_plane(len(rgba), rng) & (other[..., 3] >= 128)
    rgba[covered] = other[covered]
    return covered
