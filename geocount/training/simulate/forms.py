"""Plant forms. Each function invents a species and returns a function that draws one plant of it from above."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from geocount.training.simulate.paint import Rng, colour, direction, foliage_colour, ink, log_uniform, noise, to_image

SPRITE_PX = 72
RADIUS = 0.46 * SPRITE_PX
MIDDLE = np.full(2, SPRITE_PX / 2)
GOLDEN_ANGLE = 2.39996
_ALONG = np.linspace(0, 1, 11)
_X, _Y = np.meshgrid(*[(np.arange(SPRITE_PX, dtype=np.float32) + 0.5 - SPRITE_PX / 2) / RADIUS] * 2)

Painter = Callable[[], Image.Image]


@dataclass(frozen=True)
class Leaf:
    width: float
    """Over its length."""
    widest_at: float = 0.5
    bluntness: float = 1.0
    petiole: float = 0.0
    bend: float = 0.2
    ruffle: float = 0.0
    midrib_gain: float = 1.0

    def draw(
        self, pen: ImageDraw.ImageDraw, base: np.ndarray, angle: float, length: float, rgb: np.ndarray, rng: Rng
    ) -> None:
        headings = angle + rng.normal(0, self.bend) * _ALONG
        forward = np.column_stack([np.cos(headings), np.sin(headings)])
        spine = base + (np.cumsum(forward, axis=0) - forward[0]) * length / (len(_ALONG) - 1)
        blade = ((_ALONG - self.petiole) / (1 - self.petiole)).clip(0, 1) ** (np.log(0.5) / np.log(self.widest_at))
        half_width = np.abs(np.sin(np.pi * blade)) ** (1 / self.bluntness) * self.width * length / 2
        across = forward[:, ::-1] * [-1, 1]
        for side, gain in zip((1, -1), np.exp(rng.normal(0, 0.09, 2)), strict=True):
            edge = spine + side * across * (half_width * (1 + rng.normal(0, self.ruffle, len(spine))))[:, None]
            pen.polygon(np.vstack([edge, spine[::-1]]).ravel().tolist(), fill=ink(rgb, gain))
        pen.line(spine[:-2].ravel().tolist(), fill=ink(rgb, self.midrib_gain))


def _canvas() -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGBA", (SPRITE_PX, SPRITE_PX))
    return image, ImageDraw.Draw(image)


def _mottled(image: Image.Image, rng: Rng, amount: float) -> Image.Image:
    pixels = np.array(image, np.float32)
    pixels[..., :3] *= (1 + amount * (noise(rng, image.size, 3) + noise(rng, image.size, 9)))[..., None]
    return to_image(pixels)


def _leafy(
    rng: Rng, rgb: np.ndarray, leaf: Leaf, leaves: float, turn: float, shortest: float, wander: float
) -> Painter:
    """Leaves spring from one stem, each `turn` past the last, the youngest on top."""
    heart = np.exp(rng.normal(0.12, 0.18)) * np.array([rng.uniform(1, 1.2), 1, rng.uniform(0.8, 1)])
    contrast, mottling, uneven = rng.uniform(0.05, 0.22), rng.uniform(0.02, 0.1), rng.uniform(0.05, 0.35)

    def paint() -> Image.Image:
        image, pen = _canvas()
        count = max(2, round(leaves * rng.uniform(0.75, 1.25)))
        for index, youth in enumerate(np.linspace(0, 1, count)):
            length = RADIUS * (1 - (1 - shortest) * youth**1.5) * rng.uniform(1 - uneven, 1.03)
            tint = rgb * heart**youth * np.exp(rng.normal(0, contrast))
            leaf.draw(pen, MIDDLE, index * turn + rng.normal(0, wander), length, tint, rng)
        return _mottled(image, rng, mottling)

    return paint


def rosette(rng: Rng, rgb: np.ndarray | None = None) -> Painter:
    leaf = Leaf(
        rng.uniform(0.3, 0.95), rng.uniform(0.5, 0.72), rng.uniform(1, 2.5), rng.uniform(0, 0.25), 0.3,
        rng.uniform(0, 0.2), rng.uniform(0.9, 1.35),
    )  # fmt: skip
    rgb = foliage_colour(rng) if rgb is None else rgb
    return _leafy(rng, rgb, leaf, log_uniform(rng, 6, 26), GOLDEN_ANGLE, rng.uniform(0.25, 0.5), 0.2)


def seedling(rng: Rng) -> Painter:
    leaf = Leaf(rng.uniform(0.3, 0.85), rng.uniform(0.4, 0.65), rng.uniform(1, 2), rng.uniform(0, 0.3), 0.3, 0.05)
    turn = rng.choice([GOLDEN_ANGLE, 0.85 * np.pi])
    return _leafy(rng, foliage_colour(rng), leaf, rng.uniform(2.5, 6), turn, rng.uniform(0.45, 0.9), 0.25)


def cereal(rng: Rng) -> Painter:
    """Young maize, sorghum and the like: a few straps on opposite sides."""
    leaf = Leaf(
        rng.uniform(0.13, 0.4), rng.uniform(0.35, 0.6), 1.6, 0, rng.uniform(0.2, 0.9), 0.08, rng.uniform(1, 1.3)
    )
    return _leafy(
        rng, foliage_colour(rng), leaf, rng.uniform(2.5, 7), np.pi, rng.uniform(0.3, 0.7), rng.uniform(0.2, 0.7)
    )


def tuft(rng: Rng) -> Painter:
    """Rice hills, onions, agaves and palms."""
    leaf = Leaf(rng.uniform(0.05, 0.22), rng.uniform(0.3, 0.6), 1.4, 0, rng.uniform(0.05, 0.7), rng.uniform(0, 0.3))
    return _leafy(rng, foliage_colour(rng), leaf, log_uniform(rng, 7, 30), GOLDEN_ANGLE, rng.uniform(0.45, 0.8), 0.3)


def tassel(rng: Rng) -> Painter:
    leaf = Leaf(rng.uniform(0.04, 0.1), 0.5, 3, 0, rng.uniform(0.2, 0.7), 0.3)
    rgb = colour(rng, (25, 70), (0.15, 0.55), (0.6, 0.95))
    return _leafy(rng, rgb, leaf, rng.uniform(4, 11), rng.uniform(0.3, 2.4), 0.6, 0.6)


def _bright_colour(rng: Rng) -> np.ndarray:
    return colour(rng, (-90, 70), (0, 0.9), (0.6, 1))


def flower(rng: Rng) -> Painter:
    petal = Leaf(rng.uniform(0.25, 0.9), 0.65, 2, 0, 0.1)
    petals = _leafy(rng, _bright_colour(rng), petal, rng.uniform(6, 20), GOLDEN_ANGLE, 0.85, 0.1)
    disc, disc_radius = colour(rng, (20, 70), (0.5, 0.9), (0.2, 0.9)), rng.uniform(0.05, 0.6) * RADIUS

    def paint() -> Image.Image:
        image = petals()
        ImageDraw.Draw(image).circle(MIDDLE.tolist(), disc_radius, fill=ink(disc))
        return _mottled(image, rng, 0.04)

    return paint


def _solid(
    rng: Rng, rgb: np.ndarray, aspect: float, lumps: float, grain_px: float, grain: float, dome: float
) -> Painter:
    """A rounded body with a ragged outline, darker towards its rim."""
    size = (SPRITE_PX, SPRITE_PX)
    lump_px, second_tone = rng.uniform(9, 22), np.exp(rng.normal(0, 0.07, 3)).astype(np.float32)

    def paint() -> Image.Image:
        lobes, fine = noise(rng, size, lump_px), noise(rng, size, grain_px)
        squeeze = max(1.0, aspect * np.exp(rng.normal(0, 0.1 if aspect < 1.3 else 0.25)))
        radius = np.hypot(_X, _Y * squeeze)
        height = 1 - lumps - radius + lumps * lobes + 0.3 * grain * fine
        light = (1 - dome * radius.clip(0, 1.2) ** 2) * np.exp(grain * fine + 1.2 * lumps * lobes)
        pixels = rgb * light[..., None] * second_tone ** noise(rng, size, 14)[..., None]
        return to_image(np.dstack([pixels, 255 * (height * 14 + 0.5) * (radius < 1.08)]))

    return paint


def crown(rng: Rng) -> Painter:
    rgb = foliage_colour(rng) * rng.uniform(0.55, 1)
    return _solid(
        rng, rgb, 1.05, rng.uniform(0.03, 0.16), rng.uniform(2, 6), rng.uniform(0.08, 0.35), rng.uniform(0, 0.5)
    )


def bush(rng: Rng) -> Painter:
    """Potato, soybean, cotton and the like: a mound of small leaves."""
    rgb, leaf_length = foliage_colour(rng), rng.uniform(0.3, 0.55)
    leaf = Leaf(rng.uniform(0.4, 0.9), 0.45, 1.6)
    leaves = int(rng.uniform(2.2, 4.5) / leaf_length**2)

    def paint() -> Image.Image:
        image, pen = _canvas()
        for height in np.linspace(0, 1, leaves):
            angle = rng.uniform(0, 2 * np.pi)
            base = MIDDLE + direction(angle) * RADIUS * (1 - leaf_length) * np.sqrt(1 - height) * rng.uniform(0.7, 1.05)
            tint = rgb * (0.7 + 0.45 * height) * np.exp(rng.normal(0, 0.12))
            leaf.draw(pen, base, angle + rng.normal(0, 0.8), leaf_length * RADIUS, tint, rng)
        return _mottled(image, rng, 0.05)

    return paint


def head(rng: Rng) -> Painter:
    """Ears and panicles, from round to long."""
    rgb = colour(rng, (-5, 85), (0.08, 0.7), (0.45, 1))
    aspect = log_uniform(rng, 1, 3) if rng.random() < 0.6 else 1.15
    return _solid(
        rng, rgb, aspect, rng.uniform(0.03, 0.14), rng.uniform(2, 5), rng.uniform(0.06, 0.28), rng.uniform(0, 0.35)
    )


def fruit(rng: Rng) -> Painter:
    return _solid(rng, _bright_colour(rng), rng.uniform(1, 1.4), 0.015, 8, 0.03, rng.uniform(0.15, 0.5))


def cutouts(rng: Rng, real: list[Image.Image]) -> Painter:
    """Real plants, recoloured as one species."""
    tint = np.exp(rng.normal(0, 0.14, 3) + rng.normal(-0.1, 0.2))
    # Neighbours in the list come from one photograph, so they look alike.
    first = rng.integers(len(real))

    def paint() -> Image.Image:
        return to_image(
            np.asarray(real[(first + rng.integers(10)) % len(real)]) * np.append(tint, 1).astype(np.float32)
        )

    return paint
