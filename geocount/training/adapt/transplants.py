"""Clicked plants cut out and pasted elsewhere. A few hundred clicks hold too few twins and runts to learn them from."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree

# Lengths are in plant widths.
CORE_RADIUS = 0.15
CUT_RADIUS = 0.75
TWIN_DISTANCE = (0.25, 0.7)
TWIN_SIZE = (0.65, 1.05)
RUNT_SIZE = (0.35, 0.75)
TWIN_SHARE = 0.1
RUNT_SHARE = 0.1
COLOUR_LEVELS = 64
LEAST_CORE_COVER = 0.25
MOST_CUTTINGS = 400


@dataclass(frozen=True)
class Nursery:
    plant_px: float
    cuttings: dict[int, list[Image.Image]]
    """By fold, since a held-out plant must not be taught. Each is centred on its click."""

    @classmethod
    def gather(cls, picture: Image.Image, clicks_xy: np.ndarray, folds: np.ndarray, plant_px: float) -> "Nursery":
        """Plants are told from their ground by colour. Where that fails, there are no cuttings."""
        reach = round(1.5 * plant_px)
        offsets = np.moveaxis(np.indices((2 * reach, 2 * reach))[::-1], 0, -1) + 0.5 - reach
        radii, tree = np.linalg.norm(offsets, axis=-1) / plant_px, cKDTree(clicks_xy)
        chosen = np.flatnonzero(folds >= 0)[:MOST_CUTTINGS]
        if not len(chosen):
            return cls(plant_px, {})
        centres = clicks_xy[chosen].round().astype(int)
        patches = np.array([picture.crop((x - reach, y - reach, x + reach, y + reach)) for x, y in centres.tolist()])
        distances, nearest = tree.query(centres[:, None, None] + offsets)
        imaged = patches[..., 3] > 0
        colours = np.ravel_multi_index(
            tuple(np.moveaxis(patches[..., :3] // (256 // COLOUR_LEVELS), -1, 0)), (COLOUR_LEVELS,) * 3
        )
        on_plants = _frequencies(colours[imaged & (radii < CORE_RADIUS)])
        on_ground = _frequencies(colours[imaged & (distances > CUT_RADIUS * plant_px)])
        opacity = ((on_plants / (on_plants + on_ground + 1e-12) - 0.65) / 0.25).clip(0, 1)[colours]
        opacity *= ((CUT_RADIUS - radii) / 0.2).clip(0, 1) * imaged * (nearest == chosen[:, None, None])
        patches[..., 3] = 255 * opacity

        cuttings: dict[int, list[Image.Image]] = {}
        clear = opacity[:, radii < CORE_RADIUS].mean(axis=1) > LEAST_CORE_COVER
        # A cutting of a plant that touches another would carry some of it.
        alone = tree.query(centres, k=[2])[0][:, 0] > CUT_RADIUS * plant_px
        for patch, fold in zip(patches[clear & alone], folds[chosen][clear & alone].tolist(), strict=True):
            cuttings.setdefault(fold, []).append(Image.fromarray(patch))
        return cls(plant_px, cuttings)

    def sites(self, plants_xy: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Where to paste, and how large: twins against a plant, and runts in the spaces near one."""
        lots = rng.random(len(plants_xy))
        parents, is_twin = plants_xy[lots < TWIN_SHARE + RUNT_SHARE], lots[lots < TWIN_SHARE + RUNT_SHARE] < TWIN_SHARE
        count = len(parents)
        distances = np.where(is_twin, rng.uniform(*TWIN_DISTANCE, count), rng.uniform(0.7, 1.5, count)) * self.plant_px
        angles = rng.uniform(0, 2 * np.pi, count)
        sizes = np.where(is_twin, rng.uniform(*TWIN_SIZE, count), rng.uniform(*RUNT_SIZE, count))
        return parents + distances[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), sizes

    def paste(self, image: Image.Image, xy: np.ndarray, size: float, fold: int, rng: np.random.Generator) -> bool:
        if fold not in self.cuttings:
            return False
        cutting = self.cuttings[fold][rng.integers(len(self.cuttings[fold]))]
        side = round(cutting.width * size)
        cutting = cutting.transpose(Image.Transpose(int(rng.integers(7)))).resize(
            (side, side), Image.Resampling.BICUBIC
        )
        left, top = np.rint(xy - side / 2).astype(int).tolist()
        image.paste(cutting.convert("RGB"), (left, top), cutting)
        return True


def _frequencies(colours: np.ndarray) -> np.ndarray:
    counts = np.bincount(colours, minlength=COLOUR_LEVELS**3).reshape((COLOUR_LEVELS,) * 3)
    return gaussian_filter(counts / max(1, len(colours)), 1).ravel()
