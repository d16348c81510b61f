"""What lies under and around the plants: soil, residue, grass, foliage and farm clutter."""

import numpy as np
from PIL import Image, ImageDraw

from geocount.training.simulate.forms import Leaf
from geocount.training.simulate.paint import Rng, colour, direction, foliage_colour, ink, log_uniform, noise, to_image

Size = tuple[int, int]


def soil_colour(rng: Rng) -> np.ndarray:
    if rng.random() < 0.2:
        return colour(rng, (0, 360), (0, 0.12), (0.18, 0.75))
    if rng.random() < 0.2:
        return colour(rng, (5, 24), (0.4, 0.65), (0.4, 0.85))
    return colour(rng, (18, 46), (0.12, 0.45), (0.22, 0.88))


def soil(rng: Rng, size_wh: Size, row_angle: float, rgb: np.ndarray | None = None) -> Image.Image:
    """Damp patches, clods lit from one side, and the streaks that tillage leaves along the rows."""
    rgb = soil_colour(rng) if rgb is None else rgb
    clods = noise(rng, size_wh, log_uniform(rng, 2, 10))
    patches = noise(rng, size_wh, log_uniform(rng, 25, 150))
    light = rng.uniform(0.02, 0.12) * patches + log_uniform(rng, 0.02, 0.16) * (clods - np.roll(clods, 2, axis=1))
    light += rng.uniform(0.01, 0.06) * noise(rng, size_wh, 1.5)
    across_x, across_y = direction(row_angle + np.pi / 2).astype(np.float32)
    across = (
        np.arange(size_wh[0], dtype=np.float32) * across_x + np.arange(size_wh[1], dtype=np.float32)[:, None] * across_y
    )
    across = (across - across.min()).astype(int)
    light += rng.uniform(0, 0.12) * noise(rng, (int(across.max()) + 1, 1), log_uniform(rng, 6, 40))[0][across]
    return to_image(rgb * np.exp(light)[..., None])


def add_grass(image: Image.Image, rng: Rng) -> None:
    """Sward or a mat of weeds, in patches or all over."""
    size = image.size
    fine, clumps = noise(rng, size, rng.uniform(1.5, 4)), noise(rng, size, rng.uniform(6, 20))
    rgb = colour(rng, (48, 115), (0.25, 0.75), (0.3, 0.7))
    cover = noise(rng, size, log_uniform(rng, 40, 160)) + 0.4 * clumps + 0.5 * fine + rng.uniform(-1.2, 2)
    light = np.exp(rng.uniform(0.04, 0.2) * fine + rng.uniform(0.02, 0.14) * clumps)
    image.paste(to_image(rgb * light[..., None]), mask=to_image(cover * 255))


def add_residue(image: Image.Image, rng: Rng, plant_px: float) -> None:
    """Straw and stover, with their shadows."""
    pen = ImageDraw.Draw(image)
    length, width = plant_px * log_uniform(rng, 0.3, 1.6), plant_px * log_uniform(rng, 0.03, 0.16)
    count = int(min(900, log_uniform(rng, 0.02, 0.9) * image.width * image.height / (length * width)))
    rgb = colour(rng, (28, 50), (0.1, 0.4), (0.55, 0.95))
    starts = rng.uniform(-length, np.array(image.size) + length, (count, 2))
    ends = starts + direction(rng.uniform(0, 2 * np.pi, count)).T * length * rng.lognormal(0, 0.5, (count, 1))
    widths, gains = np.ceil(width * rng.lognormal(0, 0.5, count)).astype(int), rng.lognormal(-0.1, 0.22, count)
    shadow = ink(rgb, rng.uniform(0.2, 0.6))
    for line, line_width, gain in zip(np.hstack([starts, ends]).tolist(), widths.tolist(), gains.tolist(), strict=True):
        pen.line([value + 2 for value in line], fill=shadow, width=line_width)
        pen.line(line, fill=ink(rgb, gain), width=line_width)


def add_clutter(image: Image.Image, rng: Rng, plant_px: float, row_angle: float) -> None:
    """Stones, stakes, labels, sheds, drip lines and tracks."""
    pen, size = ImageDraw.Draw(image), np.array(image.size)
    stone = colour(rng, (20, 50), (0, 0.25), (0.4, 0.9))
    for _ in range(int(log_uniform(rng, 1, 50))):
        centre, radius = rng.uniform(0, size), plant_px * log_uniform(rng, 0.04, 0.25)
        outline = centre + direction(np.arange(7) * 2 * np.pi / 7).T * radius * rng.uniform(0.6, 1.3, (7, 1))
        pen.polygon((outline + 0.3 * radius).ravel().tolist(), fill=ink(stone, 0.35))
        pen.polygon(outline.ravel().tolist(), fill=ink(stone, rng.uniform(0.8, 1.15)))
    for _ in range(rng.integers(5)):
        endless = rng.random() < 0.4
        reach = direction(row_angle if endless else rng.uniform(0, np.pi)) * (
            size.sum() if endless else plant_px * rng.uniform(0.2, 1)
        )
        centre = rng.uniform(0, size)
        rgb = colour(rng, (170, 400), (0, 0.6 * rng.random()), (0.05, 1))
        pen.line([*(centre - reach), *(centre + reach)], fill=ink(rgb), width=int(plant_px * log_uniform(rng, 0.06, 1)))


def add_thicket(image: Image.Image, rng: Rng, plant_px: float) -> None:
    """A patch of tall weeds, whose sprigs are about the size of the plants being counted."""
    pen, rgb = ImageDraw.Draw(image), foliage_colour(rng)
    leaf, length = Leaf(rng.uniform(0.25, 0.7)), plant_px * rng.uniform(0.2, 0.5)
    sprigs = rng.normal(rng.uniform(0, image.size), plant_px * rng.uniform(0.7, 3, 2), (rng.integers(10, 36), 2))
    for centre in sprigs:
        pen.circle(centre.tolist(), 1.1 * length, fill=ink(rgb, 0.2))
    for centre in sprigs:
        gain = rng.lognormal(0, 0.25)
        for angle in rng.uniform(0, 2 * np.pi, 5):
            leaf.draw(pen, centre + rng.normal(0, 0.3 * length, 2), angle, length, rgb * gain, rng)


def add_leaves(
    image: Image.Image, rng: Rng, rgb: np.ndarray, leaf: Leaf, length: float, count: int, darkest: float
) -> None:
    pen = ImageDraw.Draw(image)
    for height in np.linspace(darkest, 1, count):
        tint = rgb * height * np.exp(rng.normal(0, 0.16) + rng.normal(0, 0.04, 3))
        base = rng.uniform(-0.3 * length, np.array(image.size) + 0.3 * length)
        leaf.draw(pen, base, rng.uniform(0, 2 * np.pi), length * rng.uniform(0.6, 1.3), tint, rng)


def canopy(rng: Rng, size_wh: Size, plant_px: float) -> tuple[Image.Image, tuple[np.ndarray, Leaf, float]]:
    """The foliage that heads and fruit stand over, and what its leaves look like."""
    strap = rng.random() < 0.7
    leaf = Leaf(rng.uniform(0.06, 0.2) if strap else rng.uniform(0.4, 0.8), 0.4, 1.6, 0, 0.6, 0.08, rng.uniform(1, 1.7))
    rgb, length = foliage_colour(rng), plant_px * (rng.uniform(2.5, 6) if strap else rng.uniform(1.2, 2.5))
    image = soil(rng, size_wh, 0, soil_colour(rng) * rng.uniform(0.25, 1))
    count = int(min(220, rng.uniform(0.6, 3) * size_wh[0] * size_wh[1] / (0.7 * leaf.width * length**2)))
    add_leaves(image, rng, rgb, leaf, length, count, darkest=rng.uniform(0.25, 0.7))
    light = 1 + 0.12 * noise(rng, size_wh, 12) + 0.05 * noise(rng, size_wh, 3)
    return to_image(np.asarray(image) * light[..., None]), (rgb, leaf, length)


def real_backdrop(rng: Rng, size_wh: Size, data_sets: list[list[Image.Image]]) -> Image.Image:
    images = data_sets[rng.integers(len(data_sets))]
    image = images[rng.integers(len(images))]
    pixels = np.asarray(image.resize([round(side * rng.uniform(0.8, 1.7)) for side in image.size]))
    padding = [(0, max(0, wanted - side)) for wanted, side in zip(size_wh[::-1], pixels.shape, strict=False)]
    pixels = np.pad(pixels, [*padding, (0, 0)], mode="reflect")[: size_wh[1], : size_wh[0]]
    return to_image(pixels * np.exp(rng.normal(0, 0.06, 3) + rng.normal(-0.1, 0.2)).astype(np.float32))
