"""Measuring a model on labelled images, through the same pipeline as `count`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from geocount.counting import count
from geocount.engine.evidence import evidence_of
from geocount.errors import OptionError
from geocount.metrics import count_metrics, matched_points
from geocount.nets.weights import find_model
from geocount.plots.boxes import Box
from geocount.progress import progress_bar
from geocount.raster.ortho import as_imagery
from geocount.result import CountResult
from geocount.training.catalog import named_source
from geocount.training.exemplar_draws import exemplar_draws, first_listed_draw
from geocount.training.formats import read_dataset
from geocount.training.labels import LabelledImage
from geocount.views.charts import save_scatter

PROTOCOLS = {1: "one-shot", 3: "three-shot"}
NO_EXEMPLARS = "no exemplars"
ADAPTED = "adapted"


@dataclass(frozen=True)
class Evaluation:
    title: str
    counts: pd.DataFrame
    """A row per protocol, draw of exemplars and image, with `true`, `counted`, and the `points` found and `matched`."""

    @property
    def metrics(self) -> pd.DataFrame:
        """A row per protocol: each metric's mean over the draws."""
        draws = [
            {"protocol": protocol} | _metrics(rows)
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
    source = named_source(
        dataset, split=split, format=format, images=images, regions=regions, labels=labels, plant_px=plant_px
    )
    labelled = read_dataset(source, default_split="test")

    runs: list[tuple[str, str, LabelledImage, list[Box] | None]]
    if found.needs_exemplars:
        draws = exemplar_draws(labelled, source)
        runs = [
            (PROTOCOLS[shot], draw, image, boxes[:shot])
            for shot in shots
            for draw, per_image in draws.items()
            for image, boxes in zip(labelled, per_image, strict=True)
        ]
    elif found.adaptation is not None:
        drawn, mixed_scales = first_listed_draw(labelled, source)
        runs = [
            (ADAPTED, "1", image, boxes if mixed_scales else None) for image, boxes in zip(labelled, drawn, strict=True)
        ]
    else:
        runs = [(NO_EXEMPLARS, "1", image, None) for image in labelled]
    rows = []
    with progress_bar("Evaluating", len(runs), progress) as advance:
        for protocol, draw, image, boxes in runs:
            result = count(_as_ortho(image), exemplars=boxes, model=found, device=device, progress=False)
            row = {"protocol": protocol, "draw": draw, "image": image.name}
            rows.append(row | {"true": len(image.xy), "counted": result.total} | _points(result, image))
            advance(1)
    counts = pd.DataFrame(rows)
    if found.adaptation is not None:
        evidence = evidence_of([block for flight in found.adaptation.flights for block in flight.blocks])
        counts["count_low"], counts["count_high"] = evidence.interval(counts["counted"].to_numpy())
    return Evaluation(f"{Path(found.name).name} on {Path(dataset).resolve().name}", counts)


def _points(result: CountResult, image: LabelledImage) -> dict[str, int]:
    """A point matches a label within half the plant size that the image was counted at."""
    found_xy = result.plants_px
    return {
        "points": len(found_xy),
        "matched": matched_points(found_xy, image.xy, result.run["settings"]["plant_px"] / 2),
    }


def _metrics(rows: pd.DataFrame) -> dict[str, float]:
    metrics = count_metrics(rows["true"].to_numpy(), rows["counted"].to_numpy())
    listed = rows["true"].sum() + rows["points"].sum()
    metrics["f1"] = 2 * rows["matched"].sum() / listed if listed else np.nan
    if "count_low" in rows:
        metrics["in_interval"] = rows["true"].between(rows["count_low"], rows["count_high"]).mean()
        metrics["interval_width"] = (rows["count_high"] - rows["count_low"]).mean()
    return metrics


def _as_ortho(image: LabelledImage) -> Path | xr.DataArray:
    if image.window_xyxy is None:
        return image.path
    rgba = np.asarray(image.read_pixels().convert("RGBA"))
    pixels = np.where(rgba[..., 3:] > 0, rgba[..., :3], np.float32("nan"))
    imagery = as_imagery(image.path)
    array = xr.DataArray(pixels, dims=("y", "x", "band"), attrs={"black_level": 0, "white_level": 255})
    return imagery.grid.window(image.window_xyxy).label(array)
