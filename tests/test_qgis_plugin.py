"""The Processing plugin: installed from its zip into real QGIS, and run through its dialogs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import pandas as pd
import psutil
import pytest
import shapely
from qgis_scripts.launch import in_qgis, needs_qgis
from support import REPOSITORY, UTM, on_map

from geocount.nets.weights import find_model

pytestmark = needs_qgis
GEOCOUNT = Path(sys.executable).with_name("geocount")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "geocount-qgis.zip"
    subprocess.run([sys.executable, "-m", "zipfile", "-c", path, REPOSITORY / "qgis_plugin/geocount_qgis"], check=True)
    return path


@pytest.fixture(scope="module")
def counted(archive, trial, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    (folder / "book.csv").write_text("plot_id,variety\n103,Cora\n101,Alba\n102,Bela\n")
    west, south, east, north = trial.plots.total_bounds
    corners = shapely.points([(west, north), (east, north), (east, south), (west, south)])
    drawn = {"corners": shapely.to_wkt(corners).tolist(), "boxes": list(gpd.read_file(trial.exemplars).geometry)}
    return folder, in_qgis(folder, "workflows.trial", archive=archive, program=GEOCOUNT, ortho=trial.ortho, **drawn)


def test_four_clicks_make_a_labelled_grid(counted, trial):
    folder, runs = counted
    assert runs["grid"]["ok"], runs["grid"]["log"]
    assert runs["grid"]["labels"] == ["101", "102", "103"]
    assert gpd.read_file(folder / "grid.gpkg").hausdorff_distance(trial.plots).max() < 0.005


def test_a_count_from_scratch_layers_matches_the_library_and_opens_styled(counted, trial, clean):
    count, expected = counted[1]["count"], clean(trial)
    assert count["ok"], count["log"]
    table = pd.read_csv(count["results"]["TABLE"])
    assert table["count"].tolist() == pytest.approx(expected.plots["count"].tolist(), abs=0.1)
    assert table["variety"].tolist() == ["Alba", "Bela", "Cora"]
    assert count["results"]["TOTAL"] == pytest.approx(expected.total, rel=0.005)
    assert Path(count["results"]["REPORT"]).is_file()
    assert [layer for layer in count["renderers"] if "(ortho)" in layer] == [
        "Plot counts (ortho): graduatedSymbol",
        "Plants (ortho): singleSymbol",
        "Density (ortho): singlebandpseudocolor",
    ]
    assert {f"{row.plot_id}\n{row.count:.0f}" for row in table.itertuples()} <= set(count["labels"])
    assert "These counts are unchecked" in count["log"]


def test_results_are_not_replaced_unasked(counted):
    runs = counted[1]
    assert not runs["again"]["ok"]
    assert "or tick “Replace earlier results”." in runs["again"]["log"]
    assert runs["again"]["layers"] == runs["count"]["layers"]


def test_adapting_shows_progress_and_leaves_nothing_if_cancelled(archive, trial, clean, tmp_path):
    trial.plots.to_file(tmp_path / "plots.gpkg")
    inputs = {"ortho": trial.ortho, "clicks": list(clean(trial).plants.geometry), "boxes": trial.exemplars}
    runs = in_qgis(tmp_path, "workflows.adapting", archive=archive, program=GEOCOUNT, plots="plots.gpkg", **inputs)
    assert not runs["cancelled"]["ok"]
    assert re.search(r"Adapting: \d+%, [\d.]+ min left.*Cancelled", runs["cancelled"]["log"], re.DOTALL)
    assert [*tmp_path.glob("cancelled/*"), *tmp_path.glob(".geocount*")] == []
    assert runs["adapt"]["ok"], runs["adapt"]["log"]
    assert "In “Count plants”, choose the adapted model" in runs["adapt"]["log"]
    assert find_model(runs["adapt"]["results"]["OUTPUT"]).adaptation is not None


def test_a_season_opens_ready_to_play_and_a_rerun_takes_its_place(archive, trial, tmp_path):
    trial.plots.to_file(tmp_path / "plots.gpkg")
    flights = {"site": "North", "date": ["2026-05-01", "2026-05-08"], "path": trial.ortho, "plots": "plots.gpkg"}
    flights |= {"exemplars": trial.exemplars, "exemplars_date": "2026-05-01"}
    pd.DataFrame(flights).to_csv(tmp_path / "flights.csv", index=False)
    seen = in_qgis(tmp_path, "workflows.season", archive=archive, program=GEOCOUNT)
    assert "unchanged" in seen["rerun"]["log"]
    assert seen["temporal"]
    assert seen["renderers"] == ["Plot counts (flights): graduatedSymbol"]
    assert [re.sub(r"\n\d+\n", " ", label) for label in seen["labels"]] == ["P01 8 May", "P02 8 May", "P03 8 May"]


@pytest.fixture(scope="module")
def awkward(archive, trial, tmp_path_factory):
    """Each run's outcome, and what the stand-in for geocount saw of it, if it was started."""
    folder = tmp_path_factory.mktemp("awkward")
    program = folder / "stand in"
    program.write_text(f"#!{sys.executable}\n" + (REPOSITORY / "tests/qgis_scripts/stand_in.py").read_text())
    program.chmod(0o755)
    (folder / "book.csv").touch()
    (folder / "earlier").mkdir()
    shutil.copy(trial.ortho, folder / "-ortho.tif")
    plots = on_map([(x, 0, x + 50, 50) for x in range(0, 400, 100)], plot_id=list("ABCD"))
    plots.to_file(folder / "plots.gpkg")
    plots.to_file(folder / "earlier/plots.geojson")
    plots[:1].to_file(folder / "outline.shp")
    runs = in_qgis(folder, "workflows.awkward", archive=archive, program=program, ortho=trial.ortho)
    for seen in (folder / "seen").iterdir():
        layers = {path.stem: gpd.read_file(path) for path in seen.glob("*.gpkg")}
        runs.setdefault(seen.name, {}).update(json.loads((seen / "call.json").read_text()) | layers)
    return runs


def options(run):
    return [argument for argument in run["argv"] if not argument.startswith(("--out=", "--plots=", "--corners="))]


def test_an_untouched_dialog_passes_only_defaults(awkward, trial):
    assert options(awkward["defaults"]) == ["count", "--model=tasselnetv4", "--device=auto", "--", str(trial.ortho)]


def test_the_grids_fields_become_its_options(awkward):
    expected = (
        "grid --ranges=2 --rows=3 --start=se --direction=row --serpentine --first-id=0 --id-step=100 "
        "--plot-size=5.0,1.5 --rotation=-12.5 --buffer=0.0,0.1"
    )
    assert set(options(awkward["grid"])) == set(expected.split())


def test_only_an_outline_that_may_be_reversed_needs_a_bearing(awkward):
    assert options(awkward["scratch_outline"]) == options(awkward["geopackage_outline"])
    assert "--rotation=0" in options(awkward["outline_with_bearing"])


def test_values_that_start_with_a_dash_stay_values(awkward):
    argv = awkward["dashes"]["argv"]
    assert "--bands=--overwrite" in argv
    assert argv[-2:] == ["--", "-ortho.tif"]


def test_qgiss_environment_stays_behind_and_temporary_files_go(awkward):
    environment = awkward["defaults"]["environment"]
    assert [name for name, value in environment.items() if value == "qgis"] == ["HTTPS_PROXY"]
    assert "qgis/bin" not in environment["PATH"]
    assert not Path(environment["TMPDIR"]).exists()


def test_layers_arrive_as_qgis_shows_them(awkward):
    assert awkward["selected"]["plots"]["plot_id"].tolist() == ["B"]
    edited = awkward["edited"]["plots"]
    assert edited["plot_id"].tolist() == ["Bé", "D", "E", "F"]
    assert edited.is_valid.tolist() == [True, False, False, False]
    assert awkward["degrees"]["plots"].crs == UTM
    assert awkward["degrees"]["plots"].total_bounds[0] == pytest.approx(500_000)


def test_messages_name_layers_and_fields(awkward):
    run = awkward["defaults"]
    assert not run["ok"]
    assert "Warning: 植物 look small." in run["log"]
    assert re.search(r"he layer “My plots” is wrong.\s+Name “Plot ID column”, or tick “Replace earlier", run["log"])
    assert "Traceback" not in run["log"]
    assert re.search("MemoryError.*stopped unexpectedly, with status 3", awkward["crash"]["log"], re.DOTALL)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("not_installed", "was not found. Install it, then choose it in Settings"),
        ("not_a_program", "book.csv: Permission denied"),
        ("empty", "“Nothing yet” has no features"),
        ("other_crs", "“Flight” has another CRS in QGIS"),
        ("shapefile_outline", "“Boundary” may have reversed the order"),
        ("own_input", "“Earlier counts” is an input"),
        ("own_selection", "“Earlier counts” is an input"),
        ("being_edited", "“Earlier counts”, which is in use"),
    ],
)
def test_mistakes_are_refused_before_geocount_starts(awkward, name, words):
    run = awkward[name]
    assert words in run["log"]
    assert "Traceback" not in run["log"]
    assert not run["ok"]
    assert "argv" not in run


def test_replacing_results_closes_their_layers(awkward):
    assert "Earlier counts" in awkward["being_edited"]["layers"]
    assert "Earlier counts" not in awkward["replacing"]["layers"]
    assert "--overwrite" in awkward["earlier"]["argv"]


def test_cancelling_ends_even_a_program_that_ignores_it(awkward):
    run = awkward["stubborn"]
    assert (run["ok"], run["progress"][0]) == (False, 40)
    assert run["seconds"] < 60
    assert not psutil.pid_exists(run["pid"])
