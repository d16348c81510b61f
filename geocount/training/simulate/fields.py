"""Random fields to train on."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, ImageFilter
from scipy.spatial import KDTree

from geocount.training.scene import Scene
from geocount.training.simulate import forms, ground
from geocount.training.simulate.materials import RealMaterials
from geocount.training.simulate.paint import Range, Rng, direction, log_uniform, noise, to_image
from geocount.training.simulate.planting import Stand, plant, rows, scattered

PLANT_PX = 36
SIDE_PX = 420


@dataclass(frozen=True)
class Form:
    invent: Callable[[Rng], forms.Painter]
    share: float
    closest: float
    """The least distance between neighbours, over the plant's diameter."""
    height: Range
    family: str
    """Two species in one field come from different families, so that a person could tell them apart."""
    over_canopy: bool = False


FORMS = (
    Form(forms.rosette, 14, 0.62, (0.03, 0.25), "broad"),
    Form(forms.seedling, 10, 0.55, (0.03, 0.25), "broad"),
    Form(forms.cereal, 16, 0.42, (0.03, 0.45), "narrow"),
    Form(forms.tuft, 7, 0.6, (0.05, 0.5), "narrow"),
    Form(forms.bush, 5, 0.7, (0.05, 0.35), "broad"),
    Form(forms.crown, 16, 0.62, (0.1, 0.6), "crown"),
    Form(forms.head, 16, 0.6, (0.05, 0.3), "round", over_canopy=True),
    Form(forms.tassel, 3, 0.6, (0.02, 0.15), "tassel", over_canopy=True),
    Form(forms.flower, 2, 0.7, (0.05, 0.2), "round", over_canopy=True),
    Form(forms.fruit, 2, 0.7, (0.05, 0.4), "round", over_canopy=True),
)


def _choose_form(rng: Rng, real: RealMaterials, unlike: Form | None = None) -> Form:
    candidates = [form for form in FORMS if unlike is None or form.family != unlike.family]
    if unlike is None:
        candidates += [Form(partial(forms.cutouts, real=cut), 6, 0.65, (0.05, 0.45), "real") for cut in real.plants]
    elif unlike.family == "real":
        candidates = [form for form in candidates if form.family in ("narrow", "round")]
    shares = np.array([form.share for form in candidates], float)
    return candidates[rng.choice(len(candidates), p=shares / shares.sum())]


def _stand(rng: Rng, form: Form, xy: np.ndarray, plant_px: float, leaf_angle: float | None = None) -> Stand:
    """Growth varies from plant to plant and across the field."""
    vigour = np.sin(xy @ direction(rng.uniform(0, 6.3)) / SIDE_PX * rng.uniform(3, 9) + rng.uniform(0, 6.3))
    growth = rng.normal(0, rng.uniform(0.05, 0.27), len(xy)) + rng.uniform(0, 0.28) * vigour
    return Stand(
        form.invent(rng), xy, plant_px * np.exp(growth.clip(-0.8, 0.55)), rng.uniform(*form.height), leaf_angle
    )


def _layout(rng: Rng, form: Form, row_angle: float) -> np.ndarray:
    while True:
        if rng.random() < (0.15 if form.over_canopy else 0.8):
            xy = rows(rng, SIDE_PX, PLANT_PX, row_angle, form.closest)
        else:
            xy = scattered(rng, SIDE_PX, PLANT_PX, form.closest)
        sown = ((xy > 0) & (xy < SIDE_PX)).all(axis=1)
        if rng.random() < 0.2:
            # The field ends here, so some crops hold no plant at all.
            sown &= (xy - SIDE_PX / 2) @ direction(row_angle + rng.integers(4) * np.pi / 2) > rng.uniform(
                -0.1, 0.4
            ) * SIDE_PX
        if sown.sum() >= 4:
            return xy[sown]


def _floor(rng: Rng, form: Form, real: RealMaterials, row_angle: float) -> Image.Image:
    size = (SIDE_PX, SIDE_PX)
    if real.ground and rng.random() < 0.35:
        image = ground.real_backdrop(rng, size, real.ground)
    else:
        image = ground.soil(rng, size, row_angle)
    if rng.random() < (0.55 if form.family == "crown" else 0.12):
        ground.add_grass(image, rng)
    if rng.random() < (0.1 if form.family == "crown" else 0.45):
        ground.add_residue(image, rng, PLANT_PX)
    if rng.random() < 0.4:
        ground.add_clutter(image, rng, PLANT_PX, row_angle)
    return image


def _open_alley(image: Image.Image, rng: Rng, floor: Image.Image, row_angle: float) -> None:
    """Ground shows between the rows of a canopy, in the sun or in their shade."""
    along = np.linspace(-1, 1, SIDE_PX, dtype=np.float32)
    across = np.cos(row_angle) * along[:, None] - np.sin(row_angle) * along - rng.uniform(-0.7, 0.7)
    ragged = across + 0.07 * noise(rng, image.size, 14)
    half_width = rng.uniform(0.12, 0.4)
    image.paste(floor, mask=to_image((half_width - np.abs(ragged)) * 9000))
    shade = (half_width * rng.uniform(0.3, 1) - np.abs(ragged - half_width / 2)) * 9000
    image.paste((8, 10, 18), mask=to_image(shade.clip(0, rng.uniform(0, 235))))


def _clear_of(xy: np.ndarray, taken_xy: np.ndarray, distance: float) -> np.ndarray:
    return xy[KDTree(taken_xy).query(xy)[0] > distance]


def with_neighbours(scene: Scene, rng: Rng, labelled_over_canopy: bool) -> Scene:
    """A real image with a simulated second species among its plants, so that only the exemplars say which to count."""
    plants = scene.species[0]
    candidates = [form for form in FORMS if form.over_canopy != labelled_over_canopy]
    form, plant_px = candidates[rng.integers(len(candidates))], float(np.median(plants.sides))
    xy = _clear_of(scattered(rng, min(scene.image.size), plant_px, 1.2), plants.xy, 1.1 * plant_px)
    xy = xy[((xy > 0) & (xy < scene.image.size)).all(axis=1)]
    if len(xy) < 3 or plant_px < 18 or scene.image.mode != "RGB":
        return scene
    image = scene.image.copy()
    neighbours = plant(image, [_stand(rng, form, xy, plant_px)], rng)
    return Scene(image, [plants, *neighbours]) if _stands_out(image, scene.image, xy) else scene


def random_scene(rng: Rng, real: RealMaterials | None = None, second_species: bool = True) -> Scene:
    """A field of an invented species, often with weeds or with a second species that has its own labels."""
    real, size = real or RealMaterials(), (SIDE_PX, SIDE_PX)
    form = _choose_form(rng, real)
    row_angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.03)
    foliage = None
    if not form.over_canopy or rng.random() < 0.12:
        image = _floor(rng, form, real, row_angle)
    elif real.canopy and rng.random() < 0.5:
        image = ground.real_backdrop(rng, size, real.canopy)
    else:
        image, foliage = ground.canopy(rng, size, PLANT_PX)
    if form.over_canopy and rng.random() < 0.5:
        _open_alley(image, rng, _floor(rng, form, real, row_angle), row_angle)
    if rng.random() < (0.45 if form.over_canopy else 0.08):
        ground.add_thicket(image, rng, PLANT_PX)

    xy = _layout(rng, form, row_angle)
    stands = [_stand(rng, form, xy, PLANT_PX, rng.uniform(0, np.pi) if rng.random() < 0.2 else None)]
    if second_species and rng.random() < 0.55:
        other = _choose_form(rng, real, unlike=form)
        if len(xy) >= 10 and rng.random() < 0.5:
            split = (
                rng.permutation(len(xy)) if rng.random() < 0.5 else np.argsort(xy @ direction(row_angle + np.pi / 2))
            )
            first, other_xy = np.split(xy[split], [int(len(xy) * rng.uniform(0.35, 0.65))])
            stands = [_stand(rng, form, first, PLANT_PX)]
        else:
            other_xy = _clear_of(_layout(rng, other, row_angle), xy, 0.75 * PLANT_PX)
        stands.append(_stand(rng, other, other_xy, PLANT_PX * rng.uniform(0.8, 1.25)))
    labelled = len(stands)
    if not form.over_canopy and rng.random() < 0.35:
        weeds_xy = rng.uniform(0, SIDE_PX, (int(log_uniform(rng, 5, 90)), 2))
        stands.append(_stand(rng, FORMS[rng.integers(5)], weeds_xy, PLANT_PX * rng.uniform(0.15, 0.33)))

    unplanted = image.copy()
    species = plant(image, stands, rng)[:labelled]
    if not _stands_out(image, unplanted, species[0].xy):
        return random_scene(rng, real, second_species)
    if foliage:
        ground.add_leaves(image, rng, *foliage, count=int(rng.integers(1, 10)), darkest=0.9)
    photo = photograph(image, rng, scale=log_uniform(rng, 0.28, 1))
    return Scene(photo, [plants.scaled(photo.width / SIDE_PX) for plants in species if len(plants) >= 2])


def _stands_out(planted: Image.Image, unplanted: Image.Image, xy: np.ndarray) -> bool:
    """Plants that nobody could see would teach the network to invent them."""
    shrink = 6
    columns, lines = (xy // shrink).astype(int).T
    after, before = (np.asarray(image.reduce(shrink), np.float32)[lines, columns] for image in (planted, unplanted))
    change = (after - before).mean(axis=0)
    # The eye, like the network, tells hue apart more easily than brightness.
    contrast = abs(change.mean()) + 3 * np.linalg.norm(change - change.mean())
    return bool(contrast > 30 + 0.7 * before.std(axis=0).mean())


def photograph(image: Image.Image, rng: Rng, scale: float) -> Image.Image:
    """Fly higher, then add uneven light, blur, sharpening, sensor noise and JPEG artefacts."""
    size = (round(image.width * scale), round(image.height * scale))
    image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9))).resize(size, Image.Resampling.BICUBIC)
    if rng.random() < 0.3:
        image = image.filter(ImageFilter.UnsharpMask(1.5, int(rng.uniform(40, 150)), 0))
    cloud = noise(rng, size, size[0] / rng.uniform(1.5, 4))
    light = 1 - rng.uniform(0.2, 0.55) * (cloud * 8 - 3).clip(0, 1) if rng.random() < 0.1 else 1 + 0.05 * cloud
    grain = rng.uniform(0, 5) * rng.standard_normal(size[::-1], dtype=np.float32)
    buffer = io.BytesIO()
    to_image(np.asarray(image) * light[..., None] + grain[..., None]).save(
        buffer, "JPEG", quality=int(rng.uniform(60, 98)), subsampling=int(rng.choice([0, 2]))
    )
    return Image.open(buffer).convert("RGB")
