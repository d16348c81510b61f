"""The regions in which every plant was clicked, from vector files or from a labelled set."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import cKDTree

from geocount.errors import LabelError
from geocount.plots.boxes import BOX_COLUMNS, Box, ExemplarSource, box_of, is_table, read_boxes, refuse_turned
from geocount.plots.vectors import Vectors, read_features, require_polygons
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import as_imagery
from geocount.tables import read_table
from geocount.training.exemplar_draws import first_listed_draw
from geocount.training.formats import read_dataset
from geocount.training.recipe import DataSource

log = logging.getLogger(__name__)

MOST_STRAY_SHARE = 0.1
DOUBLE_CLICK_PX = 1.5


@dataclass(frozen=True)
class Region:
    name: str
    outline: shapely.Geometry


@dataclass(frozen=True)
class ClickedFlight:
    """Coordinates are the imagery's pixels. Regions do not overlap, and every click is in one."""

    imagery: Imagery
    regions: list[Region]
    clicks_xy: np.ndarray
    exemplars: list[Box]
    plant_px: float = 0.0

    @property
    def outline(self) -> shapely.Geometry:
        return shapely.union_all([region.outline for region in self.regions])

    def clicks_in(self, shape: shapely.Geometry) -> np.ndarray:
        return self.clicks_xy[shapely.contains_xy(shape, self.clicks_xy)]


def read_flight(imagery: Imagery, points: Vectors, regions: Vectors, exemplars: ExemplarSource | None) -> ClickedFlight:
    points_name, clicks_xy = _read_clicks(points, imagery)
    regions_name, shapes = _read_regions(regions, imagery)
    boxes = [] if exemplars is None else read_boxes(exemplars, imagery)
    flight = ClickedFlight(imagery, _apart(shapes, regions_name, imagery), clicks_xy, boxes)

    inside = flight.clicks_in(flight.outline)
    if stray := len(clicks_xy) - len(inside):
        problem = f"{stray} of the {len(clicks_xy)} clicks in {points_name} lie outside every region of {regions_name}"
        if stray > max(3, MOST_STRAY_SHARE * len(clicks_xy)):
            raise LabelError(f"{problem}. Draw a region around each area in which you clicked every plant.")
        log.warning("%s, and are left out.", problem)
    repeats = np.unique(cKDTree(inside).query_pairs(DOUBLE_CLICK_PX, output_type="ndarray")[:, 1])
    if len(repeats):
        log.warning("%d clicks in %s are on top of another, and count once.", len(repeats), points_name)
    return replace(flight, clicks_xy=np.delete(inside, repeats, axis=0))


def read_labelled_set(source: DataSource) -> list[ClickedFlight]:
    """Each image is a flight with one region. Only the labels' centres are read, as if they had been clicked."""
    images = read_dataset(source, default_split="adapt")
    drawn, _ = first_listed_draw(images, source)
    flights = []
    for image, boxes in zip(images, drawn, strict=True):
        imagery = as_imagery(image.path)
        size_xy = imagery.grid.size_xy
        clicks_xy = image.xy.clip(0.25, size_xy - 0.25)
        flights.append(ClickedFlight(imagery, [Region(image.name, shapely.box(0, 0, *size_xy))], clicks_xy, boxes))
    return flights


def _read_clicks(source: Vectors, imagery: Imagery) -> tuple[str, np.ndarray]:
    if is_table(source):
        refuse_turned(Path(imagery.name))
        rows = read_table(Path(source), ["x", "y"], LabelError)
        return f"{source} (in pixels)", np.array([[row.number("x"), row.number("y")] for row in rows]).reshape(-1, 2)
    features = read_features(source, "points", imagery.grid, imagery.name)
    parts, owners = shapely.get_parts(features.in_pixels, return_index=True)
    if (lines := np.flatnonzero(shapely.get_dimensions(parts) == 1)).size:
        raise LabelError(f"Feature {owners[lines[0]] + 1} of {features.name} is a line. Click each plant as a point.")
    return features.name, shapely.get_coordinates(shapely.centroid(parts))


def _read_regions(source: Vectors, imagery: Imagery) -> tuple[str, np.ndarray]:
    if is_table(source):
        refuse_turned(Path(imagery.name))
        rows = read_table(Path(source), BOX_COLUMNS, LabelError)
        return str(source), np.array([shapely.box(*box_of(row)) for row in rows])
    features = read_features(source, "regions", imagery.grid, imagery.name)
    return features.name, require_polygons(features, "regions")


def _apart(shapes: np.ndarray, origin: str, imagery: Imagery) -> list[Region]:
    """What each region adds to those before it, on the raster."""
    free, regions = shapely.box(0, 0, *imagery.grid.size_xy), []
    for part, owner in zip(*shapely.get_parts(shapes, return_index=True), strict=True):
        outline, free = part.intersection(free).buffer(0), free.difference(part)
        if outline.area >= 1:
            regions.append(Region(f"Region {owner + 1} of {origin}", outline))
    if not regions:
        raise LabelError(f"{origin} has no region on {imagery.name}. Draw one around each area that you clicked.")
    return regions
