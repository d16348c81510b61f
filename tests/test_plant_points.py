import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from support import CENTIMETRE, DOT_PX, UTM, dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.engine import finishing
from geocount.metrics import matched_points
from geocount.plots.spacing import row_spacing
from geocount.raster.peaks import find_peaks


def count_dots(path, **options):
    return geocount.count(path, model=stand_in(), progress=False, **options)


def blobs(shape_yx, masses):
    cells = np.zeros(shape_yx)
    for (x, y), mass in masses.items():
        cells[y, x] = mass
    return gaussian_filter(cells, 0.7)


@given(st.integers(0, 23), st.integers(5, 40))
def test_each_dot_is_one_point_wherever_tiles_and_blocks_end(tmp_path_factory, offset, block_cells):
    corners = lattice((192, 240), offset=offset)
    path = write_raster(tmp_path_factory.mktemp("dots") / "a.tif", dotted((192, 240), corners))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finishing, "BLOCK_CELLS", block_cells)
        found = count_dots(path).plants_px
    assert len(found) == matched_points(found, np.add(corners, DOT_PX / 2), 4) == len(corners)


def test_touching_plants_get_a_point_each_and_a_faint_peak_gets_none():
    counts = blobs((20, 30), {(5, 5): 1, (7, 5): 1, (20, 5): 0.3, (20, 14): 0.6})
    peaks = find_peaks(counts, counts)
    assert matched_points(peaks.plants_xy, np.array([[5.5, 5.5], [7.5, 5.5], [20.5, 14.5]]), 0.4) == 3
    assert peaks.is_plant.sum() == 3
    assert peaks.doubt[peaks.is_plant].round(1).tolist() == [0, 0, 1]


def test_the_layer_names_each_plants_plot_in_the_rasters_crs(dots, tmp_path):
    plots = on_map([(0, 0, 96, 192), (96, 0, 192, 192)], plot_id=["007", "008"]).to_crs("EPSG:4326")
    result = count_dots(dots, plots=plots, out=tmp_path / "out")
    plants = gpd.read_file(tmp_path / "out/plants.gpkg")
    assert plants.crs == UTM
    assert plants["plot"].fillna("none").value_counts().to_dict() == {"007": 32, "008": 32, "none": 16}
    assert result.run["plants"] == len(result.plants) == 80
    assert plants.distance(shapely.Point(CENTIMETRE * (12, 12))).min() < 0.02


def test_bare_ground_gives_an_empty_layer(tmp_path):
    path = write_raster(tmp_path / "bare.tif", dotted((96, 96), []))
    result = count_dots(path, plots=on_map([(0, 0, 90, 90)]), out=tmp_path / "out")
    assert gpd.read_file(tmp_path / "out/plants.gpkg").empty
    assert result.plots[["spacing_m", "gaps"]].isna().all(axis=None)


def test_the_lettuce_points_stand_on_the_lettuces(lettuce, clean):
    found, true = clean(lettuce).plants, gpd.read_file(lettuce.ortho.with_name("plants.geojson"))
    found_xy = found[found["plot"].notna()].get_coordinates().to_numpy()
    true_xy = true.to_crs(found.crs).get_coordinates().to_numpy()
    assert matched_points(found_xy, true_xy, 0.1) >= 0.97 * max(len(found_xy), len(true_xy))


@given(st.floats(0, 180), st.sampled_from([(5, 2.4), (5, 9)]), st.integers(0, 10**6))
def test_spacing_and_gaps_at_any_angle_and_plot_shape(degrees, size, seed):
    """Three rows of 20 seeds, 25 cm apart. One row lacks a plant and another three in a run."""
    rng = np.random.default_rng(seed)
    missing = {(0, 5), (2, 8), (2, 9), (2, 10)}
    sown = [
        0.1 + 0.25 * seat + 0.75j * (row + 0.5) for row in range(3) for seat in range(20) if (row, seat) not in missing
    ]
    points = (np.array(sown) + rng.normal(0, 0.008, (len(sown), 2)) @ (1, 1j)) * np.exp(1j * np.radians(degrees))
    plot = shapely.affinity.rotate(shapely.box(0, 0, *size), degrees + rng.uniform(-3, 3), (0, 0))
    xy = np.column_stack([points.real, points.imag])
    row = row_spacing(xy, np.ones(len(xy), int), np.array([None, plot]), 0.2).iloc[1]
    spaces = np.array([0.25] * 51 + [0.5, 1])
    assert row["gaps"] == 2
    assert row["gap_length_m"] == pytest.approx(1, abs=0.06)
    assert row["spacing_m"] == pytest.approx(spaces.mean(), rel=0.01)
    assert row["spacing_cv"] == pytest.approx(spaces.std(ddof=1) / spaces.mean(), rel=0.1)


@pytest.mark.parametrize("plants", [6, 40, 400])
def test_scattered_plants_have_no_row_spacing(plants):
    xy = np.random.default_rng(plants).uniform(0, 3, (100 * plants, 2))
    spacing = row_spacing(xy, np.repeat(np.arange(100), plants), np.array([shapely.box(0, 0, 3, 3)] * 100), 0.1)
    assert spacing["spacing_m"].isna().mean() >= 0.95


def test_spacing_is_in_ground_metres_and_missing_imagery_is_no_gap(tmp_path):
    corners = [(x, y) for x in range(9, 230, 24) for y in (20, 70, 120, 170) if (x, y) != (81, 20)]
    mask = np.ones((192, 240), bool)
    mask[110:135, 70:100] = False
    path = write_raster(tmp_path / "rows.tif", dotted((192, 240), corners), mask=mask)
    plots = count_dots(path, plots=on_map([(0, 0, 240, 96), (0, 96, 240, 192)])).plots
    assert plots.loc[0, ["spacing_m", "gaps", "gap_length_m"]].tolist() == pytest.approx([4.32 / 17, 1, 0.24], abs=0.01)
    assert pd.isna(plots.loc[1, "gaps"])


def test_suggestions_start_with_the_doubtful_plot_and_skip_those_off_the_imagery(tmp_path):
    pixels = dotted((192, 240), lattice((192, 240)))
    for x, y in [(105, 9), (105, 57), (105, 105)]:
        pixels[1, y : y + DOT_PX, x : x + DOT_PX] -= 45
    plots = on_map([(x, 0, x + 24, 192) for x in range(0, 216, 24)] + [(216, 0, 300, 192)])
    result = count_dots(write_raster(tmp_path / "a.tif", pixels), plots=plots)
    ranks = result.plots["label_next"]
    assert ranks[4] == 1
    assert sorted(ranks.dropna()) == [1, 2, 3, 4, 5]
    assert pd.isna(ranks[9])
    assert "Plots to label next: 5, " in result.summary()
