"""Measuring a model on labelled images, through the same pipeline as `count`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from geocount.counting import count
from geocount.engine.scale import SMALLEST_PLANT_PX
from geocount.errors import LabelError, OptionError
from geocount.nets.weights import find_model
from geocount.plots.boxes import BOX_COLUMNS, Box, box_of
from geocount.progress import progress_bar
from geocount.raster.ortho import as_imagery
from geocount.tables import read_table
from geocount.training.catalog import catalog_names, located
from geocount.training.formats import read_dataset
from geocount.training.formats.common import ImageFinder, root_of
from geocount.training.labels import LabelledImage
from geocount.training.metrics import count_metrics
from geocount.training.recipe import DataSource
from geocount.training.scene import Plants
from geocount.views.charts import save_scatter

PROTOCOLS = {1: "one-shot", 3: "three-shot"}
NO_EXEMPLARS = "no exemplars"


@dataclass(frozen=True)
class Evaluation:
    title: str
    counts: pd.DataFrame
    """A row per protocol, draw of exemplars and image, with `true` and `counted`."""

    @property
    def metrics(self) -> pd.DataFrame:
        """A row per protocol: each metric's mean over the draws."""
        draws = [
            {"protocol": protocol} | count_metrics(rows["true"].to_numpy(), rows["counted"].to_numpy())
            for (protocol, _), rows in self.counts.groupby(["protocol", "draw"], sort=False)
        ]
        return pd.DataFrame(draws).groupby("protocol", sort=False).mean()

    def save_scatter(self, path: str | Path) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        save_scatter(self.counts, self.title, Path(path))


def evaluate(
    dataset: str | Path,
    *,
    model: str | Path = "tasselnetv4",
    split: str | None = None,
    format: str | None = None,
    images: str | Path | None = None,
    regions: str | Path | None = None,
    labels: Sequence[str] = (),
    plant_px: float | None = None,
    shots: Sequence[int] = (1, 3),
    device: str = "auto",
    progress: bool = True,
) -> Evaluation:
    """Count every image of a labelled set, given by its path or its catalog name. The default split is `test`."""
    if not shots or not set(shots) <= set(PROTOCOLS):
        raise OptionError(f"The shots are {list(shots)}. Give 1, 3 or both.")
    found = find_model(model)
    where = "catalog" if dataset in catalog_names() and not Path(dataset).exists() else "path"
    fields = {where: dataset, "split": split, "format": format, "images": images, "regions": regions, "labels": labels}
    source = located(DataSource.model_validate(fields | {"plant_px": plant_px}))
    labelled = read_dataset(source, default_split="test")

    runs: list[tuple[str, str, LabelledImage, list[Box] | None]]
    if found.needs_exemplars:
        draws = _exemplar_draws(labelled, source)
        runs = [
            (PROTOCOLS[shot], draw, image, boxes[:shot])
            for shot in shots
            for draw, per_image in draws.items()
            for image, boxes in zip(labelled, per_image, strict=True)
        ]
    else:
        runs = [(NO_EXEMPLARS, "1", image, None) for image in labelled]
    rows = []
    with progress_bar("Evaluating", len(runs), progress) as advance:
        for protocol, draw, image, boxes in runs:
            total = count(_as_ortho(image), exemplars=boxes, model=found, device=device, progress=False).total
            rows.append((protocol, draw, image.name, len(image.boxes_xyxy), total))
            advance(1)
    title = f"{Path(found.name).name} on {Path(dataset).resolve().name}"
    return Evaluation(title, pd.DataFrame(rows, columns=["protocol", "draw", "image", "true", "counted"]))


def _as_ortho(image: LabelledImage) -> Path | xr.DataArray:
    if image.window_xyxy is None:
        return image.path
    rgba = np.asarray(image.read_pixels().convert("RGBA"))
    pixels = np.where(rgba[..., 3:] > 0, rgba[..., :3], np.float32("nan"))
    imagery = as_imagery(image.path)
    array = xr.DataArray(pixels, dims=("y", "x", "band"), attrs={"black_level": 0, "white_level": 255})
    return imagery.grid.window(image.window_xyxy).label(array)


def _exemplar_draws(labelled: list[LabelledImage], source: DataSource) -> dict[str, list[list[Box]]]:
    """For each draw, each image's boxes: its own if it has any, else those that serve the whole set."""
    assert source.path is not None
    imagery_of = cache(as_imagery)
    drawn: dict[str, list[tuple[str, Box]]] = defaultdict(list)
    if (table := root_of(source.path) / "exemplars.csv").exists():
        finder = ImageFinder(source.path, source)
        for row in read_table(table, ["image", *BOX_COLUMNS], LabelError):
            path = finder.find(row.text("image"), row.place)
            drawn[row.text("draw") or "1"].append((str(path), Box(imagery_of(path), box_of(row), row.place)))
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


def _key(image: LabelledImage) -> str:
    return f"{image.path}{image.window_xyxy or ''}"


def _whole_boxes(image: LabelledImage, plant_px: float | None) -> np.ndarray:
    sizes_wh = np.where(image.sizes_wh > 0, image.sizes_wh, plant_px or 0)
    boxes = Plants(image.xy, sizes_wh).boxes_xyxy
    inside = (boxes[:, :2] > 1) & (boxes[:, 2:] < np.array(image.size_wh()) - 1)
    return boxes[(inside & (sizes_wh >= SMALLEST_PLANT_PX)).all(axis=1)]
