"""Where plants stand, and painting them there with light and shadow."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy.spatial import KDTree

from geocount.training.scene import Plants
from geocount.training.simulate.forms import RADIUS, SPRITE_PX, Painter
from geocount.training.simulate.paint import Rng, direction, log_uniform, to_image

SPRITES_PER_SPECIES = 6


def rows(rng: Rng, side_px: int, plant_px: float, angle: float, closest: float) -> np.ndarray:
    """Rows, beds or an orchard grid, with gaps. At the closest spacing canopies overlap."""
    step = plant_px * log_uniform(rng, closest, rng.choice([1.15, 2.4]))
    row_step = max(step * rng.uniform(0.95, 1.2), plant_px * log_uniform(rng, 0.8, 4.5))
    along, across = np.meshgrid(np.arange(-side_px, side_px, step), np.arange(-side_px, side_px, row_step))
    if rng.random() < 0.7:
        along += rng.uniform(0, step, (len(along), 1))
    along += rng.normal(0, step * rng.uniform(0.02, 0.22), along.shape)
    across += rng.normal(0, plant_px * rng.uniform(0.01, 0.12), along.shape) + rng.uniform(0, row_step)
    sown = rng.random(along.shape) > 0.35 * rng.random() ** 2
    if rng.random() < 0.3:
        for axis in (0, 1):
            bed = rng.integers(3, 8)
            sown &= np.indices(sown.shape)[axis] % (bed + rng.integers(1, 3)) < bed
    return side_px / 2 + along[sown, None] * direction(angle) + across[sown, None] * direction(angle + np.pi / 2)


def scattered(rng: Rng, side_px: int, plant_px: float, closest: float) -> np.ndarray:
    count = int(log_uniform(rng, 0.04, 1.1) * (side_px / plant_px) ** 2) + 3
    xy = rng.uniform(0, side_px, (count, 2))
    if rng.random() < 0.4:
        xy = xy[rng.integers(count // 5 + 1, size=count)] + rng.normal(0, plant_px * rng.uniform(0.8, 2), xy.shape)
    return np.delete(xy, KDTree(xy).query_pairs(closest * plant_px, output_type="ndarray")[:, 1], axis=0)


@dataclass(frozen=True)
class Stand:
    """The plants of one species."""

    painter: Painter
    xy: np.ndarray
    diameters_px: np.ndarray
    height: float = 0.1
    """Over the diameter. It sets the length of the shadow and the shading across the plant."""
    leaf_angle: float | None = None
    """Set where plants line up, as maize leaves do."""


def plant(image: Image.Image, stands: list[Stand], rng: Rng) -> list[Plants]:
    """Paint the stands onto the image, and return each one's centres and box sizes."""
    sun, shade = direction(rng.uniform(0, 2 * np.pi)), rng.uniform(0.15, 0.8) * (rng.random() < 0.85)
    colour_spread, contact_shade = rng.uniform(0.03, 0.16), rng.uniform(0, 0.5)
    shadows = Image.new("L", image.size)
    placed, species = [], []
    for stand in stands:
        sprites = [stand.painter() for _ in range(min(SPRITES_PER_SPECIES, len(stand.xy)))]
        sizes_wh = []
        for xy, diameter in zip(stand.xy, stand.diameters_px, strict=True):
            angle = rng.uniform(0, 2 * np.pi) if stand.leaf_angle is None else rng.normal(stand.leaf_angle, 0.5)
            sprite, corner = _posed(sprites[rng.integers(len(sprites))], xy, diameter, angle, rng)
            sprite = _lit(sprite, sun * min(stand.height, 0.5) * shade, colour_spread, rng)
            alpha = sprite.getchannel("A")
            left, top, right, bottom = alpha.getbbox() or (0, 0, *sprite.size)
            sizes_wh.append(np.maximum([right - left - 1, bottom - top - 1], 0.35 * diameter))
            for reach in (0.5, 1):
                shadows.paste(255, tuple((corner - sun * reach * stand.height * diameter).astype(int)), alpha)
            placed.append((diameter * stand.height * rng.uniform(0.5, 1.5), sprite, alpha, corner))
        species.append(Plants(stand.xy, np.reshape(sizes_wh, (-1, 2))))

    shadows = shadows.filter(ImageFilter.BoxBlur(rng.uniform(0.5, 2.5)))
    image.paste((4, 6, 12), mask=shadows.point(lambda value: int(value * shade)))
    contact = Image.new("L", (1, 1), int(255 * contact_shade))
    for _, sprite, alpha, corner in sorted(placed, key=lambda item: item[0]):
        image.paste(
            (0, 0, 0), tuple((corner - 2 * sun).astype(int)), ImageChops.multiply(alpha, contact.resize(alpha.size))
        )
        image.paste(sprite, tuple(corner), alpha)
    return species


def _posed(
    sprite: Image.Image, xy: np.ndarray, diameter: float, angle: float, rng: Rng
) -> tuple[Image.Image, np.ndarray]:
    """The sprite turned and scaled about `xy`, and the corner at which to paste it."""
    side = int(diameter * 1.2) + 3
    corner = np.floor(xy - side / 2).astype(int)
    stretch = np.exp(rng.normal(0, 0.07) * np.array([1, -1])) * [1, rng.choice([-1, 1])]
    matrix = np.array([direction(angle), direction(angle + np.pi / 2)]) * (stretch * 2 * RADIUS / diameter)[:, None]
    coefficients = np.column_stack([matrix, SPRITE_PX / 2 - matrix @ (xy - corner)]).ravel().tolist()
    return sprite.transform((side, side), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR), corner


def _lit(sprite: Image.Image, slope_xy: np.ndarray, colour_spread: float, rng: Rng) -> Image.Image:
    pixels = np.array(sprite, np.float32)
    along = np.linspace(-2, 2, sprite.width, dtype=np.float32)
    light = 1 + along * float(slope_xy[0]) + along[:, None] * float(slope_xy[1])
    tint = np.exp(colour_spread * (rng.normal() + 0.35 * rng.normal(size=3))).astype(np.float32)
    pixels[..., :3] *= light[..., None] * tint
    return to_image(pixels)
