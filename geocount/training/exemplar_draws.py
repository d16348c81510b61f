"""The exemplars of a labelled set: those that its exemplars.csv lists, or else some of its labels."""

from collections import defaultdict
from functools import cache

import numpy as np

from geocount.engine.scale import SMALLEST_PLANT_PX
from geocount.errors import LabelError
from geocount.plots.boxes import BOX_COLUMNS, Box, box_of
from geocount.raster.ortho import as_imagery
from geocount.tables import read_table
from geocount.training.formats.common import ImageFinder, root_of
from geocount.training.labels import LabelledImage
from geocount.training.recipe import DataSource
from geocount.training.scene import Plants


def exemplar_draws(
    labelled: list[LabelledImage], source: DataSource, only_listed: bool = False
) -> dict[str, list[list[Box]]]:
    """For each draw, each image's boxes: its own if it has any, else those that serve the whole set."""
    assert source.path is not None
    imagery_of = cache(as_imagery)
    drawn: dict[str, list[tuple[str, Box]]] = defaultdict(list)
    if (table := root_of(source.path) / "exemplars.csv").exists():
        finder = ImageFinder(source.path, source)
        for row in read_table(table, ["image", *BOX_COLUMNS], LabelError):
            path = finder.find(row.text("image"), row.place)
            drawn[row.text("draw") or "1"].append((str(path), Box(imagery_of(path), box_of(row), row.place)))
    elif only_listed:
        return {}
    else:
        rng = np.random.default_rng(0)
        for image in labelled:
            boxes = (
                image.exemplars_xyxy
                if len(image.exemplars_xyxy)
                else rng.permutation(_whole_boxes(image, source.plant_px))[:3]
            )
            corner = (image.window_xyxy or (0, 0))[:2] * 2
            name = f"A box on {image.name}"
            drawn["1"] += [(_key(image), Box(imagery_of(image.path), box + corner, name)) for box in boxes]
    if not any(drawn.values()):
        raise LabelError(f"{source.path} has no boxes to use as exemplars. Give --plant-px, or add an exemplars.csv.")
    return {
        draw: [
            [box for key, box in entries if key == _key(image)] or [box for _, box in entries[:3]] for image in labelled
        ]
        for draw, entries in drawn.items()
    }


def first_listed_draw(labelled: list[LabelledImage], source: DataSource) -> tuple[list[list[Box]], bool]:
    """Each image's boxes from exemplars.csv, and whether every image has its own, as in a set of mixed scales."""
    draws = exemplar_draws(labelled, source, only_listed=True)
    drawn = next(iter(draws.values())) if draws else [[] for _ in labelled]
    pairs = zip(labelled, drawn, strict=True)
    if all(boxes and boxes[0].imagery.name == str(image.path) for image, boxes in pairs):
        return drawn, True
    shared = {box.name: box for boxes in drawn for box in boxes}
    return [list(shared.values())] * len(labelled), False


def _key(image: LabelledImage) -> str:
    return f"{image.path}{image.window_xyxy or ''}"


def _whole_boxes(image: LabelledImage, plant_px: float | None) -> np.ndarray:
    sizes_wh = np.where(image.sizes_wh > 0, image.sizes_wh, plant_px or 0)
    boxes = Plants(image.xy, sizes_wh).boxes_xyxy
    inside = (boxes[:, :2] > 1) & (boxes[:, 2:] < np.array(image.size_wh()) - 1)
    return boxes[(inside & (sizes_wh >= SMALLEST_PLANT_PX)).all(axis=1)]
