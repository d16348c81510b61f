"""The notebook widgets, sent the messages that a browser sends."""

import base64
import io
import sys
from functools import partial

import geopandas as gpd
import ipyleaflet
import ipywidgets
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from support import CENTIMETRE, DOT_PX, UTM, dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.errors import OutputError, VectorError
from geocount.raster.grid import apply
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import as_imagery
from geocount.training.adapt.regions import read_flight
from geocount.views import imagery_map, pyramid

SHAPE_YX = (192, 240)
PLANTS = np.array(lattice(SHAPE_YX)) + DOT_PX / 2
BOX = (9, 9, 15, 15)
REGION = [(2, 2), (98, 3), (97, 49), (3, 48)]
CORNERS = [(230, 10), (230, 180), (10, 180), (10, 10)]
GRIDS = {
    "rotated": (Affine(0.008, 0.006, 500_000, 0.006, -0.008, 5_400_000), UTM),
    "degrees": (Affine(1e-7, 0, 9, 0, -1e-7, 60), "EPSG:4326"),
    "photograph": (Affine.identity(), None),
}


class User:
    """Works a widget in raster pixels."""

    def __init__(self, widget, ortho):
        toolbar, self.map, *captions = widget.children
        self.tools, self.squaring = [*toolbar.children, *captions], as_imagery(ortho).grid.squaring_xy

    def tool(self, kind, description=""):
        return next(tool for tool in self.tools if isinstance(tool, kind) and tool.description.startswith(description))

    def layers(self, kind):
        return [layer for layer in self.map.layers if isinstance(layer, kind)]

    @property
    def text(self):
        return " ".join(tool.value for tool in self.tools if isinstance(tool, ipywidgets.HTML))

    def mouse(self, event, xy):
        x, y = np.multiply(xy, self.squaring)
        self.map._handle_custom_msg({"event": "interaction", "type": event, "coordinates": [-y, x]}, [])

    def click(self, mode, *places):
        self.tool(ipywidgets.ToggleButtons).value = mode
        for xy in places:
            for event in ("mousedown", "mouseup", "click"):
                self.mouse(event, xy)

    def drag_box(self, xyxy, ending="mouseup"):
        self.click("Exemplars")
        for event, xy in [("mousedown", xyxy[2:]), ("mousemove", xyxy[:2]), (ending, xyxy[:2])]:
            self.mouse(event, xy)

    def look_at(self, xyxy, zoom):
        edges = np.multiply(xyxy, np.tile(self.squaring, 2)) * 2.0**zoom
        self.map.set_state({"zoom": zoom, **dict(zip(("left", "top", "right", "bottom"), edges.tolist(), strict=True))})

    def draw_everything(self):
        self.drag_box(BOX)
        self.click("Regions", *REGION, REGION[0])
        self.click("Plants", *in_region(PLANTS))
        self.click("Corners", *CORNERS)


def labelling(ortho, **earlier):
    labels = geocount.label(ortho, **earlier)
    return labels, User(labels._pad.widget, ortho)


def in_region(xy):
    return xy[shapely.contains_xy(shapely.Polygon(REGION), xy)]


def in_pixels(layer, transform=CENTIMETRE):
    return apply(~transform, layer.get_coordinates().to_numpy())


def picture_of(overlay):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(overlay.url.partition(",")[2])))).astype(int)


@pytest.fixture(params=GRIDS)
def placed(request, tmp_path):
    transform, crs = GRIDS[request.param]
    return write_raster(tmp_path / "placed.tif", dotted(SHAPE_YX, lattice(SHAPE_YX)), transform, crs), transform, crs


@pytest.mark.parametrize("opened", [str, geocount.open_ortho])
def test_what_is_drawn_has_the_rasters_coordinates(placed, opened):
    ortho, transform, crs = placed
    labels, user = labelling(opened(ortho))
    user.draw_everything()
    exemplar = in_pixels(labels.exemplars, transform)
    assert [*exemplar.min(0), *exemplar.max(0)] == pytest.approx(BOX, abs=1e-5)
    assert in_pixels(labels.regions, transform)[:-1] == pytest.approx(np.array(REGION), abs=1e-5)
    assert in_pixels(labels.points, transform) == pytest.approx(in_region(PLANTS), abs=1e-5)
    assert in_pixels(labels.corners, transform) == pytest.approx(np.array(CORNERS), abs=1e-5)
    assert all(layer.crs == crs for layer in (labels.exemplars, labels.regions, labels.points, labels.corners))
    assert "1 exemplar, 1 region, 8 plants, 4 of 4 corners" in user.text


def test_count_and_adapt_read_the_layers_and_their_files(placed, tmp_path):
    ortho = placed[0]
    labels, user = labelling(ortho)
    user.draw_everything()
    result = geocount.count(ortho, exemplars=labels.exemplars, plots=labels.regions, model=stand_in(), progress=False)
    assert result.plots["count"].tolist() == pytest.approx([8], abs=0.3)

    folder = labels.save(tmp_path / "labels")
    resumed, _ = labelling(ortho, **{file.stem: file for file in folder.iterdir()})
    assert resumed.corners.geom_equals_exact(labels.corners, 1e-9).all()
    for source in (labels, resumed):
        flight = read_flight(as_imagery(ortho), source.points, source.regions, source.exemplars)
        assert flight.clicks_xy == pytest.approx(in_region(PLANTS), abs=1e-5)
        assert flight.exemplars[0].xyxy == pytest.approx(BOX, abs=1e-4)


def test_grid_numbers_plots_from_the_first_click(dots):
    labels, user = labelling(dots)
    user.click("Corners", *CORNERS)
    plots = geocount.grid(labels.corners, ranges=2, rows=2)
    assert in_pixels(plots.centroid)[:2] == pytest.approx(np.array([(175, 52.5), (175, 137.5)]), abs=0.01)


def test_slips_of_the_hand_draw_nothing(dots):
    labels, user = labelling(dots)
    user.click("Move", (50, 50))
    user.click("Exemplars", (50, 50))
    user.drag_box(BOX, ending="mouseout")
    user.drag_box((-20, 9, 15, 15))
    user.click("Plants", (12, 12), (12.2, 12), (-5, 12))
    assert "past the edge" in user.text
    user.click("Regions", (2, 2), (98, 48), (98, 2), (2, 48), (2, 2))
    assert "crosses itself" in user.text
    user.click("Corners", *CORNERS, (100, 100))
    assert repr(labels) == "Labels(0 exemplars, 0 regions (and one not closed), 1 plant, 4 of 4 corners)"


def test_a_double_click_or_going_on_to_the_plants_closes_a_region(dots):
    labels, user = labelling(dots)
    user.click("Regions", *REGION, REGION[-1])
    user.mouse("dblclick", REGION[-1])
    user.click("Regions", *np.add(REGION, 100))
    user.click("Plants", (12, 12), (200, 20))
    assert labels.regions.count_coordinates().tolist() == [5, 5]
    assert "2 plants (1 outside the regions)" in user.text


def test_mistakes_are_erased_and_undone(dots):
    labels, user = labelling(dots)
    user.draw_everything()
    whole = repr(labels)
    user.click("Erase", (37, 36), (48, 24))
    assert repr(labels) == "Labels(1 exemplar, 1 region, 7 plants, 4 of 4 corners)"
    assert not np.isclose(in_pixels(labels.points), (36, 36)).all(axis=1).any()
    user.click("Erase", (97.5, 25), CORNERS[1])
    assert repr(labels) == "Labels(1 exemplar, 0 regions, 7 plants, 1 of 4 corners)"
    for _ in range(3):
        user.tool(ipywidgets.Button).click()
    assert repr(labels) == whole


def test_saving_replaces_only_what_it_is_allowed_to(dots, tmp_path):
    labels, user = labelling(dots)
    with pytest.raises(OutputError, match="Nothing is drawn"):
        labels.save(tmp_path / "labels")
    user.draw_everything()
    assert "Not saved" in user.text
    folder = labels.save(tmp_path / "labels")
    assert "Not saved" not in user.text
    user.click("Erase", CORNERS[0])
    with pytest.raises(OutputError, match="already holds"):
        labels.save(folder)
    labels.save(folder, overwrite=True)
    assert gpd.read_file(folder / "corners.gpkg").empty

    other, user = labelling(dots)
    user.click("Corners", *CORNERS)
    other.save(folder, overwrite=True)
    assert len(gpd.read_file(folder / "points.gpkg")) == 8


def test_earlier_work_may_be_in_another_crs_or_empty_but_must_fit(dots):
    points = on_map(shapely.points(PLANTS))
    labels, _ = labelling(dots, points=points.to_crs("EPSG:4326"), regions=geocount.label(dots).regions)
    assert in_pixels(labels.points) == pytest.approx(PLANTS, abs=1e-3)
    with pytest.raises(VectorError, match="up to four points"):
        geocount.label(dots, corners=points)
    with pytest.raises(VectorError, match="as polygons"):
        geocount.label(dots, regions=points)


@pytest.mark.parametrize("overviews", [[], [2, 4, 8]])
def test_each_view_shows_its_own_pixels_and_reads_little(tmp_path, monkeypatch, overviews):
    pixels = np.full((3, 3001, 4003), 120, np.uint8)
    pixels[1, 2000:2400, 3000:3400] = 250
    ortho = write_raster(tmp_path / "large.tif", pixels, tiled=True, mask=np.full(pixels.shape[1:], True))
    with rasterio.open(ortho, "r+") as file:
        file.build_overviews(overviews)
    monkeypatch.setattr(pyramid, "COARSE_SIDE_PX", 1100)
    areas, read = [], Imagery.read

    def measured_read(imagery, rows, columns):
        areas.append((rows.stop - rows.start) * (columns.stop - columns.start))
        return read(imagery, rows, columns)

    monkeypatch.setattr(Imagery, "read", measured_read)
    _, user = labelling(ortho)
    assert sum(areas) < (0.3 if overviews else 1.1) * pixels[0].size

    detail = user.layers(ipyleaflet.ImageOverlay)[1]
    views = {-3: (-900, -900, 6000, 5000), -1.75: (2500, 1700, 3700, 2600), 1: (2950, 1950, 3500, 2500)}
    for zoom, xyxy in views.items():
        areas.clear()
        user.look_at(xyxy, zoom)
        assert sum(areas) < 0.15 * pixels[0].size
        (top, left), (bottom, right) = np.abs(detail.bounds)
        green = picture_of(detail)[..., 1] > 185
        step = (right - left) / green.shape[1], (bottom - top) / green.shape[0]
        shown = np.argwhere(green)[:, ::-1]
        edges = np.array([shown.min(0), shown.max(0) + 1]) * step + (left, top)
        assert edges.ravel() == pytest.approx([3000, 2000, 3400, 2400], abs=1.5 * step[0])
    assert step == pytest.approx((1, 1))


def test_a_file_that_vanishes_is_reported_under_the_map(dots, monkeypatch):
    monkeypatch.setattr(pyramid, "COARSE_SIDE_PX", 100)
    _, user = labelling(dots)
    dots.unlink()
    user.look_at((0, 0, 50, 50), 3)
    assert "Cannot read" in user.text


def test_explore_shows_density_plots_and_plants_where_they_are(placed, monkeypatch):
    ortho, transform, crs = placed
    monkeypatch.setattr(imagery_map, "MOST_DOTS", 10)
    shapes = [(0, 0, 96, 48), (0, 48, 240, 192), (300, 0, 400, 50)]
    plots = on_map(shapes, transform, crs, **{"<b>name": ["<script>", "b", "c"]})
    user = User(geocount.count(ortho, plots=plots, model=stand_in(), progress=False).explore(), ortho)
    plot_layer, _, plant_layer = user.layers(ipyleaflet.GeoJSON)
    assert len({feature["properties"]["style"]["color"] for feature in plot_layer.data["features"]}) == 3
    assert not plant_layer.data["features"]

    user.look_at((24, 0, 96, 48), 3)
    dots = np.array(plant_layer.data["features"][0]["geometry"]["coordinates"]) * (1, -1) / user.squaring
    assert len(dots) == 6
    assert np.linalg.norm(dots[:, None] - PLANTS, axis=-1).min(axis=1).max() < 4
    density = user.layers(ipyleaflet.ImageOverlay)[-1]
    opacity = np.asarray(Image.fromarray(picture_of(density)[..., 3].astype(np.uint8)).resize((72, 48)))
    assert opacity[12::24, 12::24].min() > opacity[::24, ::24].max()
    user.tool(ipywidgets.Checkbox, "Density").value = False
    assert not density.visible

    user.mouse("mousemove", (50, 20))
    card = user.map.controls[-1].widget.value
    assert "&lt;b&gt;name</th><td>&lt;script&gt;" in card


def test_nothing_is_fetched_from_a_server(dots):
    widget = geocount.count(dots, model=stand_in(), progress=False).explore()
    urls = [layer.url for layer in User(widget, dots).layers(ipyleaflet.RasterLayer)]
    assert [url[:11] for url in urls] == ["data:image/"] * 3


def test_without_the_extra_both_calls_say_what_to_install(dots, monkeypatch):
    result = geocount.count(dots, model=stand_in(), progress=False)
    monkeypatch.setitem(sys.modules, "ipyleaflet", None)
    for module in ("widget_libraries", "imagery_map", "sketch_pad", "labelling", "explore"):
        monkeypatch.delitem(sys.modules, f"geocount.views.{module}", raising=False)
    for call in (partial(geocount.label, dots), result.explore):
        with pytest.raises(geocount.GeocountError, match=r'pip install "\.\[notebook\]"'):
            call()
