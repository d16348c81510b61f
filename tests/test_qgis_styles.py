"""The styles, as real QGIS draws them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image, ImageColor
from qgis_scripts.launch import in_qgis, needs_qgis
from support import on_map, write_raster

from geocount.seasons.tables import SeasonResult
from geocount.views.styles import DENSITY_RAMP, PLOT_RAMP, density_style, plants_style, plots_style

pytestmark = needs_qgis
AWKWARD_COLUMN = "N° \"a\" <b> & 'c' \\n || 1"
STRIPS = {
    "mixed": [0, 50.4, 100, None],
    "equal": [7.0] * 4,
    "zero": [0.0] * 4,
    "unknown": [None] * 4,
}


def squares(across, down=1, **columns):
    return on_map([(x * 100, y * 100, x * 100 + 100, y * 100 + 100) for y, x in np.ndindex(down, across)], **columns)


def save_plots(path, plots, name_column):
    plots.to_file(path)
    path.with_suffix(".qml").write_text(plots_style(plots["count"], name_column), encoding="ascii")
    return path


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """What QGIS makes of each file, on a map of four squares of 100 pixels."""
    folder = tmp_path_factory.mktemp("styles")
    paths = []
    for stem, counts in STRIPS.items():
        plots = squares(4, count=np.array(counts, float), flags=["", "partly_covered", "", ""])
        plots[AWKWARD_COLUMN] = list("ABCD")
        paths.append(save_plots(folder / f"{stem}.geojson", plots, AWKWARD_COLUMN if stem == "mixed" else None))
    density = np.array([np.nan, 0, 8, 99], np.float32).repeat(10) * np.ones((2, 10, 1), np.float32)
    density[1] = 1
    paths.append(write_raster(folder / "density.tif", density, nodata=np.nan))
    (folder / "density.qml").write_text(density_style(np.float32(8)))
    on_map(shapely.points([(0, 0), (150, 50), (400, 100)])).to_file(folder / "plants.gpkg")
    (folder / "plants.qml").write_text(plants_style())
    described = in_qgis(folder, "opening.each_alone", paths=[*paths, folder / "plants.gpkg"], size=(400, 100))
    return {stem: each | {"rgba": np.asarray(Image.open(folder / f"{stem}.png"))} for stem, each in described.items()}


def assert_colour(rgba, colour):
    assert rgba[:3].tolist() == pytest.approx(ImageColor.getrgb(colour), abs=3)
    assert rgba[3] > 100


def test_density_is_clear_where_nothing_grows_and_never_hides_the_imagery(drawn):
    outside, bare, top, above = drawn["density"]["rgba"][50, 50::100]
    assert outside[3] == bare[3] == 0
    assert_colour(top, DENSITY_RAMP[-1])
    assert_colour(above, DENSITY_RAMP[-1])
    assert top[3] < 255


def test_plots_are_graduated_and_one_without_a_count_looks_unlike_zero(drawn):
    assert drawn["mixed"]["renderer"] == "graduatedSymbol"
    rgba = drawn["mixed"]["rgba"]
    for x, colour in zip((15, 115, 215), PLOT_RAMP[::2], strict=True):
        assert_colour(rgba[15, x], colour)
    for hatched in (rgba[5:25, 305:395], drawn["unknown"]["rgba"][5:25, 5:95]):
        assert hatched[..., 3].min() == 0
        assert hatched[..., 3].max() > 100


@pytest.mark.parametrize("stem", ["equal", "zero"])
def test_equal_counts_are_drawn(drawn, stem):
    for rgba in drawn[stem]["rgba"][15, 15::100]:
        assert_colour(rgba, PLOT_RAMP[0])


def test_labels_give_the_name_and_the_count_and_say_what_is_missing(drawn):
    assert drawn["mixed"]["labels"] == ["A\n0", "B\n50 (part)", "C\n100", "D\nno count"]
    assert drawn["equal"]["labels"] == ["7", "7", "7", "7 (part)"]


def test_plants_are_small_dots(drawn):
    rgba = drawn["plants"]["rgba"]
    assert_colour(rgba[50, 150], "#00e5ff")
    assert 10 < (rgba[40:60, 140:160, 3] > 128).sum() < 50


def test_ten_thousand_plots_are_labelled_only_when_zoomed_in(tmp_path):
    plots = squares(100, 100, plot_id=range(10_000), count=np.arange(10_000) % 90, flags="")
    paths = [save_plots(tmp_path / "plots.geojson", plots, "plot_id")]
    whole, close = (
        in_qgis(tmp_path, "opening.each_alone", paths=paths, size=(900, 900), zoom=zoom) for zoom in (1, 10)
    )
    assert whole["plots"]["labels"] == []
    assert len(close["plots"]["labels"]) == 100


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Chicago"])
def test_a_season_shows_one_date_at_a_time(tmp_path, zone):
    rows = {
        "site": ["North"] * 3 + ["South"],
        "plot": ["N", "N", "N", "S"],
        "date": pd.to_datetime(["2026-05-01", "2026-05-03", "2026-05-04", "2026-05-03"]),
        "count": [10, None, 30, 40],
        "flags": "",
    }
    season = SeasonResult(pd.DataFrame(), gpd.GeoDataFrame(rows, geometry=squares(2).geometry.values[[0, 0, 0, 1]]))
    season.write_layer(tmp_path / "plots.gpkg")
    season.write_style(tmp_path / "plots.qml")
    seen = in_qgis(tmp_path, "opening.played", {"TZ": zone}, path="plots.gpkg", steps_days=[1, 3])
    first, second, third, south = "N\n10\n1 May", "N\nno count\n3 May", "N\n30\n4 May", "S\n40\n3 May"
    assert seen["renderer"] == "graduatedSymbol"
    assert seen["off"] == [third, south]
    assert seen["1"][:5] == [[first], [first], [second, south], [third, south], [third, south]]
    assert seen["3"][:2] == [[first], [third, south]]
