"""Drawing exemplars, regions, plants and a trial's corners in Jupyter."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import shapely

from geocount.errors import OutputError, VectorError
from geocount.outputs import check_destination, publish
from geocount.plots.vectors import Vectors, read_features, require_polygons, write_layer
from geocount.raster.bands import BandsOption
from geocount.raster.grid import Grid, apply
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import Ortho, as_imagery
from geocount.views.sketch import LAYERS, TRIAL_CORNERS, Shapes, Sketch

if TYPE_CHECKING:
    from geocount.views.sketch_pad import SketchPad


class Labels:
    """Display it to draw. Each layer is a new GeoDataFrame, in the raster's CRS, of what is drawn at that moment."""

    def __init__(self, pad: "SketchPad", grid: Grid) -> None:
        self._pad, self._grid = pad, grid
        self._layers_with_files = {layer for layer in LAYERS if getattr(pad.sketch, layer)}

    @property
    def exemplars(self) -> gpd.GeoDataFrame:
        """Boxes around single plants."""
        return self._on_map(self._pad.sketch.exemplars)

    @property
    def regions(self) -> gpd.GeoDataFrame:
        """Polygons inside which every plant is clicked."""
        return self._on_map(self._pad.sketch.regions)

    @property
    def points(self) -> gpd.GeoDataFrame:
        """A point per clicked plant."""
        return self._on_map(self._pad.sketch.points)

    @property
    def corners(self) -> gpd.GeoDataFrame:
        """The trial's corners, in the order of the clicks."""
        return self._on_map(self._pad.sketch.corners)

    def save(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Write exemplars.gpkg, regions.gpkg, points.gpkg and corners.gpkg, leaving out layers that were never used."""
        folder, sketch = Path(folder).expanduser(), self._pad.sketch
        # A layer that was erased is written empty, so that its old file does not outlive it.
        layers = [layer for layer in LAYERS if getattr(sketch, layer) or layer in self._layers_with_files]
        if not layers:
            raise OutputError(f"Nothing is drawn, so there is nothing to save in {folder}. Display the labels to draw.")
        writers = {f"{layer}.gpkg": partial(write_layer, self._on_map(getattr(sketch, layer))) for layer in layers}
        check_destination(folder, writers, overwrite, inputs=[])
        publish(folder, writers, marker=next(iter(writers)))
        self._layers_with_files.update(layers)
        self._pad.mark_saved(sketch)
        return folder

    def _on_map(self, shapes: Shapes) -> gpd.GeoDataFrame:
        placed = shapely.transform(np.array(shapes, object), partial(apply, self._grid.transform))
        return gpd.GeoDataFrame(geometry=placed, crs=self._grid.crs)

    def __repr__(self) -> str:
        return f"Labels({self._pad.sketch.tally()})"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self._pad.widget._repr_mimebundle_(**options) | {"text/plain": repr(self)}


def label(
    ortho: Ortho,
    bands: BandsOption = None,
    exemplars: Vectors | None = None,
    regions: Vectors | None = None,
    points: Vectors | None = None,
    corners: Vectors | None = None,
) -> Labels:
    """A map on which to box exemplars, outline regions, click plants and click a trial's corners.

    Args:
        ortho: An orthomosaic or photograph, as for `count`.
        bands: The numbers of the red, green and blue bands, from 1.
        exemplars, regions, points, corners: Earlier work to go on with, as vector files or GeoDataFrames.
    """
    # Here, so that a missing extra fails this call and not the import.
    from geocount.views.sketch_pad import SketchPad

    imagery = as_imagery(ortho, bands)
    sources = zip(LAYERS, (exemplars, regions, points, corners), strict=True)
    sketch = Sketch(**{layer: _read_shapes(source, layer, imagery) for layer, source in sources})
    return Labels(SketchPad(imagery, sketch), imagery.grid)


def _read_shapes(source: Vectors | None, layer: str, imagery: Imagery) -> Shapes:
    if source is None or (isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries) and source.empty):
        return ()
    features = read_features(source, layer, imagery.grid, imagery.name)
    are_polygons = layer in ("exemplars", "regions")
    parts = shapely.get_parts(require_polygons(features, layer) if are_polygons else features.in_pixels)
    parts = parts[~shapely.is_empty(parts)]
    if are_polygons:
        return tuple(parts)
    if (shapely.get_dimensions(parts) == 1).any():
        raise VectorError(f"{features.name} holds lines. Give the {layer} as points.")
    if layer == "corners" and (len(parts) > TRIAL_CORNERS or shapely.area(parts).any()):
        raise VectorError(f"{features.name} holds other shapes than a trial's corners. Give up to four points.")
    return tuple(shapely.centroid(parts))
