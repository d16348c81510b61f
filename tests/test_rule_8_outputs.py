"""What is written, that a half-written result never looks finished, and that nothing is replaced unasked."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from support import REPOSITORY, dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.errors import OutputError, RasterError

PLOTS = on_map([(0, 0, 120, 96), (120, 0, 240, 96)], plot=["007", "008"])
FILES = {"density.tif", "density.qml", "plants.gpkg", "plants.qml", "report.html", "run.json"}
PLOT_FILES = {"plots.csv", "plots.geojson", "plots.qml"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_files_agree_with_each_other_and_with_the_result(field, clean, tmp_path):
    result = clean(field)
    out = result.save(tmp_path / "new/out")
    assert set(contents(out)) == FILES | PLOT_FILES
    run = json.loads((out / "run.json").read_text())
    assert (run["format"], run["total"], len(run["model"]["sha256"])) == (1, result.total, 64)
    assert {"inputs", "settings", "versions", "timings"} <= set(run)
    with rasterio.open(out / "density.tif") as density, rasterio.open(field.ortho) as ortho:
        assert density.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert density.tags()["GEOCOUNT_FORMAT"] == "1"
        assert (density.crs, density.dtypes) == (ortho.crs, ("float32", "float32"))
        assert np.isnan(density.nodata)
        np.testing.assert_allclose(density.bounds, ortho.bounds, rtol=0, atol=1e-6)
        assert density.read(2).sum() == pytest.approx(result.total, rel=1e-5)
        assert density.read(1).sum() * np.prod(density.res) == pytest.approx(result.total, rel=2e-3)
    layer, table = gpd.read_file(out / "plots.geojson"), pd.read_csv(out / "plots.csv")
    assert "crs" not in json.loads((out / "plots.geojson").read_text())
    assert layer.to_crs(field.plots.crs).hausdorff_distance(field.plots).max() < 2e-4
    assert list(table.loc[:, "count":"flags"]) == ["count", "area_m2", "density_m2", "coverage", "flags"]
    np.testing.assert_allclose(table["count"], result.plots["count"])
    np.testing.assert_allclose(layer["count"], result.plots["count"])


def test_overviews_are_averages(tmp_path):
    path = write_raster(tmp_path / "a.tif", dotted((256, 8448), lattice((256, 8448))))
    with rasterio.open(geocount.count(path, model=stand_in(256, 32)).save(tmp_path / "out") / "density.tif") as file:
        assert file.overviews(1)[0] == 2
        means = file.read(1).reshape(16, 2, 528, 2).mean(axis=(1, 3))
        np.testing.assert_allclose(file.read(1, out_shape=means.shape), means, atol=1e-3)


def test_nothing_is_replaced_without_overwrite(dots, tmp_path):
    result = geocount.count(dots, model=stand_in(), plots=PLOTS, out=tmp_path / "out")
    before = contents(tmp_path / "out")
    for attempt in (
        lambda: result.save(tmp_path / "out"),
        lambda: geocount.count(dots, model=stand_in(), out=tmp_path / "out"),
    ):
        with pytest.raises(OutputError, match="--overwrite"):
            attempt()
    assert contents(tmp_path / "out") == before


def test_overwriting_drops_stale_results_and_keeps_the_users_files(dots, tmp_path):
    geocount.count(dots, model=stand_in(), plots=PLOTS, out=tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    geocount.count(dots, model=stand_in(), out=tmp_path / "out", overwrite=True)
    assert set(contents(tmp_path / "out")) == FILES | {"notes.txt"}


def test_an_input_is_never_overwritten(dots, tmp_path):
    PLOTS.to_file(tmp_path / "plots.geojson")
    with pytest.raises(OutputError, match="is an input"):
        geocount.count(dots, model=stand_in(), plots=tmp_path / "plots.geojson", out=tmp_path, overwrite=True)


def test_a_failed_write_leaves_earlier_results_whole(dots, tmp_path, monkeypatch):
    result = geocount.count(dots, model=stand_in(), plots=PLOTS, out=tmp_path / "out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr("geocount.result.write_table", lambda *_: Path("/dev/full").write_text("x"))
    for folder in ("out", "new"):
        with pytest.raises(OutputError, match="room"):
            result.save(tmp_path / folder, overwrite=True)
    assert contents(tmp_path / "out") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dots.tif", "out"]


def test_a_file_held_open_leaves_earlier_results_whole(dots, tmp_path, monkeypatch):
    result = geocount.count(dots, model=stand_in(), plots=PLOTS, out=tmp_path / "out")
    before, replace = contents(tmp_path / "out"), Path.replace

    def locked_like_windows(path, target):
        if path == tmp_path / "out/plots.csv":
            raise PermissionError(13, "The file is in use")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", locked_like_windows)
    with pytest.raises(OutputError, match="in use"):
        result.save(tmp_path / "out", overwrite=True)
    assert contents(tmp_path / "out") == before


def run_script(script, *arguments):
    prelude = "import os, resource, signal, sys, geocount; from pathlib import Path; from support import stand_in\n"
    command = [sys.executable, "-c", prelude + script, *map(str, arguments)]
    return subprocess.run(command, cwd=REPOSITORY / "tests", capture_output=True, text=True)


def test_a_disk_that_fills_while_gdal_writes_is_noticed(dots, tmp_path):
    script = """
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
result = geocount.count(sys.argv[1], model=stand_in())
resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
for attempt in (lambda: result.save(sys.argv[2]), lambda: geocount.count(sys.argv[1], model=stand_in())):
    try:
        attempt()
    except geocount.GeocountError as error:
        print(type(error).__name__)
"""
    assert run_script(script, dots, tmp_path / "out").stdout.split() == ["OutputError"] * 2
    assert not (tmp_path / "out").exists()


def test_a_kill_while_files_are_moved_in_leaves_no_run_file(dots, tmp_path):
    geocount.count(dots, model=stand_in(), out=tmp_path / "out")
    script = """
replace = Path.replace
Path.replace = lambda path, target: (replace(path, target), os.kill(os.getpid(), signal.SIGKILL))
geocount.count(sys.argv[1], model=stand_in(), out=sys.argv[2], overwrite=True)
"""
    assert run_script(script, dots, tmp_path / "out").returncode == -9
    assert (tmp_path / "out/density.tif").exists()
    assert not (tmp_path / "out/run.json").exists()


def test_a_read_error_halfway_is_an_error_and_not_zero(tmp_path):
    options = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
    path = write_raster(tmp_path / "a.tif", dotted((1600, 1600), []), **options)
    with rasterio.open(path) as file:
        offset = int(file.get_tag_item("BLOCK_OFFSET_9_9", "TIFF", bidx=1))
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(40))
    ortho = geocount.open_ortho(path)
    with pytest.raises(RasterError, match=r"Cannot read .*a\.tif"):
        geocount.count(ortho, model=stand_in(256, 32), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_density_outlives_its_result_and_then_cleans_up(dots):
    result = geocount.count(dots, model=stand_in())
    density, scratch = result.density, result._cells.path
    del result
    gc.collect()
    assert float(density.sum()) == pytest.approx(80, abs=0.01)
    del density
    gc.collect()
    assert not scratch.parent.exists()
