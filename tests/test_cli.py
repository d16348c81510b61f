import json
import os
import re
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import on_map, shared, write_raster
from typer.testing import CliRunner

import geocount
from geocount import progress
from geocount.cli import app
from geocount.engine import graph
from geocount.errors import OutputError
from geocount.nets.backbones import backbone_file
from geocount.nets.tasselnet import TasselNetConfig


def in_process(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_demo_says_that_it_is_simulated_and_counts_well(tmp_path):
    output = in_process("demo", tmp_path)
    rows = np.array(re.findall(r"^P\d+ +(\d+) +([\d.]+)$", output, re.MULTILINE), float)
    assert "simulated" in output
    assert len(rows) == 8
    assert np.abs(rows[:, 0] - rows[:, 1]).max() <= 1
    assert (tmp_path / "demo.png").exists()
    with pytest.raises(OutputError, match="--overwrite"):
        in_process("demo", tmp_path)


def test_count_gives_what_the_api_gives(trial, clean, tmp_path):
    plots = trial.ortho.with_name("plots.geojson")
    assert "3 plots" in in_process(
        "count", trial.ortho, "--exemplars", trial.exemplars, "--plots", plots, "-o", tmp_path
    )
    np.testing.assert_allclose(pd.read_csv(tmp_path / "plots.csv")["count"], clean(trial).plots["count"])


def test_info_shows_each_decision(trial):
    output = in_process("info", trial.ortho, "--exemplars", trial.exemplars)
    for text in ("610 × 380", "UTM zone 32N", "1 × 1 cm", "red 1, green 2, blue 3", "Mask:", "from exemplars", "about"):
        assert text in output
    assert "if plants are 30 pixels" in in_process("info", trial.ortho)


def test_evaluate_prints_json():
    report = json.loads(
        in_process("evaluate", shared("data/unseen/citrus"), "--split", "adapt", "--shots", "3", "--json")
    )
    assert set(report["metrics"]["three-shot"]) == {"mae", "rmse", "wca", "r2", "mpe", "f1"}
    assert report["counts"][0]["true"] == 341


@pytest.mark.parametrize(
    "problem", ["missing file", "no rgb", "no exemplars", "exemplars off", "plots off", "no backbone"]
)
def test_a_problem_gives_one_line_a_failing_status_and_no_output(trial, tmp_path, problem):
    on_map([(9000, 0, 9030, 30)]).to_file(tmp_path / "far.gpkg")
    heights = write_raster(tmp_path / "dem.tif", np.ones((1, 50, 50), np.float32))
    boxes = ("--exemplars", trial.exemplars)
    arguments, fix = {
        "missing file": ((tmp_path / "gone.tif", *boxes), "Check the path"),
        "no rgb": ((heights, *boxes), "Give the colour orthomosaic"),
        "no exemplars": ((trial.ortho,), "--exemplars"),
        "exemplars off": ((trial.ortho, "--exemplars", tmp_path / "far.gpkg"), "for this flight"),
        "plots off": ((trial.ortho, *boxes, "--plots", tmp_path / "far.gpkg"), "for this flight"),
        "no backbone": ((trial.ortho, *boxes), "GEOCOUNT_BACKBONES"),
    }[problem]
    # A port that is bound but not listening refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        done = python("-m", "geocount", "count", *arguments, "-o", tmp_path / "out", GEOCOUNT_BACKBONES="", **hub)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert fix in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_offline_machine_counts_from_a_folder_and_loads_no_telemetry(trial, clean, tmp_path):
    repository = TasselNetConfig().backbone
    (tmp_path / repository).mkdir(parents=True)
    shutil.copy(backbone_file(repository), tmp_path / repository / "model.safetensors")
    script = (
        "import sys, geocount; from geocount.engine import runners; runners.COMPILE_FROM_TILES = 1\n"
        "print(geocount.count(sys.argv[1], exemplars=sys.argv[2]).total, 'openvino' in sys.modules)\n"
        "print('openvino_telemetry' in sys.modules)"
    )
    offline = {"GEOCOUNT_BACKBONES": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    total, compiled, telemetry = python("-c", script, trial.ortho, trial.exemplars, **offline).stdout.split()
    assert float(total) == pytest.approx(clean(trial).total, rel=0.005)
    assert (compiled, telemetry) == ("True", "False")


def test_help_and_opening_need_no_torch(dots):
    script = "import sys, geocount.cli, geocount.plots.zonal; geocount.open_ortho(sys.argv[1])"
    script += "; print('torch' in sys.modules)"
    assert python("-c", script, dots).stdout.strip() == "False"


def test_long_work_reports_the_time_left(trial, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(graph, "block_shape", lambda job: (1, 1))
    geocount.count(trial.ortho, exemplars=trial.exemplars)
    assert re.search(r"Counting: \d+%, [\d.]+ min left", capsys.readouterr().err)
