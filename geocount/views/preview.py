"""Plots with their IDs over the imagery, to check a layout before counting."""

from pathlib import Path as FilePath

import numpy as np
import shapely
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path

from geocount.plots.identifiers import plot_names
from geocount.plots.table import read_plots
from geocount.plots.vectors import Features, Vectors, box_around, near_raster
from geocount.raster.bands import BandsOption
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import Ortho, as_imagery
from geocount.raster.overview import WHITE, fitted
from geocount.raster.resample import read_picture

DOTS_PER_INCH = 100
PX_PER_PLOT = 45
SMALLEST_PX, LARGEST_PX = 1100, 3200
MOST_LABELS = 600


def preview(ortho: Ortho, plots: Vectors, *, plot_id: str | None = None, bands: BandsOption = None) -> Figure:
    """Draw plots over the imagery, each with its ID, and the first in red."""
    imagery = as_imagery(ortho, bands)
    return _draw(pyplot.figure(), imagery, read_plots(plots, plot_id, imagery.grid, imagery.name), plot_id)


def save_preview(imagery: Imagery, plots: Features, path: FilePath) -> None:
    _draw(Figure(), imagery, plots, None).savefig(path, dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 1})


def plot_paths(shapes: np.ndarray) -> list[Path]:
    parts, shape_of = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    xy, ring_of = shapely.get_coordinates(rings, return_index=True)
    codes = np.where(np.diff(ring_of, prepend=-1), Path.MOVETO, Path.LINETO)
    cuts = np.searchsorted(shape_of[part_of[ring_of]], np.arange(1, len(shapes)))
    return [Path(*own) for own in zip(np.split(xy, cuts), np.split(codes, cuts), strict=True)][: len(shapes)]


def _draw(figure: Figure, imagery: Imagery, plots: Features, plot_id: str | None) -> Figure:
    shapes, names = plots.in_pixels, plot_names(plots, plot_id).astype(str).to_numpy()
    is_near = near_raster(shapes, imagery.grid)
    left, top, right, bottom = box = box_around(shapes[is_near])
    size_xy = box[2:] - box[:2]
    plot_width = 4 * np.nanmedian(shapely.area(shapes) / shapely.length(shapes)) / 1.5
    longest = int(np.clip(PX_PER_PLOT * size_xy.max() / plot_width, SMALLEST_PX, LARGEST_PX))
    picture, _ = read_picture(imagery, box, fitted(size_xy, longest), WHITE)

    figure.set_size_inches(*size_xy / size_xy.max() * longest / DOTS_PER_INCH)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(picture, extent=(left, right, bottom, top))
    paths = plot_paths(shapes)
    axes.add_collection(PathCollection(paths, facecolors="none", edgecolors="white", linewidths=0.8))
    axes.add_collection(PathCollection(paths[:1], facecolors="#ff000040", edgecolors="red", linewidths=2))
    centres = shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)
    backing = {"facecolor": "black", "alpha": 0.6, "edgecolor": "none", "pad": 1}
    for index in {*range(0, len(shapes), 1 + (len(shapes) - 1) // MOST_LABELS), len(shapes) - 1}:
        if is_near[index]:
            x, y = centres[index]
            axes.text(x, y, names[index], color="white", ha="center", va="center", bbox=backing, parse_math=False)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    return figure
