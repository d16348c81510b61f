"""report.html: one offline file. It is written on every count, so it is drawn without matplotlib."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import shapely
from PIL import Image

from geocount.engine.exemplars import carried_exemplars
from geocount.engine.workers import map_on_threads
from geocount.errors import RasterError
from geocount.plots.table import FULL_COVERAGE
from geocount.plots.vectors import box_around
from geocount.raster.overview import WHITE, fitted
from geocount.raster.resample import read_picture
from geocount.views.colours import density_rgba, density_top, plot_colours
from geocount.views.scene import Scene
from geocount.views.styles import DENSITY_RAMP, PLOT_RAMP

DRAWING_UNITS = 2000
THUMBNAIL_PX = 420
EXTREME_PLOTS, FLAGGED_PLOTS = 3, 6
MOST_OUTLINED_PLOTS, MOST_LABELLED_PLOTS, MOST_MARKED_PLANTS = 2000, 120, 2000


@dataclass(frozen=True)
class Frame:
    """A box of the raster as an SVG drawing in whole units, which keeps its paths short."""

    box: np.ndarray

    def place(self, xy: np.ndarray) -> np.ndarray:
        return np.rint((xy - self.box[:2]) * DRAWING_UNITS / (self.box[2:] - self.box[:2]).max())

    @property
    def size(self) -> list[int]:
        return self.place(self.box[2:]).clip(1).astype(int).tolist()

    def paths(self, shapes: np.ndarray) -> list[str]:
        texts = shapely.to_wkt(shapely.transform(shapes, self.place))
        return [
            "".join(f"M{ring.replace(',', '')}z" for ring in re.findall(r"\(([^()]+)\)", text or "")) for text in texts
        ]


def write_report(scene: Scene, density: np.ndarray, run: dict[str, Any], summary: str, path: Path) -> None:
    whole, top = Frame(scene.whole_box), density_top(density)
    crops = scene.job.crops or carried_exemplars(scene.job.spec.model)
    overlaid = scene.overview.convert("L").point(lambda grey: grey * 2 // 3).convert("RGB")
    colours = Image.fromarray(density_rgba(density, top)).resize(overlaid.size, Image.Resampling.BILINEAR)
    overlaid.paste(colours, mask=colours)
    content = {
        "title": Path(run["inputs"]["ortho"]).name,
        "summary": summary.splitlines(),
        "run": run,
        "settings": pd.json_normalize(run, sep=" ").drop(columns="warnings").iloc[0].dropna().to_dict(),
        "map": {
            "size": whole.size,
            "imagery": _embedded(scene.overview),
            "density": _embedded(overlaid),
            "outlines": "".join(whole.paths(scene.shapes)) if len(scene.shapes) <= MOST_OUTLINED_PLOTS else "",
            "legend": (DENSITY_RAMP, 0, top, scene.density_unit),
        },
        "exemplars": [_embedded(Image.fromarray(pixels)) for pixels in (crops.pixels if crops else [])],
    }
    if scene.plots is not None and np.isfinite(scene.counts).any():
        content |= {
            "heat_map": _heat_map(scene),
            "histogram": _histogram(scene.plots),
            "thumbnails": list(map_on_threads(partial(_thumbnail, scene), _notable(scene.plots))),
            "agreement": _agreement(scene),
        }
    path.write_text(_template().render(content), encoding="utf-8", errors="replace")


@cache
def _template() -> jinja2.Template:
    source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def _embedded(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _heat_map(scene: Scene) -> dict[str, Any]:
    """A path per plot, with its name to point at, or in a large trial a path per colour."""
    frame, counts = Frame(box_around(scene.shapes[scene.is_near], 0.01)), scene.counts
    texts = ["no count" if np.isnan(count) else f"{count:.1f}" for count in counts.tolist()]
    is_named, groups = len(counts) <= MOST_OUTLINED_PLOTS, defaultdict(list)
    for path, colour, name, text in zip(
        frame.paths(scene.shapes), plot_colours(counts), scene.names, texts, strict=True
    ):
        groups[f"#{colour.tobytes().hex()}", f"{name}: {text}" if is_named else ""].append(path)
    boxes = frame.place(shapely.bounds(scene.shapes).reshape(-1, 2, 2))
    labels = [(*box.mean(axis=0), f"{count:.0f}") for box, count in zip(boxes, counts, strict=True) if count >= 0]
    return {
        "size": frame.size,
        "paths": [(colour, title, "".join(paths)) for (colour, title), paths in groups.items()],
        "labels": labels if len(counts) <= MOST_LABELLED_PLOTS else [],
        "label_size": min(50, np.nanmedian(np.ptp(boxes, axis=1).min(axis=1)) / 2.5),
        "legend": (PLOT_RAMP, np.nanmin(counts), np.nanmax(counts), "Plants per plot"),
    }


def _histogram(plots: pd.DataFrame) -> dict[str, Any] | None:
    """Half a plot would pass for a thin stand, so only whole ones are in it."""
    counts = plots["count"][plots["coverage"] >= FULL_COVERAGE].round().clip(0)
    if counts.empty:
        return None
    step = int(np.ceil((np.ptp(counts) + 1) / np.clip(2 * np.sqrt(len(counts)), 5, 40)))
    heights = np.bincount(((counts - counts.min()) // step).astype(int))
    return {"first": int(counts.min()), "step": step, "heights": heights.tolist(), "plots": len(counts)}


def _notable(plots: pd.DataFrame) -> Iterator[tuple[int, str]]:
    """Positions and reasons: the lowest and highest whole plots, then flagged ones, each kind of flag in turn."""
    plots = plots[["count", "coverage", "flags"]].reset_index(drop=True)
    ranked = plots[plots["coverage"] >= FULL_COVERAGE].sort_values("count").index
    half = len(ranked) // 2
    extremes = dict.fromkeys(ranked[:half][:EXTREME_PLOTS], "Low") | dict.fromkeys(
        ranked[half:][-EXTREME_PLOTS:], "High"
    )
    yield from extremes.items()
    flagged = plots[(plots["flags"] != "") & plots["count"].notna()].drop(index=list(extremes), errors="ignore")
    in_turn = flagged.groupby("flags").cumcount().sort_values(kind="stable").index
    yield from ((position, "Flagged") for position in in_turn[:FLAGGED_PLOTS])


def _thumbnail(scene: Scene, notable: tuple[int, str]) -> dict[str, Any]:
    assert scene.plots is not None
    position, reason = notable
    shape = scene.shapes[position : position + 1]
    frame = Frame(box_around(shape))
    plants = scene.plants_px[((scene.plants_px >= frame.box[:2]) & (scene.plants_px <= frame.box[2:])).all(axis=1)]
    plants = plants[shapely.intersects_xy(shape[0], plants)]
    return {
        "size": frame.size,
        "picture": _embedded(_picture(scene, frame.box)),
        "outline": frame.paths(shape)[0],
        "plants": frame.place(plants).astype(int).tolist() if len(plants) <= MOST_MARKED_PLANTS else [],
        "radius": round(0.3 * scene.job.plant_px * DRAWING_UNITS / (frame.box[2:] - frame.box[:2]).max()),
        "name": scene.names[position],
        "reason": reason,
        "plot": scene.plots.iloc[position].filter(["count", "count_low", "count_high", "flags"]).to_dict(),
    }


def _picture(scene: Scene, box: np.ndarray) -> Image.Image:
    """The overview serves for a vast plot, and for imagery that is gone since it was counted."""
    size = fitted(box[2:] - box[:2], THUMBNAIL_PX)
    on_overview = box * scene.overview.width / scene.whole_box[2]
    if on_overview[2] - on_overview[0] < size[0]:
        try:
            return Image.fromarray(read_picture(scene.job.imagery, box, size, WHITE)[0])
        except RasterError:
            pass
    extent = tuple(on_overview.tolist())
    return scene.overview.transform(size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR, fillcolor=WHITE)


def _agreement(scene: Scene) -> dict[str, Any] | None:
    plots = scene.plots
    if plots is None or "count_raw" not in plots:
        return None
    used = np.flatnonzero(plots["hand_count"].notna() & (plots["coverage"] >= FULL_COVERAGE))
    pairs = plots[["hand_count", "count_raw"]].to_numpy(float)[used]
    if not len(pairs):
        return None
    return {
        "points": [(*pair, scene.names[position]) for pair, position in zip(pairs.tolist(), used, strict=True)],
        "low": max(0, int(pairs.min() - 1)),
        "high": int(pairs.max() + 2),
    }
