"""A trial's corners, as someone drew or surveyed them, in ground metres."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import AzimuthalEquidistantConversion

from geocount.errors import VectorError
from geocount.plots.vectors import Vectors, read_features, read_layer
from geocount.raster.imagery import Imagery
from geocount.tables import TABLE_SUFFIXES, read_table

EAST, NORTH = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
MAP_COLUMNS = [(*EAST, "easting", "x"), (*NORTH, "northing", "y")]
# These formats prescribe which way a polygon winds, so a writer may have reversed it.
IS_ANTICLOCKWISE = {".shp": False, ".zip": False, ".geojson": True, ".json": True, ".kml": True, ".kmz": True}
LARGEST_TRIAL_M = 20_000


@dataclass(frozen=True)
class Corners:
    name: str
    xy: np.ndarray
    """In drawing order: east and north in ground metres, or the layer's own units if it has no CRS."""
    crs: pyproj.CRS | None
    _ground_crs: pyproj.CRS | None
    _metres_per_unit: float
    may_be_reversed: bool
    is_y_down: bool = False
    """As in a photograph's pixels."""

    def layer(self, shapes: np.ndarray) -> gpd.GeoSeries:
        """Shapes on the ground, back in the CRS that the corners came in."""
        if self._ground_crs is not None:
            return gpd.GeoSeries(shapes, crs=self._ground_crs).to_crs(self.crs)
        return gpd.GeoSeries(shapely.transform(shapes, lambda xy: xy / self._metres_per_unit), crs=self.crs)

    def quad(self) -> np.ndarray:
        """The first two corners keep their places. The last two may have been drawn either way round."""
        if len(self.xy) != 4:
            raise VectorError(
                f"{self.name} has {len(self.xy)} corners. Give four points or a four-sided polygon, or else one point "
                "and --plot-size."
            )
        for order in ([0, 1, 2, 3], [0, 1, 3, 2]):
            polygon = shapely.Polygon(self.xy[order])
            if polygon.is_valid and len(polygon.convex_hull.exterior.coords) == 5:
                return self.xy[order]
        raise VectorError(f"The corners in {self.name} do not go around a field. Draw them in turn along its edge.")


def read_corners(source: Vectors, imagery: Imagery | None) -> Corners:
    if isinstance(source, str | Path) and Path(source).suffix.lower() in TABLE_SUFFIXES:
        name, table = str(source), _surveyed(Path(source).expanduser())
    else:
        name, table = read_layer(source, "corners")
    # A polygon ends where it began, and a double click repeats a point.
    xy = table.get_coordinates().drop_duplicates().to_numpy()
    if not len(xy):
        raise VectorError(f"{name} holds no shapes. Draw the corners, and save the layer's edits.")
    rings = table.explode().exterior.dropna()
    may_be_reversed = bool((rings.is_ccw == IS_ANTICLOCKWISE.get(Path(name).suffix.lower())).any())
    crs = table.crs
    # The corners themselves may lie beside a raster that is clipped to the trial.
    if imagery is not None and (len(xy) > 1 or crs is None):
        outline = gpd.GeoSeries([shapely.multipoints(xy).convex_hull], crs=crs)
        crs = read_features(outline, "corners", imagery.grid, imagery.name, name).table.crs
    if crs is None or crs.geodetic_crs is None:
        metres_per_unit = crs.axis_info[0].unit_conversion_factor if crs else 1.0
        is_y_down = imagery is not None and imagery.grid.transform.is_identity and xy[:, 1].mean() > 0
        return Corners(name, xy * metres_per_unit, crs, None, metres_per_unit, may_be_reversed, is_y_down)

    points = gpd.GeoSeries.from_xy(*xy.T, crs=crs)
    longitude, latitude = points.to_crs("EPSG:4326").get_coordinates().iloc[0]
    if abs(latitude) <= 90:
        ground_crs = ProjectedCRS(AzimuthalEquidistantConversion(latitude, longitude))
        on_ground = points.to_crs(ground_crs).get_coordinates().to_numpy()
        if np.abs(on_ground).max() < LARGEST_TRIAL_M:
            return Corners(name, on_ground, crs, ground_crs, 1.0, may_be_reversed)
    raise VectorError(
        f"In {crs.name}, the corners in {name} are not within {LARGEST_TRIAL_M // 1000} km of each other on the Earth. "
        "Assign the right CRS, or give --ortho."
    )


def _surveyed(path: Path) -> gpd.GeoDataFrame:
    """Eastings and northings have no CRS until imagery gives them one."""
    rows = read_table(path, MAP_COLUMNS, VectorError)
    if all(row.text("corner").isdecimal() for row in rows):
        rows.sort(key=lambda row: row.number("corner"))
    xy = [[row.number(next(filter(row.has, names))) for names in MAP_COLUMNS] for row in rows]
    crs = "EPSG:4326" if rows and any(map(rows[0].has, EAST)) else None
    return gpd.GeoDataFrame(geometry=shapely.points(np.reshape(xy, (-1, 2))), crs=crs)
