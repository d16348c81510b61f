"""A result drawn over its imagery."""

import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from geocount.engine.job import Job
from geocount.errors import OptionError
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.visualisers import density_view, detection_view, pixels_per_plant
from geocount.raster.cells import CellStore, Layer
from geocount.raster.resample import read_picture

VIEWS = ("density", "detection-like", "density-like")
PREVIEW_PX = 1600
MOST_LABELLED_PLOTS = 80


def result_figure(job: Job, cells: CellStore, view: str, shapes: np.ndarray | None, counts: pd.Series | None) -> Figure:
    values = _view_values(job, cells, view)
    width, height = job.imagery.grid.size_xy.tolist()
    box = np.array([0, 0, width, height])
    picture, _ = read_picture(job.imagery, box, _fitted(width, height), nodata_colour=(255, 255, 255))

    stacked = width > 1.8 * height
    aspect = np.clip(height / width, 0.1, 1.5)
    size = (11, 21 * aspect + 1) if stacked else (12, 5.5 * aspect + 0.6)
    figure, (plain, overlaid) = pyplot.subplots(*((2, 1) if stacked else (1, 2)), figsize=size, layout="constrained")
    extent = (0, width, height, 0)
    plain.imshow(picture, extent=extent)
    overlaid.imshow(picture.mean(axis=-1), extent=extent, cmap="gray", vmin=0, vmax=330)
    shown = np.nan_to_num(values)
    norm = Normalize(0, max(float(np.quantile(shown, 0.999)), 1e-9))
    colours = colormaps["plasma"](norm(shown))
    colours[..., 3] = (3 * norm(shown)).clip(0, 0.95)
    overlaid.imshow(colours, extent=extent, interpolation="bilinear")
    if view != "detection-like":
        unit = cells.area_unit.replace("m2", "m²")
        figure.colorbar(ScalarMappable(norm, "plasma"), ax=overlaid, shrink=0.8, label=f"Plants per {unit}")
    if shapes is not None and counts is not None:
        _draw_plots(plain, shapes, counts)
    plain.set_title(f"{cells.total:,.0f} plants")
    overlaid.set_title(view.capitalize())
    for axes in (plain, overlaid):
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
    return figure


def _fitted(first: int, second: int) -> tuple[int, int]:
    shrink = max(1, max(first, second) / PREVIEW_PX)
    return max(1, round(first / shrink)), max(1, round(second / shrink))


def _view_values(job: Job, cells: CellStore, view: str) -> np.ndarray:
    if view not in VIEWS:
        raise OptionError(f"There is no view '{view}'. Give {', '.join(VIEWS)}.")
    shape_yx, config = _fitted(*cells.grid.shape_yx), job.spec.model.info.config
    density = cells.preview(Layer.PER_AREA, shape_yx)
    if view == "density":
        return density
    if not isinstance(config, TasselNetConfig) or job.crops is None:
        raise OptionError(f"The {view} view needs TasselNetV4's match map. Give the density view for this model.")
    working_pixels = cells.grid.size_xy.prod() * config.cell_px**2
    marked = round(cells.total * pixels_per_plant(config, job.crops.sizes_wh) / working_pixels * density.size)
    match = cells.preview(Layer.MATCH, shape_yx)
    return density_view(density, match, marked) if view == "density-like" else detection_view(match, marked) * 1.0


def _draw_plots(axes: Axes, shapes: np.ndarray, counts: pd.Series) -> None:
    rings = shapely.get_rings(shapely.get_parts(shapes))
    axes.add_collection(LineCollection([shapely.get_coordinates(ring) for ring in rings], colors="white", linewidths=1))
    if len(shapes) <= MOST_LABELLED_PLOTS:
        style = {"facecolor": "black", "alpha": 0.65, "edgecolor": "none", "pad": 1.5}
        for shape, count in zip(shapes, counts, strict=True):
            if np.isfinite(count):
                left, top, *_ = shape.bounds
                axes.text(left, top, f"{count:.1f}", color="white", va="top", size=9, bbox=style, clip_on=True)
