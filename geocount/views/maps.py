"""A result drawn over its imagery."""

import numpy as np
import shapely
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path

from geocount.errors import OptionError
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.visualisers import density_view, detection_view, pixels_per_plant
from geocount.plots.vectors import box_around
from geocount.raster.cells import Layer
from geocount.views.colours import density_rgba, density_top, plot_colours
from geocount.views.preview import plot_paths
from geocount.views.scene import Scene
from geocount.views.styles import DENSITY_RAMP, PLOT_RAMP

VIEWS = ("density", "plots", "detection-like", "density-like")
MOST_LABELLED_PLOTS = 80


def result_figure(scene: Scene, view: str) -> Figure:
    if view not in VIEWS:
        raise OptionError(f"There is no view '{view}'. Give {', '.join(VIEWS)}.")
    if view == "plots" and scene.plots is None:
        raise OptionError("The plots view needs plots. Count again with plots=.")
    values = scene.counts if view == "plots" else _view_values(scene, view)
    left, top, right, bottom = box_around(scene.shapes[scene.is_near]) if view == "plots" else scene.whole_box

    aspect = np.clip((bottom - top) / (right - left), 0.1, 1.5)
    stacked = aspect < 1 / 1.8
    size = (11, 21 * aspect + 1) if stacked else (12, 5.5 * aspect + 0.6)
    figure, (plain, overlaid) = pyplot.subplots(*((2, 1) if stacked else (1, 2)), figsize=size, layout="constrained")
    extent, paths = tuple(scene.whole_box[[0, 2, 3, 1]]), plot_paths(scene.shapes)
    plain.imshow(scene.overview, extent=extent)
    plain.add_collection(PathCollection(paths, facecolors="none", edgecolors="white", linewidths=_line_width(paths)))
    _label(plain, scene, [f"{count:.1f}".replace("nan", "no count") for count in scene.counts])
    overlaid.imshow(scene.overview.convert("L"), extent=extent, cmap="gray", vmin=0, vmax=330)
    if view == "plots":
        colours = plot_colours(values) / 255
        overlaid.add_collection(PathCollection(paths, facecolor=colours, edgecolor="white", lw=_line_width(paths)))
        _label(overlaid, scene, scene.names)
        _legend(overlaid, PLOT_RAMP, np.fmin.reduce(values), np.fmax.reduce(values), "Plants per plot")
    else:
        overlaid.imshow(density_rgba(values, density_top(values)), extent=extent, interpolation="bilinear")
        if view != "detection-like":
            _legend(overlaid, DENSITY_RAMP, 0, density_top(values), scene.density_unit)
    plain.set_title(f"{scene.cells.total:,.0f} plants")
    overlaid.set_title(view.capitalize())
    for axes in (plain, overlaid):
        axes.set(xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
    return figure


def _view_values(scene: Scene, view: str) -> np.ndarray:
    job, cells, config = scene.job, scene.cells, scene.job.spec.model.info.config
    density = scene.preview(Layer.PER_AREA)
    if view == "density":
        return density
    if not isinstance(config, TasselNetConfig) or job.crops is None:
        raise OptionError(f"The {view} view needs TasselNetV4's match map. Give the density view for this model.")
    working_pixels = cells.grid.size_xy.prod() * config.cell_px**2
    marked = round(cells.total * pixels_per_plant(config, job.crops.sizes_wh) / working_pixels * density.size)
    match = scene.preview(Layer.MATCH)
    return density_view(density, match, marked) if view == "density-like" else detection_view(match, marked) * 1.0


def _line_width(paths: list[Path]) -> float:
    return min(1, 10 / np.sqrt(len(paths) + 1))


def _legend(axes: Axes, ramp: tuple[str, ...], low: float, high: float, label: str) -> None:
    scale = ScalarMappable(Normalize(low, high), LinearSegmentedColormap.from_list(label, ramp))
    axes.figure.colorbar(scale, ax=axes, shrink=0.8, label=label)


def _label(axes: Axes, scene: Scene, texts: list[str]) -> None:
    if scene.is_near.sum() <= MOST_LABELLED_PLOTS:
        backing = {"facecolor": "black", "alpha": 0.65, "edgecolor": "none", "pad": 1.5}
        for (left, top, *_), text, is_near in zip(shapely.bounds(scene.shapes), texts, scene.is_near, strict=True):
            if is_near:
                axes.text(
                    left, top, text, color="white", va="top", size=9, bbox=backing, clip_on=True, parse_math=False
                )
