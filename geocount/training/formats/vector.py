"""Points or boxes drawn on an orthomosaic."""

import logging
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import shapely

from geocount.errors import LabelError
from geocount.plots.boxes import upright_box
from geocount.plots.vectors import read_features, require_polygons
from geocount.raster.ortho import as_imagery
from geocount.training.labels import LabelledImage, as_boxes
from geocount.training.recipe import DataSource

log = logging.getLogger(__name__)

PLANTS_PER_WINDOW_SIDE = 24


def read_vector(path: Path, source: DataSource) -> list[LabelledImage]:
    """Cut the labelled regions into windows. Without regions, the labels' convex hull is the region."""
    if source.images is None:
        raise LabelError(f"The labels in {path} need their orthomosaic. Give its path as images.")
    imagery = as_imagery(source.images)
    parts = shapely.get_parts(read_features(path, "labels", imagery.grid, imagery.name).in_pixels)
    boxes = as_boxes(upright_box(part) if part.area else part.centroid.coords[0] for part in parts if not part.is_empty)
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    plant_px = float(np.median(sides)) or source.plant_px
    if not plant_px:
        raise LabelError(f"{path} has point labels. Give plant_px, a plant's width in pixels.")
    xy = (boxes[:, :2] + boxes[:, 2:]) / 2

    if source.regions is None:
        labelled = shapely.multipoints(xy).convex_hull.buffer(plant_px / 2)
    else:
        regions = read_features(source.regions, "regions", imagery.grid, imagery.name)
        labelled = shapely.union_all(require_polygons(regions, "regions"))
    labelled = labelled.intersection(shapely.box(0, 0, *imagery.grid.size_xy))
    inside = shapely.intersects_xy(labelled, xy)
    if not inside.all():
        log.warning("%s: left out %d labels that lie outside the regions or the imagery.", path, (~inside).sum())

    images = []
    regions = shapely.get_parts(labelled)
    for region in regions[shapely.area(regions) > 0]:
        own = inside & shapely.intersects_xy(region, xy)
        near, far = np.floor(region.bounds[:2]), np.ceil(region.bounds[2:])
        windows_xy = np.ceil((far - near) / (PLANTS_PER_WINDOW_SIDE * plant_px)).astype(int)
        if len(regions) == 1:
            # One window must be left to validate on.
            windows_xy = np.maximum(windows_xy, 2)
        edges = [np.linspace(near[axis], far[axis], windows_xy[axis] + 1).astype(int).tolist() for axis in (0, 1)]
        for (left, right), (top, bottom) in product(*map(pairwise, edges)):
            if region.intersection(shapely.box(left, top, right, bottom)).area > plant_px**2:
                here = own & ((xy >= (left, top)) & (xy < (right, bottom))).all(axis=1)
                window = (left, top, right, bottom)
                images.append(
                    LabelledImage(source.images, boxes[here] - (left, top) * 2, window_xyxy=window, outline=region)
                )
    return images
