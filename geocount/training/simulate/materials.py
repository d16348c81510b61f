"""Real soil, foliage and plants, cut from labelled images to build simulated fields from."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from geocount.training.recipe import DataSource
from geocount.training.scene import Scene
from geocount.training.simulate.forms import RADIUS, SPRITE_PX
from geocount.training.simulate.paint import Rng, noise, to_image


@dataclass(frozen=True)
class RealMaterials:
    """Each list has one entry per data set."""

    ground: list[list[Image.Image]] = field(default_factory=list)
    canopy: list[list[Image.Image]] = field(default_factory=list)
    plants: list[list[Image.Image]] = field(default_factory=list)

    @classmethod
    def gather(cls, sources: list[tuple[DataSource, list[Scene]]]) -> Self:
        materials, rng = cls(), np.random.default_rng(0)
        for source, scenes in sources:
            if source.backdrop and (cleared := [image for scene in scenes if (image := _without_plants(scene, rng))]):
                getattr(materials, source.backdrop).append(cleared)
            if source.cutouts and (
                cut := [plant for scene in scenes for plant in _cut_plants(scene, source.cutouts, rng)]
            ):
                materials.plants.append(cut)
        return materials


def _overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The share of `box` that each of `boxes` covers."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    return sides.clip(0).prod(axis=1) / (box[2:] - box[:2]).prod()


def _without_plants(scene: Scene, rng: Rng) -> Image.Image | None:
    """Cover each labelled plant with a bare patch of the same image, if there is one."""
    image, boxes = scene.image.convert("RGB"), scene.species[0].boxes_xyxy
    for box in (boxes + np.array([-6, -6, 6, 6])).round().astype(int):
        size = box[2:] - box[:2]
        corners = rng.uniform(0, np.maximum(np.array(image.size) - size, 0), (60, 2)).astype(int)
        patches = np.hstack([corners, corners + size])
        bare = next((patch for patch in patches if _overlaps(patch, boxes).sum() < 0.01), None)
        if bare is None:
            return None
        mask = Image.new("L", tuple(size))
        ImageDraw.Draw(mask).rectangle((3, 3, *(size - 4)), fill=255)
        image.paste(scene.image.crop(bare.tolist()), box[:2].tolist(), mask.filter(ImageFilter.GaussianBlur(2)))
    return image


def _cut_plants(scene: Scene, outline: str, rng: Rng) -> list[Image.Image]:
    sprites, plants = [], scene.species[0]
    boxes = plants.boxes_xyxy
    for box, size in zip(boxes, plants.sizes_wh, strict=True):
        whole = (box[:2] > 2).all() and (box[2:] < np.array(scene.image.size) - 2).all()
        if not whole or size.min() < 20 or _overlaps(box, boxes).sum() > 1.15:
            continue
        width, height = (size / size.max() * 2 * RADIUS).astype(int).tolist()
        rgb = np.asarray(scene.image.resize((width, height), Image.Resampling.BICUBIC, tuple(box)), np.float32)[..., :3]
        if outline == "green":
            alpha = ((2 * rgb[..., 1] - rgb[..., 0] - rgb[..., 2]) / (rgb.sum(axis=-1) + 30) - 0.14) * 12
        else:
            radius = np.hypot(np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None])
            alpha = (0.97 - radius + 0.05 * noise(rng, (width, height), 7)) * 10
        if alpha.clip(0, 1).mean() > 0.12:
            sprite = Image.new("RGBA", (SPRITE_PX, SPRITE_PX))
            sprite.paste(to_image(np.dstack([rgb, 255 * alpha])), ((SPRITE_PX - width) // 2, (SPRITE_PX - height) // 2))
            sprites.append(sprite)
    return sprites
