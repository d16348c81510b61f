"""`grid`: lay out a trial's plots."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import shapely

from geocount.errors import OptionError
from geocount.outputs import check_destination, input_paths, publish
from geocount.plots import layout
from geocount.plots.corners import Corners, read_corners
from geocount.plots.table import read_plots
from geocount.plots.vectors import LAYER_SUFFIXES, Vectors, read_features, write_layer
from geocount.raster.bands import BandsOption
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import Ortho, as_imagery, ortho_paths

log = logging.getLogger(__name__)

Metres: TypeAlias = str | float | Sequence[float]
MAX_PLOTS = 1_000_000
ROUGH_DEGREES = 30


def grid(
    corners: Vectors,
    *,
    ranges: int,
    rows: int,
    start: str = "first",
    direction: str = "range",
    serpentine: bool = False,
    transpose: bool = False,
    first_id: int = 1,
    id_step: int | None = None,
    plot_size: Metres | None = None,
    rotation: float | None = None,
    alleys: Metres = 0,
    buffer: Metres = 0,
    ortho: Ortho | None = None,
    bands: BandsOption = None,
    nudge: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> gpd.GeoDataFrame:
    """Plots with `plot_id`, `range`, `row` and `sown_m2`. `attrs` has their size, bearing and any nudge.

    Args:
        corners: The trial's outer corners in drawing order, of which the first two are the ends of a range. With
            `plot_size`, one corner.
        ranges: How many plots follow each other along the crop rows.
        rows: How many lie side by side.
        start: The corner of the first plot: "first" as drawn, or "nw", "ne", "sw" or "se".
        direction: Whether numbers run along a "range" or along a "row".
        serpentine: Turn back at the end of each, instead of starting over.
        transpose: The first two corners are the ends of a row.
        first_id: The first plot's number.
        id_step: Start each range or row this much higher, as in 101, 102, … 201, 202.
        plot_size: Length and width in metres.
        rotation: The crop rows' bearing from true north. With `plot_size`, the trial lies ahead and to the right.
            With four corners a rough one will do, and tells ranges from rows whatever the corners' order.
        alleys: Metres between the plots' ends, and between their sides.
        buffer: Metres to leave uncounted at each end, and at each side.
        ortho: Imagery for `nudge`, and for a numbered preview beside `out`.
        bands: The numbers of its red, green and blue bands, from 1.
        nudge: Move the grid, by under half a plot, until its borders run between the crop rows.
        out: A .gpkg or .geojson file to save the plots in.
        overwrite: Replace `out` and its preview.
    """
    if min(ranges, rows) < 1 or ranges * rows > MAX_PLOTS:
        raise OptionError(f"The grid is {ranges} × {rows}. Give at least 1 of each, and at most {MAX_PLOTS:,} plots.")
    if nudge and ortho is None:
        raise OptionError("--nudge needs imagery. Give it as --ortho.")
    range_of, row_of, passes = layout.numbering(ranges, rows, direction, serpentine)
    per_pass = int(np.count_nonzero(passes == 0))
    if id_step is not None and id_step < per_pass:
        raise OptionError(f"--id-step is {id_step}, and a {direction} has {per_pass} plots. Give at least that.")
    alleys_m, buffer_m = _metres(alleys, "--alleys"), _metres(buffer, "--buffer")
    if out is not None:
        out = Path(out).expanduser()
        if out.suffix.lower() not in LAYER_SUFFIXES:
            raise OptionError(f"Cannot save plots as {out.name}. End its name in {' or '.join(LAYER_SUFFIXES)}.")
        names = [out.name, *([] if ortho is None else [f"{out.stem}.png"])]
        inputs = input_paths(corners, *([] if ortho is None else ortho_paths(ortho)))
        check_destination(out.parent, names, overwrite, inputs)
    imagery = None if ortho is None else as_imagery(ortho, bands)
    drawn = read_corners(corners, imagery)
    if drawn.crs is None and (plot_size is not None or alleys_m.any() or buffer_m.any()):
        raise OptionError(f"{drawn.name} has no CRS, so nothing can be measured in metres. Assign its CRS.")

    outline = _outline(drawn, np.array([ranges, rows]), transpose, plot_size, rotation, alleys_m)
    # Half an alley around the trial makes every plot's share of the field the same.
    rough = field = layout.starting_at(layout.inset(outline, -alleys_m / 2, "--alleys"), start.lower(), drawn.is_y_down)
    if nudge and imagery is not None:
        field = _nudged(rough, drawn, imagery, ranges, rows, keep_size=plot_size is not None)
    sown = layout.inset(layout.cells(field, range_of, row_of), alleys_m / 2, "--alleys")
    columns = {
        "plot_id": first_id + np.arange(len(sown)) + passes * ((id_step or per_pass) - per_pass),
        "range": range_of + 1,
        "row": row_of + 1,
        "sown_m2": shapely.area(shapely.polygons(sown)).round(6) if drawn.crs else np.nan,
    }
    shapes = shapely.orient_polygons(shapely.polygons(layout.inset(sown, buffer_m, "--buffer")))
    plots = gpd.GeoDataFrame(columns, geometry=drawn.layer(shapes))

    length, width = layout.sizes(sown).mean(axis=1).tolist()
    if width > 1.2 * length and plot_size is None and rotation is None:
        log.warning(
            "The plots come out %.1f times as wide as they are long. If ranges and rows are swapped, %s --transpose.",
            width / length,
            "leave out" if transpose else "add",
        )
    moved = field - rough
    measures = {"plot_length_m": length, "plot_width_m": width, "bearing": _bearing(field)}
    if nudge:
        measures |= dict(zip(("moved_east_m", "moved_north_m"), moved.mean(axis=0).tolist(), strict=True))
        measures["moved_at_most_m"] = float(np.linalg.norm(moved, axis=1).max())
    if out is not None:
        _save(plots, out, imagery)
    plots.attrs = measures if drawn.crs else {}
    return plots


def _metres(value: Metres, option: str) -> np.ndarray:
    """Along the crop rows and across them. One number serves for both."""
    if isinstance(value, str) and re.fullmatch(r"\s*0,\d*[1-9]\d*\s*", value):
        raise OptionError(f"{option} is {value}, which may be one number or two. Write decimals, as in 0.5 or 0.0,5.0.")
    try:
        numbers = re.split(r"m? *[,x×]", value.lower().strip().removesuffix("m")) if isinstance(value, str) else value
        pair = np.broadcast_to(np.array(numbers, float), 2)
    except ValueError:
        pair = np.full(2, np.nan)
    if not (np.isfinite(pair) & (pair >= 0)).all():
        raise OptionError(f"{option} is {value}. Give metres along the crop rows and across them, such as 0.5,0.1.")
    return pair


def _outline(
    drawn: Corners,
    counts: np.ndarray,
    transpose: bool,
    plot_size: Metres | None,
    rotation: float | None,
    alleys_m: np.ndarray,
) -> np.ndarray:
    if plot_size is None:
        return _with_a_range_first(drawn, transpose, rotation)
    if len(drawn.xy) != 1 or transpose:
        raise OptionError(f"--plot-size takes one corner and no --transpose, and {drawn.name} has {len(drawn.xy)}.")
    size_m = _metres(plot_size, "--plot-size")
    if not size_m.all() or not np.isfinite(rotation or 0):
        raise OptionError(f"Plots of {plot_size} m at {rotation or 0}° cannot be drawn. Give a length and a width.")
    return layout.rectangle(drawn.xy[0], rotation or 0, *(counts * (size_m + alleys_m) - alleys_m))


def _with_a_range_first(drawn: Corners, transpose: bool, rotation: float | None) -> np.ndarray:
    quad = drawn.quad()
    readings = (quad, quad[[0, 3, 2, 1]])
    if rotation is None and not drawn.may_be_reversed:
        return readings[transpose]
    bearings = np.array([round(_bearing(each * (1, -1 if drawn.is_y_down else 1))) % 180 for each in readings])
    choice = "the crop rows' bearing from north: {:.0f} or {:.0f}".format(*bearings)
    if rotation is None:
        raise OptionError(
            f"The format of {drawn.name} may have reversed the order of its corners, which would swap ranges and "
            f"rows. Give --rotation, {choice}."
        )
    if transpose:
        raise OptionError("--rotation tells ranges from rows already. Leave out --transpose.")
    misses = np.abs((bearings - rotation + 90) % 180 - 90)
    if not misses.min() <= min(ROUGH_DEGREES, misses.max() / 2):
        raise OptionError(f"--rotation is {rotation:g}, which is along no side of {drawn.name}. Give {choice}.")
    return readings[misses.argmin()]


def _bearing(field: np.ndarray) -> float:
    return float(np.degrees(np.arctan2(*(field[2] + field[3] - field[0] - field[1]))) % 360)


def _nudged(rough: np.ndarray, drawn: Corners, imagery: Imagery, ranges: int, rows: int, keep_size: bool) -> np.ndarray:
    from geocount.plots.nudge import nudged

    outline = read_features(drawn.layer(shapely.polygons([rough])), "plots", imagery.grid, imagery.name, drawn.name)
    moved = nudged(rough, shapely.get_coordinates(outline.in_pixels)[:4], imagery, ranges, rows)
    if not keep_size:
        return moved
    before, after = ((quad - quad.mean(axis=0)) @ (1, 1j) for quad in (rough, moved))
    turned = before * np.exp(1j * np.angle(np.vdot(before, after)))
    return moved.mean(axis=0) + np.column_stack([turned.real, turned.imag])


def _save(plots: gpd.GeoDataFrame, out: Path, imagery: Imagery | None) -> None:
    writers = {out.name: lambda path: write_layer(plots, path)}
    if imagery is not None:
        from geocount.views.preview import save_preview

        features = read_plots(plots, "plot_id", imagery.grid, imagery.name)
        writers[f"{out.stem}.png"] = lambda path: save_preview(imagery, features, path)
    publish(out.parent, writers, marker=out.name)
