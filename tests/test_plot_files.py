"""Plots and exemplars as users' software writes them."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from support import UTM, dotted, lattice, on_map, shared, stand_in, write_raster

import geocount
from geocount.errors import VectorError
from geocount.plots.boxes import read_boxes
from geocount.raster.ortho import as_imagery
from geocount.tables import read_table

PLOTS = on_map([(120, 96, 240, 192), (0, 0, 48, 48)], plot=["007", "010"])


def counts(raster, plots, **options):
    return geocount.count(raster, model=stand_in(), plots=plots, **options).plots


def without_crs_member(table, path):
    table.to_file(path)
    path.write_text(json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "crs"}))


def without_prj(table, path):
    table.to_file(path)
    path.with_suffix(".prj").unlink()


def zipped_with_its_folder(path):
    (path.parent / "plots").mkdir()
    PLOTS.to_file(path.parent / "plots/plots.shp")
    shutil.make_archive(path.with_suffix(""), "zip", path.parent, "plots")


WRITERS = {
    "folder.zip": zipped_with_its_folder,
    "two-geometries.parquet": lambda path: PLOTS.assign(middle=PLOTS.centroid, age=pd.Timedelta(3, "D")).to_parquet(
        path
    ),
    "rfc.geojson": lambda path: PLOTS.to_file(path, RFC7946=True, COORDINATE_PRECISION=10),
    "projected.geojson": PLOTS.to_file,
    "undeclared.geojson": lambda path: without_crs_member(PLOTS, path),
    "mercator.gpkg": lambda path: PLOTS.to_crs("EPSG:3857").to_file(path),
    "heights.gpkg": lambda path: PLOTS.set_geometry(PLOTS.force_3d(412)).to_file(path),
    "plots.shp": PLOTS.to_file,
    "plots.shp.zip": lambda path: PLOTS.to_file(path, driver="ESRI Shapefile"),
    "no-crs.shp": lambda path: without_prj(PLOTS, path),
    "no-crs-degrees.shp": lambda path: without_prj(PLOTS.to_crs("EPSG:4326"), path),
    "plots.kml": lambda path: PLOTS.to_crs("EPSG:4326").to_file(path),
    "plots.parquet": PLOTS.to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_table(dots, tmp_path, name):
    WRITERS[name](tmp_path / name)
    counts(dots, tmp_path / name, out=tmp_path / "out")
    table = gpd.read_file(tmp_path / "out/plots.geojson")
    assert table["plot"].tolist() == ["007", "010"]
    np.testing.assert_allclose(table["count"], [20, 4], atol=0.02)
    np.testing.assert_allclose(table["area_m2"], [1.153, 0.2306], rtol=2e-3)


def test_several_layers_need_a_choice(dots, tmp_path):
    for layer, table in (("trial", PLOTS), ("border", PLOTS[1:])):
        table.to_file(tmp_path / "a.gpkg", layer=layer)
    with pytest.raises(VectorError, match="trial, border"):
        counts(dots, tmp_path / "a.gpkg")
    assert counts(dots, f"{tmp_path}/a.gpkg|layername=border")["plot"].tolist() == ["010"]


def test_a_missing_crs_that_fits_in_two_ways_is_refused(tmp_path):
    path = write_raster(tmp_path / "a.tif", dotted((192, 240), []), Affine(1, 0, -100, 0, -1, 100), "EPSG:3857")
    with pytest.raises(VectorError, match="more than one way"):
        counts(path, gpd.GeoSeries([shapely.box(0, 0, 40, 40)]))


def test_odd_shapes_and_plots_off_the_imagery(dots):
    shapes = [
        shapely.MultiPolygon([shapely.box(0, 0, 24, 24), shapely.box(48, 48, 96, 72)]),
        shapely.box(0, 0, 72, 72).difference(shapely.box(24, 24, 48, 48)),
        shapely.Polygon([(0, 0), (48, 48), (48, 24), (24, 24), (24, 0)]).union(shapely.box(0, 0, 24, 24)),
        shapely.Polygon([(0, 0), (24, 0), (24, 48), (48, 48), (48, 24), (0, 24)]),
        (192, 0, 288, 48),
        (240, 0, 300, 48),
        (9000, 0, 9048, 48),
    ]
    plots = pd.concat([on_map(shapes), gpd.GeoDataFrame(geometry=[None], crs=UTM)])
    table = counts(dots, plots)
    np.testing.assert_allclose(table["count"].iloc[[0, 1, 3, 4]], [3, 8, 2, 4], atol=0.01)
    assert table["count"].iloc[5:].isna().all()
    np.testing.assert_allclose(table["coverage"], [1, 1, 1, 1, 0.5, 0, 0, 0], atol=1e-4)
    assert table["flags"].tolist() == [""] * 4 + ["partly_covered"] + ["no_imagery"] * 3
    assert table["density_m2"].iloc[4] == pytest.approx(table["density_m2"].iloc[0], rel=0.01)


def test_fractions_of_cells_are_exact(tmp_path):
    pixels = dotted((192, 240), [])
    pixels[1] += 36
    triangle = shapely.Polygon([(3.3, 7.1), (201.7, 40.9), (77.7, 150.2)])
    table = counts(write_raster(tmp_path / "a.tif", pixels), on_map([triangle]))
    assert table["count"][0] == pytest.approx(triangle.area / 100, rel=1e-4)


def test_every_column_survives_and_text_stays_text(dots, tmp_path):
    columns = {
        "Count": [18, 5],
        "rep": pd.array([101, None], "Int64"),
        "sown": ["2026-05-01", "1:10"],
        "note": ["=1+1", "-N"],
    }
    PLOTS.assign(**columns).to_file(tmp_path / "in.geojson")
    counts(dots, tmp_path / "in.geojson", plot_id="PLOT", out=tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/plots.csv", dtype=str, keep_default_na=False)
    assert table.iloc[:, :5].to_dict("list") == {
        "plot": ["007", "010"],
        "Count_input": ["18", "5"],
        "rep": ["101", ""],
        "sown": ["2026-05-01", "1:10"],
        "note": ["'=1+1", "'-N"],
    }
    features = json.loads((tmp_path / "out/plots.geojson").read_text())["features"]
    assert [feature["properties"]["note"] for feature in features] == ["=1+1", "-N"]


def test_a_geodataframes_named_index_is_kept(dots, tmp_path):
    counts(dots, PLOTS.set_index("plot"), out=tmp_path / "indexed")
    assert pd.read_csv(tmp_path / "indexed/plots.csv", dtype=str)["plot"].tolist() == ["007", "010"]


@pytest.mark.parametrize(
    ("name", "options", "column"),
    [("a.gpkg", {"FID": "number"}, "number"), ("a.geojson", {"ID_FIELD": "number"}, "id")],
)
def test_plot_numbers_stored_as_keys_are_kept(dots, tmp_path, name, options, column):
    PLOTS.assign(number=[107, 208]).to_file(tmp_path / name, **options)
    assert counts(dots, tmp_path / name)[column].tolist() == [107, 208]


def test_shapes_drawn_on_a_photograph_in_qgis(tmp_path):
    path = write_raster(tmp_path / "a.png", dotted((192, 240), lattice((96, 240))), None, None, driver="PNG")
    assert counts(path, gpd.GeoSeries([shapely.box(0, -96, 240, 0)]))["count"][0] == pytest.approx(40, abs=0.01)
    with pytest.raises(VectorError, match="None of the plots"):
        counts(path, PLOTS.to_crs("EPSG:4326"))


def test_real_plot_files():
    for date in ("20180815", "20180914"):
        folder = shared("data/scenes/soy-season")
        table = counts(folder / f"{date}_Lamberton_clipped.tif", folder / "plots.geojson", resolution="10cm")
        assert len(table) == 40
        assert (table["coverage"] > 0.9).all()


@pytest.mark.parametrize(
    "text",
    [
        "xmin,ymin,xmax,ymax\n10.5,20,40,50\n",
        "\ufeffBoxes of 3 May\r\n\r\nXMin;Y_min; XMAX ;ymax;\r\n10,5;20;40;50;\r\n;;;;\r\n",
        'ymax\txmax\tnote\tymin\txmin\n50\t40\t"a\tb"\t20\t10.5',
    ],
)
def test_a_table_of_boxes_as_people_save_it(dots, tmp_path, text):
    (tmp_path / "boxes.csv").write_bytes(text.encode())
    assert [box.xyxy.tolist() for box in read_boxes(tmp_path / "boxes.csv", as_imagery(dots))] == [[10.5, 20, 40, 50]]


@pytest.mark.parametrize(
    ("text", "value"), [("1,100.5", 1100.5), ("1.100,5", 1100.5), ("1 100,5", 1100.5), ("1 100", 1100)]
)
def test_thousands_that_cannot_be_decimals(tmp_path, text, value):
    (tmp_path / "a.csv").write_text(f"x;y\n{text};2\n")
    assert read_table(tmp_path / "a.csv", ["x", "y"], VectorError)[0].number("x") == value


def test_an_ambiguous_number_is_refused(dots, tmp_path):
    (tmp_path / "boxes.csv").write_text("xmin;ymin;xmax;ymax\n1.020;20;1.050;50\n")
    with pytest.raises(VectorError, match=r"row 2: xmin is '1\.020'"):
        read_boxes(tmp_path / "boxes.csv", as_imagery(dots))


def test_exemplars_from_another_flight_keep_their_size_on_the_ground(dots, tmp_path):
    write_raster(tmp_path / "coarse.tif", dotted((96, 120), []), Affine(0.02, 0, 500_000, 0, -0.02, 5_400_000))
    (tmp_path / "boxes.csv").write_text("image,xmin,ymin,xmax,ymax\ncoarse.tif,10,10,22,22\n")
    result = geocount.count(dots, model=stand_in(), exemplars=tmp_path / "boxes.csv")
    assert result.run["settings"]["zoom_xy"][1] == pytest.approx(6 / 24)
