"""Every plant counts once, and where it stands."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import DOT_PX, dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.engine.tiling import TileAxis
from geocount.training.simulate import ground
from geocount.training.simulate.trial import PIXEL_M, PLANT_PX

sides = st.integers(40, 330)


@given(cells=st.integers(1, 400), tile=st.integers(16, 64), overlap=st.integers(4, 14), margin=st.integers(0, 1))
def test_each_cell_gets_a_total_weight_of_one(cells, tile, overlap, margin):
    axis = TileAxis(cells, tile, min(overlap, tile // 2), margin)
    weights = np.zeros(cells + 2 * tile)
    for index in range(axis.count):
        weights[tile + axis.start(index) :][:tile] += axis.weights(index)
    np.testing.assert_allclose(weights[tile:-tile], 1, atol=1e-6)


@given(
    height=sides,
    width=sides,
    tile_px=st.sampled_from([64, 72, 128]),
    overlap_px=st.sampled_from([32, 40]),
    seed=st.integers(0, 99),
)
def test_any_partition_sums_to_the_true_total(tmp_path_factory, height, width, tile_px, overlap_px, seed):
    corners, rng = lattice((height, width)), np.random.default_rng(seed)
    path = write_raster(tmp_path_factory.mktemp("rule") / "a.tif", dotted((height, width), corners))
    footprint = shapely.box(0, 0, width, height)
    cells = shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, (width, height), (5, 2))), extend_to=footprint)
    plots = on_map(shapely.intersection(shapely.get_parts(cells), footprint))
    result = geocount.count(path, model=stand_in(tile_px + overlap_px // 2 * 2 - 32, overlap_px), plots=plots)
    # The stand-in counts area, which the stretch to whole cells scales.
    assert result.total == pytest.approx(len(corners) * np.prod(result.run["settings"]["zoom_xy"]), rel=0.01)
    assert result.plots["count"].sum() == pytest.approx(result.total, rel=1e-5)


def test_an_even_field_has_no_seams(tmp_path):
    pixels = dotted((400, 560), [])
    pixels[1] += 20
    density = geocount.count(write_raster(tmp_path / "a.tif", pixels), model=stand_in(96, 32)).density.values
    np.testing.assert_allclose(density, 20 * 64 / (100 * DOT_PX**2), rtol=1e-4)


def test_plots_that_partition_a_field_sum_to_its_total(field):
    pixels, transform, crs = field.read()
    _, height, width = pixels.shape
    parts = [(0, 0, 101.3, height), (101.3, 0, width, 77.7), (101.3, 77.7, width, height)]
    result = field.count(plots=on_map(parts, transform, crs))
    assert result.plots["count"].sum() == pytest.approx(result.total, rel=1e-5)


@pytest.mark.parametrize("shift_xy", [(53, 131), (160, 18)])
def test_moving_the_tile_grid_changes_the_total_by_under_one_percent(wide_field, clean, shift_xy):
    ortho = geocount.open_ortho(wide_field.ortho)
    (left, bottom, right, top), pixel = ortho.rio.bounds(), ortho.rio.resolution()[0]
    padded = ortho.rio.pad_box(left - shift_xy[0] * pixel, bottom, right, top + shift_xy[1] * pixel)
    assert wide_field.count(padded).total == pytest.approx(clean(wide_field).total, rel=0.01)


def test_plants_on_a_seam_count_as_they_do_inside_a_tile(field, clean):
    """The strip where tiles meet is counted again with the grid moved half a tile."""
    result = clean(field)
    settings, (_, transform, crs) = result.run["settings"], field.read()
    step, overlap = (
        px / settings["zoom_xy"][0] for px in (settings["tile_px"] - settings["overlap_px"], settings["overlap_px"])
    )
    strip = on_map([(step - 1.5 * overlap, 0, step + 1.5 * overlap, 2000)], transform, crs)
    ortho = geocount.open_ortho(field.ortho)
    left, *others = ortho.rio.bounds()
    moved = ortho.rio.pad_box(left - step / 2 * transform.a, *others)
    on_seam, inside = (field.count(array, plots=strip).plots["count"][0] for array in (ortho, moved))
    assert on_seam > 4
    assert on_seam == pytest.approx(inside, rel=0.05, abs=0.5)


@given(x=st.integers(0, 250), y=st.integers(0, 180), resolution=st.sampled_from([None, "7mm", "2.5cm"]))
def test_a_dot_counts_where_it_stands(tmp_path_factory, x, y, resolution):
    path = write_raster(tmp_path_factory.mktemp("rule") / "a.tif", dotted((190, 260), [(x + 2, y + 2)]))
    result = geocount.count(path, model=stand_in(), resolution=resolution)
    reach = 8 / result.run["settings"]["zoom_xy"][0] + 4
    around = on_map([shapely.box(x + 2, y + 2, x + 2 + DOT_PX, y + 2 + DOT_PX).buffer(reach, join_style="mitre")])
    near = geocount.count(path, model=stand_in(), resolution=resolution, plots=around).plots["count"][0]
    # The stand-in counts area, which resampling scales.
    assert near == pytest.approx(np.prod(result.run["settings"]["zoom_xy"]), rel=0.1)
    assert near >= 0.97 * result.total


def test_tasselnet_keeps_a_plots_mass_within_a_plant_radius(trial):
    buffered = gpd.GeoSeries([trial.plots.buffer(PLANT_PX * PIXEL_M / 2).union_all()], crs=trial.plots.crs)
    result = trial.count(plots=buffered)
    assert result.plots["count"][0] >= 0.97 * result.total > 30


def test_lwdnet_keeps_a_plots_mass_within_a_plant_radius(wheat, tmp_path):
    pixels, transform, crs = wheat.read()
    soil = ground.soil(np.random.default_rng(0), (700, 700), 0)
    scene = np.moveaxis(np.array(soil), -1, 0)
    scene[:, 100:600, 250:450] = pixels[:, :500, :200]
    buffered = on_map([shapely.box(250, 100, 450, 600).buffer(18)], transform, crs)
    result = wheat.count(write_raster(tmp_path / "a.tif", scene, transform), plots=buffered)
    assert result.plots["count"][0] >= 0.97 * result.total > 10
