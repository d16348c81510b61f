"""Reading vector files, and placing their shapes on a raster."""

import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from geocount.errors import VectorError
from geocount.raster.grid import Grid, apply

Vectors: TypeAlias = str | Path | gpd.GeoDataFrame | gpd.GeoSeries
MAX_FEATURES = 5_000_000
LAYER_SUFFIXES = (".gpkg", ".geojson")
_NULLABLE = {"int16": "Int16", "int32": "Int32", "int64": "Int64", "bool": "boolean"}


@dataclass(frozen=True)
class Features:
    name: str
    table: gpd.GeoDataFrame
    """As read, but with its CRS settled."""
    in_pixels: np.ndarray
    """Valid, flat shapes in the raster's pixel coordinates."""


def read_layer(source: Vectors, role: str) -> tuple[str, gpd.GeoDataFrame]:
    """What to call the layer in messages, and its table."""
    if isinstance(source, gpd.GeoSeries):
        source = gpd.GeoDataFrame(geometry=source)
    if isinstance(source, gpd.GeoDataFrame):
        name, table = f"the {role} table", source.copy()
    elif isinstance(source, str | Path):
        name, table = str(source), _read_file(str(source), role)
    else:
        raise VectorError(f"The {role} are a {type(source).__name__}. Give a path or a GeoDataFrame.")
    if table.empty or not isinstance(table, gpd.GeoDataFrame) or table.active_geometry_name is None:
        raise VectorError(f"{name} holds no shapes. Draw the {role}, and save the layer's edits.")
    return name, table


def read_features(source: Vectors, role: str, grid: Grid, raster_name: str, name: str | None = None) -> Features:
    """Read plots, exemplars or labels, of which at least one must lie on the raster."""
    own_name, table = read_layer(source, role)
    name = name or own_name
    placements = [(crs, _in_pixels(table, crs, grid, mirror)) for crs, mirror in _readings(table, grid)]
    footprint = shapely.box(0, 0, *grid.size_xy)
    fitting = [(crs, shapes) for crs, shapes in placements if _fits(shapes, footprint)]
    if len(fitting) > 1:
        raise VectorError(f"{name} has no CRS, and fits {raster_name} in more than one way. Assign its CRS.")
    if not fitting:
        corners = apply(grid.transform, grid.corners_xy)
        raise VectorError(
            f"None of the {role} in {name} lies on {raster_name}. They span {_span(table.total_bounds, table.crs)}, "
            f"and the raster {_span(np.hstack([corners.min(0), corners.max(0)]), grid.crs)}. "
            "Check that they are for this flight, and that each file has the right CRS."
        )
    crs, shapes = fitting[0]
    return Features(name, table.set_crs(crs, allow_override=True), shapes)


def require_polygons(features: Features, role: str) -> np.ndarray:
    """The shapes, with any lines that repair or a mixed collection left beside their polygons dropped."""
    shapes = features.in_pixels.copy()
    for index in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        shapes[index] = shapely.union_all([part for part in shapes[index].geoms if part.area > 0])
    drawn = features.table.geometry.to_numpy()
    if (wrong := np.flatnonzero(np.isin(shapely.get_dimensions(drawn), (0, 1)) & ~shapely.is_empty(drawn))).size:
        raise VectorError(
            f"Feature {wrong[0] + 1} of {features.name} is a {drawn[wrong[0]].geom_type}. Draw the {role} as polygons."
        )
    return shapes


def near_raster(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """Which shapes belong in a picture. One layer may hold the plots of several fields."""
    return shapely.dwithin(shapes, shapely.box(0, 0, *grid.size_xy), grid.size_xy.max() / 4)


def box_around(shapes: np.ndarray, margin_share: float = 0.04) -> np.ndarray:
    bounds = shapely.total_bounds(shapes)
    return bounds + margin_share * (bounds[2:] - bounds[:2]).max() * np.array([-1, -1, 1, 1])


def write_layer(table: gpd.GeoDataFrame, path: Path, **options: str) -> None:
    """A GeoPackage in the table's CRS, or GeoJSON, which RFC 7946 puts in WGS 84."""
    on_earth = table.crs is not None and table.crs.geodetic_crs is not None
    # Layers without a CRS are written on purpose.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if path.suffix.lower() == ".gpkg":
            # QGIS 3.22 warns of later GeoPackage versions.
            pyogrio.write_dataframe(table, path, driver="GPKG", use_arrow=True, VERSION="1.2", **options)
        else:
            table = table.to_crs("EPSG:4326") if on_earth else table
            table.to_file(path, driver="GeoJSON", index=False, RFC7946=on_earth, COORDINATE_PRECISION=9)


def _read_file(source: str, role: str) -> gpd.GeoDataFrame:
    """`field.gpkg|layername=plots` names a layer, as in QGIS."""
    location, _, layer = source.partition("|layername=")
    path = Path(location).expanduser()
    if not path.exists():
        raise VectorError(f"The {role} file {location} does not exist. Check the path.")
    dataset = str(path)
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            return gpd.read_parquet(path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                folders = {
                    str(PurePosixPath(name).parent)
                    for name in archive.namelist()
                    if re.search(r"(^|/)[^./][^/]*\.shp$", name, re.IGNORECASE)
                }
            dataset = f"/vsizip/{path}/{folders.pop()}".removesuffix("/.") if len(folders) == 1 else dataset
        layers = [str(name) for name, geometry_type in pyogrio.list_layers(dataset) if geometry_type]
        if len(layers) > 1 and layer not in layers:
            raise VectorError(
                f"{location} has the layers {', '.join(layers)}. Say which holds the {role}: "
                f'"{location}|layername={layers[0]}".'
            )
        layer_name = layer or next(iter(layers), None)
        info = pyogrio.read_info(dataset, layer=layer_name)
        if info["features"] > MAX_FEATURES:
            raise VectorError(
                f"{location} has {info['features']:,} features, past the limit of {MAX_FEATURES:,}. Split it."
            )
        # IDs such as 2024-01-02 or 1:10 are text, not dates.
        options = {"DATE_AS_STRING": "YES"} if info["driver"] == "GeoJSON" else {}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = pyogrio.read_dataframe(
                dataset, layer=layer_name, fid_as_index=True, on_invalid="fix", datetime_as_string=True, **options
            )
    except (DataSourceError, DataLayerError, ValueError, OSError) as error:
        cause = re.sub(r";? It might help.*", "", str(error), flags=re.DOTALL).rstrip(". ")
        raise VectorError(
            f"Cannot read the {role} in {location}: {cause}. Save them as GeoPackage or GeoJSON."
        ) from error
    # GDAL hides a GeoPackage's key and a GeoJSON feature's id, either of which may be the plot's number.
    numbered = info["driver"] == "GeoJSON" and table.index.tolist() != list(range(len(table)))
    key = info["fid_column"] or ("id" if numbered else "fid")
    table = table.rename_axis(key).reset_index(drop=key.lower() in ("fid", "ogc_fid") or key in table.columns)
    # One empty cell would otherwise turn plot 101 into 101.0.
    declared = zip(info["fields"], info["dtypes"], strict=True)
    return table.astype(
        {field: _NULLABLE[dtype] for field, dtype in declared if dtype in _NULLABLE and table[field].dtype.kind == "f"}
    )


def _readings(table: gpd.GeoDataFrame, grid: Grid) -> list[tuple[pyproj.CRS | None, bool]]:
    """What the coordinates could mean: a CRS, and whether y is mirrored."""
    if grid.crs is None and grid.transform.is_identity:
        # QGIS draws a photograph below the x axis.
        return [(None, bool(table.total_bounds[[1, 3]].mean() < 0))]
    if grid.crs is not None and not grid.is_on_earth:
        return [(grid.crs, False)]
    could_be_degrees = bool((np.abs(table.total_bounds) <= (360, 90, 360, 90)).all())
    # GeoJSON without a crs member claims degrees, whatever it holds.
    if table.crs is not None and table.crs.geodetic_crs and (could_be_degrees or not table.crs.is_geographic):
        return [(table.crs, False)]
    degrees = [(pyproj.CRS("EPSG:4326"), False)] if could_be_degrees and grid.crs and grid.crs.is_projected else []
    return [(grid.crs, False), *degrees]


def _in_pixels(table: gpd.GeoDataFrame, crs: pyproj.CRS | None, grid: Grid, mirror: bool) -> np.ndarray:
    geometry = table.geometry.set_crs(crs, allow_override=True)
    shapes = (geometry if grid.crs in (crs, None) else geometry.to_crs(grid.crs)).to_numpy()
    with np.errstate(invalid="ignore"):
        shapes = shapely.transform(shapes, lambda xy: apply(~grid.transform, xy * (1, -1 if mirror else 1)))
    coordinates, owners = shapely.get_coordinates(shapes, return_index=True)
    shapes[owners[~np.isfinite(coordinates).all(axis=1)]] = None
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def _fits(shapes: np.ndarray, footprint: shapely.Polygon) -> bool:
    """Polygons far smaller than a pixel are degrees taken for pixels or metres."""
    speck = (shapely.get_dimensions(shapes) == 2) & (shapely.area(shapes) < 0.01)
    return bool((shapely.intersects(shapes, footprint) & ~speck).any())


def _span(bounds: np.ndarray, crs: pyproj.CRS | None) -> str:
    left, bottom, right, top = bounds
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g} ({crs.name if crs else 'no CRS'})"
