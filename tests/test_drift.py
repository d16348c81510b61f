import json

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine
from support import CENTIMETRE, dotted, lattice, on_map, shared, write_raster

import geocount
from geocount.plots.table import read_plots
from geocount.raster.ortho import as_imagery
from geocount.seasons.drift import estimate_offset
from geocount.training.simulate.trial import simulate_trial


def shifted(source, path, east_m, north_m):
    with rasterio.open(source) as file:
        return write_raster(path, file.read(), Affine.translation(east_m, north_m) * file.transform, file.crs)


def offset(reference, flight, plots):
    imagery = as_imagery(flight)
    return estimate_offset(as_imagery(reference), imagery, read_plots(plots, None, imagery.grid, "").in_pixels)


def test_a_metre_of_drift_moves_the_plots_and_not_the_counts(tmp_path):
    trial = simulate_trial(tmp_path, plots_xy=(3, 1))
    drifted = rioxarray.open_rasterio(shifted(trial.ortho, tmp_path / "drifted.tif", 0.8, -0.6))
    drifted.rio.reproject("EPSG:32633", resampling=2, nodata=0).rio.to_raster(tmp_path / "later.tif")
    flights = [{"path": trial.ortho, "date": "2026-05-01"}, {"path": tmp_path / "later.tif", "date": "2026-05-02"}]
    site = {
        "name": "A",
        "plots": trial.plots,
        "exemplars": trial.exemplars,
        "exemplars_date": "2026-05-01",
        "flight": flights,
    }
    table = geocount.season({"site": [site]}, out=tmp_path / "out").table

    np.testing.assert_allclose(table["count"][3:], table["count"][:3], atol=0.2)
    assert table[["offset_east_m", "offset_north_m"]].iloc[-1].tolist() == pytest.approx([0.8, -0.6], abs=0.03)
    folder = tmp_path / "out/flights/A/2026-05-02"
    assert json.loads((folder / "run.json").read_text())["season"]["offset"]["is_sure"]
    drawn = gpd.read_file(trial.plots)
    moved = gpd.read_file(folder / "plots.geojson").to_crs(drawn.crs)
    assert moved.centroid.distance(drawn.centroid).tolist() == pytest.approx([1] * 3, abs=0.03)

    flights[0]["path"] = tmp_path / "gone.tif"
    flights[1]["exemplars"] = tmp_path / "own.gpkg"
    gpd.read_file(trial.exemplars).translate(0.8, -0.6).to_file(tmp_path / "own.gpkg")
    table = geocount.season({"site": [site]}, out=tmp_path / "out").table
    assert table["flags"].str.contains("offset_unsure").tolist() == [True] * 3


@pytest.mark.parametrize("east_m", [0, 0.3, 0.96])
def test_a_regular_trial_with_nothing_to_tell_plots_apart_is_unsure(tmp_path, east_m):
    flights = []
    for seed, transform in enumerate((CENTIMETRE, Affine.translation(east_m, 0) * CENTIMETRE)):
        pixels = dotted((960, 960), lattice((960, 960), 48))
        pixels[1] = np.where(pixels[1] > 200, 230, 116)
        pixels[[0, 2]] = np.random.default_rng(seed).integers(100, 130, (2, 960, 960))
        flights.append(write_raster(tmp_path / f"{seed}.tif", pixels, transform))
    assert not offset(*flights, on_map([(200, 200, 700, 700)])).is_sure


def test_another_field_in_the_same_place_is_unsure(tmp_path):
    first, second = (simulate_trial(tmp_path / str(seed), seed, plots_xy=(3, 1)) for seed in (0, 1))
    found = offset(first.ortho, shifted(second.ortho, tmp_path / "b.tif", 1.9, 0), first.plots)
    assert not found.is_sure


def test_real_flights_a_month_apart(tmp_path):
    folder = shared("data/scenes/soy-season")
    august, september = sorted(folder.glob("*.tif"))
    as_flown = offset(august, september, folder / "plots.geojson")
    drifted = offset(august, shifted(september, tmp_path / "a.tif", -0.6, 0.8), folder / "plots.geojson")
    assert as_flown.is_sure
    assert np.hypot(as_flown.east_m, as_flown.north_m) < 0.2
    assert [drifted.east_m - as_flown.east_m, drifted.north_m - as_flown.north_m] == pytest.approx(
        [-0.6, 0.8], abs=0.05
    )
