"""What has been drawn on a raster, in its pixels. Every edit returns a new sketch, so undoing is keeping the old."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from geocount.errors import LabelError

LAYERS = ("exemplars", "regions", "points", "corners")
TRIAL_CORNERS = 4
Shapes = tuple[shapely.Geometry, ...]


@dataclass(frozen=True, eq=False)
class Sketch:
    exemplars: Shapes = ()
    regions: Shapes = ()
    points: Shapes = ()
    corners: Shapes = ()
    outline: Shapes = ()
    """The vertices of a region that is not closed yet."""

    def adding(self, layer: str, shape: shapely.Geometry) -> "Sketch":
        if layer == "corners" and len(self.corners) >= TRIAL_CORNERS:
            raise LabelError("The trial has its four corners. Erase one to move it.")
        return replace(self, **{layer: (*getattr(self, layer), shape)})

    def closing_region(self) -> "Sketch":
        if len(self.outline) < 3:
            raise LabelError("A region needs three corners or more. Click them, or undo.")
        region = shapely.Polygon(self.outline)
        if not region.is_valid:
            raise LabelError("The outline crosses itself. Undo, and click its corners in order around it.")
        return replace(self.adding("regions", region), outline=())

    def erasing(self, at: shapely.Point, reach: float) -> "Sketch":
        """Without the nearest mark. Polygons are hit on their edges, so that missing a plant spares its region."""
        hits = []
        for layer in (*LAYERS, "outline"):
            if shapes := getattr(self, layer):
                marks = np.where(shapely.get_dimensions(shapes) == 2, shapely.boundary(shapes), shapes)
                distances = shapely.distance(marks, at)
                hits.append((distances.min(), layer, distances.argmin()))
        if not hits or min(hits)[0] > reach:
            raise LabelError("Nothing is there. Click a dot, or the edge of a box or region.")
        _, layer, index = min(hits)
        shapes = getattr(self, layer)
        # Later corners would move up a place, and so renumber the plots.
        later = () if layer == "corners" else shapes[index + 1 :]
        return replace(self, **{layer: shapes[:index] + later})

    def tally(self) -> str:
        plants = _counted(self.points, "plant")
        if self.regions and (stray := len(self.points) - self._plants_in_regions()):
            plants += f" ({stray:,} outside the regions)"
        regions = _counted(self.regions, "region") + (" (and one not closed)" if self.outline else "")
        corners = f"{len(self.corners)} of {TRIAL_CORNERS} corners"
        return ", ".join([_counted(self.exemplars, "exemplar"), regions, plants, corners])

    def _plants_in_regions(self) -> int:
        return shapely.contains_xy(shapely.union_all(self.regions), shapely.get_coordinates(self.points)).sum()


def _counted(shapes: Shapes, noun: str) -> str:
    return f"{len(shapes):,} {noun}{'' if len(shapes) == 1 else 's'}"
