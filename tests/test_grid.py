"""Plot grids: their geometry, their numbering, and nudging them onto the crop."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapely import affinity
from support import UTM, dotted, on_map, shared, write_raster
from typer.testing import CliRunner

import geocount
from geocount.cli import app
from geocount.errors import GeocountError, OutputError

ORIGIN = np.array([500_000, 5_400_000])
# North-west, north-east, south-east, south-west of a field 6 m wide and 10 m long.
FIELD = np.array([[0, 10], [6, 10], [6, 0], [0, 0]])
UTM_SCALE = 0.9996


def points(xy):
    return gpd.GeoDataFrame(geometry=shapely.points(ORIGIN + xy), crs=UTM)


def as_seen(plots, ranges):
    """The IDs as on a map with north up."""
    centres = plots.centroid.get_coordinates().round(2)
    return (
        plots["plot_id"][centres.sort_values(["y", "x"], ascending=[False, True]).index].to_numpy().reshape(ranges, -1)
    )


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 360), st.booleans(), st.integers(0, 99))
def test_plots_partition_any_field(ranges, rows, turn, serpentine, seed):
    skewed = FIELD + np.random.default_rng(seed).uniform(-1, 1, (4, 2))
    field = affinity.rotate(shapely.Polygon(ORIGIN + skewed), turn)
    plots = geocount.grid(gpd.GeoSeries([field], crs=UTM), ranges=ranges, rows=rows, serpentine=serpentine)
    assert plots["plot_id"].tolist() == list(range(1, ranges * rows + 1))
    assert len(plots.groupby(["range", "row"])) == ranges * rows
    assert plots.area.sum() == pytest.approx(field.area, rel=1e-6)
    assert plots.union_all().symmetric_difference(field).area < 1e-4
    if serpentine:
        assert (np.abs(np.diff(plots[["range", "row"]], axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[1, 2, 3], [4, 5, 6]]),
        ({"serpentine": True}, [[1, 2, 3], [6, 5, 4]]),
        ({"start": "SW"}, [[4, 5, 6], [1, 2, 3]]),
        ({"start": "se", "serpentine": True}, [[4, 5, 6], [3, 2, 1]]),
        ({"start": "ne", "direction": "row"}, [[5, 3, 1], [6, 4, 2]]),
        ({"direction": "row", "serpentine": True}, [[1, 4, 5], [2, 3, 6]]),
        ({"first_id": 101, "id_step": 100}, [[101, 102, 103], [201, 202, 203]]),
    ],
)
def test_numbering(options, expected):
    assert as_seen(geocount.grid(points(FIELD), ranges=2, rows=3, **options), 2).tolist() == expected


def test_the_first_side_is_a_range_unless_transposed(caplog):
    in_turn = geocount.grid(points(FIELD), ranges=2, rows=3)
    for order, transpose in (([0, 1, 3, 2], False), ([0, 3, 2, 1], True)):
        plots = geocount.grid(points(FIELD[order]), ranges=2, rows=3, transpose=transpose)
        assert plots.geom_equals_exact(in_turn, 1e-6).all()
    assert not caplog.text
    geocount.grid(points(FIELD[[0, 3, 2, 1]]), ranges=4, rows=3)
    assert "add --transpose" in caplog.text


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "+proj=tmerc +lon_0=9 +datum=WGS84 +units=us-ft"])
def test_sizes_alleys_and_buffers_are_ground_metres(crs):
    corner = points(FIELD[:1]).to_crs(crs)
    plots = geocount.grid(corner, ranges=3, rows=4, plot_size="5x1.5m", alleys=(1, 0.3), rotation=30, buffer="0.5,0.1")
    assert plots.crs == corner.crs
    assert plots["sown_m2"].to_numpy() == pytest.approx(7.5)
    geod, in_degrees = pyproj.Geod(ellps="WGS84"), plots.to_crs(4326).geometry
    assert abs(geod.geometry_area_perimeter(in_degrees[5])[0]) == pytest.approx(4 * 1.3, rel=1e-3)
    for neighbour, bearing, metres in ((1, 120, 1.8), (4, 30, 6)):
        measured = geod.inv(*in_degrees[0].centroid.coords[0], *in_degrees[neighbour].centroid.coords[0])
        assert (measured[0], measured[2]) == pytest.approx((bearing, metres), abs=0.01)


def test_corners_are_those_of_the_outer_plots():
    plots = geocount.grid(points(FIELD * UTM_SCALE), ranges=2, rows=3, alleys="1,0.3")
    assert plots.total_bounds - np.tile(ORIGIN, 2) == pytest.approx(np.array([0, 0, 6, 10]) * UTM_SCALE, abs=1e-4)
    assert plots.attrs == pytest.approx({"plot_length_m": 4.5, "plot_width_m": 1.8, "bearing": 180}, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [("field.shp", [1, 0, 3, 2], {}), ("field.geojson", [0, 1, 2, 3], {"RFC7946": "YES", "COORDINATE_PRECISION": 12})],
)
def test_a_polygon_that_its_format_reversed_needs_the_rows_bearing(tmp_path, name, order, options):
    gpd.GeoSeries([shapely.Polygon(ORIGIN + FIELD[order])], crs=UTM).to_file(tmp_path / name, **options)
    with pytest.raises(GeocountError, match=r"may have reversed.*--rotation.*90 or 0"):
        geocount.grid(tmp_path / name, ranges=2, rows=3)
    plots = geocount.grid(tmp_path / name, ranges=2, rows=3, rotation=165).to_crs(UTM)
    assert plots.geom_equals_exact(geocount.grid(points(FIELD[order]), ranges=2, rows=3), 1e-3).all()


def test_a_polygon_that_winds_against_its_formats_rule_is_as_drawn(tmp_path):
    gpd.GeoSeries([shapely.Polygon(ORIGIN + FIELD)], crs=UTM).to_file(tmp_path / "field.geojson")
    assert as_seen(geocount.grid(tmp_path / "field.geojson", ranges=2, rows=3), 2).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_numbered_eastings_around_a_clipped_raster(dots, tmp_path):
    xy = ORIGIN + np.array([[3, -3], [-1, -3], [-1, 1], [3, 1]])
    pd.DataFrame({"Corner": [3, 4, 1, 2], "Easting": xy[:, 0], "Northing": xy[:, 1]}).to_csv(tmp_path / "corners.csv")
    plots = geocount.grid(tmp_path / "corners.csv", ranges=2, rows=3, ortho=dots, buffer=0.1)
    assert as_seen(plots, 2).tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("y_sign", [1, -1])
def test_north_is_the_top_of_a_photograph(tmp_path, y_sign):
    Image.fromarray(dotted((100, 100), []).T).save(tmp_path / "photo.png")
    corners = gpd.GeoSeries(shapely.points(FIELD * (10, 10 * y_sign)))
    first = geocount.grid(corners, ranges=2, rows=3, start="nw", ortho=tmp_path / "photo.png").centroid[0]
    assert (first.x, abs(first.y)) == pytest.approx((10, 25))


def test_surveyed_corners_in_a_table(tmp_path):
    lines = [f"{point.y:.10f};{point.x:.10f}".replace(".", ",") for point in points(FIELD).to_crs(4326).geometry]
    (tmp_path / "corners.csv").write_text("\n".join(["RTK survey", "Lat;Lon", *lines]))
    plots = geocount.grid(tmp_path / "corners.csv", ranges=2, rows=3).to_crs(UTM)
    assert plots.geom_equals_exact(geocount.grid(points(FIELD), ranges=2, rows=3), 1e-3).all()


@pytest.mark.parametrize(
    ("corners", "options", "message"),
    [
        (FIELD[:3], {}, "has 3 corners"),
        (FIELD[[0, 2, 1, 3]], {}, "do not go around"),
        (FIELD * 10_000, {}, "not within 20 km"),
        (FIELD @ [[1, 1], [-1, 1]], {"start": "nw"}, "lies diagonally"),
        (FIELD, {"rows": 0}, "at least 1"),
        (FIELD, {"rows": 10**6}, "at most 1,000,000"),
        (FIELD, {"buffer": "0.5,1.1"}, "--buffer leaves nothing"),
        (FIELD, {"buffer": "0,5"}, "one number or two"),
        (FIELD, {"alleys": "-1"}, "Give metres"),
        (FIELD, {"alleys": "300mm"}, "Give metres"),
        (FIELD, {"id_step": 2}, "a range has 3 plots"),
        (FIELD, {"rotation": 45}, "along no side"),
        (FIELD, {"rotation": 0, "transpose": True}, "Leave out --transpose"),
        (FIELD, {"plot_size": (5, 2)}, "takes one corner"),
        (FIELD, {"nudge": True}, "--ortho"),
        (FIELD, {"out": "plots.shp"}, ".gpkg or .geojson"),
    ],
)
def test_refusals(corners, options, message):
    with pytest.raises(GeocountError, match=message):
        geocount.grid(points(corners), **{"ranges": 2, "rows": 3} | options)


def test_the_command_writes_plots_and_a_preview(dots, tmp_path):
    on_map([shapely.Polygon([(0, 0), (240, 0), (240, 192), (0, 192)])]).to_file(tmp_path / "corners.gpkg")
    command = ["grid", "--corners", str(tmp_path / "corners.gpkg"), "--ranges", "2", "--rows", "5"]
    command += ["--ortho", str(dots), "-o", str(tmp_path / "plots.geojson")]
    assert "0.96 m long and 0.48 m wide" in CliRunner().invoke(app, command).output
    assert gpd.read_file(tmp_path / "plots.geojson")["row"].tolist() == [1, 2, 3, 4, 5] * 2
    red, green, _ = np.asarray(Image.open(tmp_path / "plots.png").convert("RGB")).astype(int).T
    across, down = np.nonzero(red - green > 150)
    assert across.max() < red.shape[0] / 4
    assert down.max() < red.shape[1] * 0.55
    assert isinstance(CliRunner().invoke(app, command).exception, OutputError)


def planted(tmp_path, offsets_px, guard=0):
    """Three ranges of six plots, 120 pixels wide and 300 long, with crop rows at the offsets."""
    xs = [120 * (1 + plot) + offset - 3 for plot in range(-guard, 6 + guard) for offset in offsets_px]
    ys = [120 + 300 * plot + along - 3 for plot in range(3) for along in range(42, 259, 9)]
    kept = np.random.default_rng(0).random((len(xs), len(ys))) < 0.85
    pixels = dotted((1140, 960), [(xs[i], ys[j]) for i, j in np.argwhere(kept)])
    return write_raster(tmp_path / "trial.tif", pixels), np.array([[120, 120], [840, 120], [840, 1020], [120, 1020]])


def nudge(ortho, corners_px):
    return geocount.grid(on_map(shapely.points(corners_px)), ranges=3, rows=6, ortho=ortho, nudge=True)


def farthest_m(plots, corners_px):
    exact = geocount.grid(on_map(shapely.points(corners_px)), ranges=3, rows=6)
    return (plots.centroid.get_coordinates() - exact.centroid.get_coordinates()).abs().max().tolist()


def test_a_nudge_undoes_a_shift_and_rough_corners(tmp_path, caplog):
    ortho, corners = planted(tmp_path, [35, 60, 85])
    plots = nudge(ortho, corners + np.array([[35, -50], [20, -70], [28, -40], [42, -60]]))
    across, along = farthest_m(plots, corners)
    assert across < 0.06
    assert along < 0.15
    assert (plots.attrs["moved_east_m"], plots.attrs["moved_north_m"]) == pytest.approx((-0.31, -0.55), abs=0.08)
    assert not caplog.text


def test_among_even_rows_the_trials_edge_tells_which_gap_is_a_border(tmp_path, caplog):
    ortho, corners = planted(tmp_path, [30, 90])
    assert farthest_m(nudge(ortho, np.add(corners, (40, 0))), corners)[0] < 0.06
    assert not caplog.text


def test_even_rows_between_guard_rows_take_the_nearest_gap_and_say_so(tmp_path, caplog):
    ortho, corners = planted(tmp_path, [30, 90], guard=1)
    assert farthest_m(nudge(ortho, np.add(corners, (15, 0))), corners)[0] < 0.06
    assert "nearest gap" in caplog.text


def test_a_grid_on_bare_soil_stays(tmp_path, caplog):
    ortho, corners = planted(tmp_path, [])
    assert nudge(ortho, corners).attrs["moved_at_most_m"] < 1e-9
    assert "too little green" in caplog.text


def test_a_nudge_finds_the_plots_of_a_real_trial_while_it_is_green():
    folder = shared("data/scenes/soy-season")
    drawn = gpd.read_file(folder / "plots.geojson")
    corners = shapely.get_coordinates(drawn.union_all().minimum_rotated_rectangle)[:4]
    options = {"ranges": 8, "rows": 5, "transpose": True, "nudge": True, "ortho": min(folder.glob("*.tif"))}
    found = [
        geocount.grid(gpd.GeoSeries(shapely.points(corners + shift), crs=drawn.crs), **options).centroid
        for shift in np.array([[0.8, 0.25], [-0.6, -0.2]])
    ]
    assert found[0].distance(found[1]).max() < 0.2
    assert shapely.distance(found[0].to_numpy()[:, None], drawn.centroid.to_numpy()).min(axis=1).max() < 0.5
    ripe = options | {"ortho": max(folder.glob("*.tif"))}
    assert geocount.grid(gpd.GeoSeries(shapely.points(corners), crs=drawn.crs), **ripe).attrs["moved_at_most_m"] == 0
