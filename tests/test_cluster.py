"""A real scheduler and real worker processes on loopback, and what happens when they, or the client, are killed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from support import assert_same_plots, on_map, write_raster

import geocount
from geocount import outputs
from geocount.engine import cluster as cluster_module
from geocount.errors import ClusterError
from geocount.nets.weights import find_model

# Ten rows of ten tiles, so the workers do not compile, and each row is a block.
SIDE_PX = 3300


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def only_in_this_process(path):
    """Each process has its own /proc/self, which is as good as a disk that only the client has."""
    if not Path("/proc/self/fd").exists():
        pytest.skip("needs Linux")
    with path.open("rb") as file, os.fdopen(os.dup2(file.fileno(), 900)):
        yield Path("/proc/self/fd/900")


class Cluster:
    def __init__(self, folder):
        self.folder, port = folder, unused_port()
        self.address = f"tcp://127.0.0.1:{port}"
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.processes = [self._start("scheduler", "--port", str(port), *options)]
        self.worker_options = ["worker", self.address, "--nthreads", "1", "--no-nanny", *options]
        self.add_worker(), self.add_worker()
        self.client = Client(self.address, timeout=60, set_as_default=False)
        self.client.wait_for_workers(2)

    def _start(self, *arguments):
        # Workers have no backbone, and may not fetch one.
        environment = os.environ | {"GEOCOUNT_BACKBONES": str(self.folder), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "dask", *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL)

    def add_worker(self):
        self.processes.append(self._start(*self.worker_options))

    def blocks_by_worker(self):
        def executed(dask_worker):
            return dask_worker.state.executed_count

        return np.array(list(self.client.run(executed).values()))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("workers"))
    yield cluster
    cluster.client.close()
    for process in cluster.processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def season(trial, tmp_path_factory):
    """One large flight, and what a local run makes of it."""
    folder = tmp_path_factory.mktemp("season")
    pixels = np.tile(trial.read()[0], (1, 9, 6))[:, :SIDE_PX, :SIDE_PX]
    write_raster(folder / "2026-05-01.tif", pixels, blockysize=16)
    on_map([(x, y, x + 800, y + 800) for x in (50, 2400) for y in (50, 2400)], id=[1, 2, 3, 4]).to_file(
        folder / "p.gpkg"
    )
    shutil.copy(find_model("lwdnet-base").path, folder / "mine.safetensors")
    (folder / "season.toml").write_text(
        'model = "mine.safetensors"\nresolution = "1cm"\n'
        '[[site]]\nname = "A"\nplots = "p.gpkg"\n[[site.flight]]\nglob = "*.tif"'
    )
    expected = geocount.season(folder / "season.toml", out=folder / "local").table["count"]
    assert expected.min() > 50
    return folder / "season.toml", expected


def start_until_blocks(season, out, blocks, *options):
    command = [sys.executable, "-m", "geocount", "season", season[0], "-o", out, *options]
    # A shell's background job, as the tests may be, passes on that it ignores Ctrl-C.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c)
    deadline = time.monotonic() + 120
    while len(list(out.glob(".work/*/*/*/*.npz"))) < blocks:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return process


def assert_unfinished(out):
    assert not [path for path in out.rglob("*") if path.name in ("season.json", "run.json", "counts.csv")]


def assert_finished(out, season):
    np.testing.assert_allclose(pd.read_csv(out / "counts.csv")["count"], season[1], rtol=1e-4)
    return json.loads((out / "flights/A/2026-05-01/run.json").read_text())["tiles"]


def test_workers_need_neither_the_model_file_nor_its_backbone(cluster, trial, clean):
    model = find_model("tasselnetv4")
    with only_in_this_process(model.path) as private:
        result = trial.count(model=replace(model, path=private), scheduler=cluster.address, precision="float32")
    assert_same_plots(result, clean(trial, precision="float32"), 1e-4)


def test_a_killed_client_leaves_nothing_finished_and_a_rerun_continues(cluster, season, tmp_path):
    before = cluster.blocks_by_worker()
    client = start_until_blocks(season, tmp_path, 3, "--scheduler", cluster.address)
    client.kill(), client.wait()
    assert_unfinished(tmp_path)
    geocount.season(season[0], out=tmp_path, scheduler=cluster.address)
    tiles = assert_finished(tmp_path, season)
    assert tiles["reused"] >= 30
    assert tiles["run"] + tiles["reused"] == tiles["in_grid"]
    executed = cluster.blocks_by_worker() - before
    assert executed.min() >= 3
    # Ten blocks, the job once per run, and the few that were under way.
    assert executed.sum() <= 10 + 2 + 4


def test_many_small_flights_spread_over_the_workers(cluster, trial, season, tmp_path):
    for day in range(1, 9):
        write_raster(tmp_path / f"2026-05-0{day}.tif", trial.read()[0])
    site = {"name": "A", "plots": trial.ortho.with_name("plots.geojson"), "flight": [{"glob": tmp_path / "*.tif"}]}
    fields = {"model": season[0].with_name("mine.safetensors"), "site": [site]}
    before = cluster.blocks_by_worker()
    with cluster.client.as_current():
        table = geocount.season(fields, out=tmp_path / "out").table
    assert (cluster.blocks_by_worker() - before).min() >= 2
    np.testing.assert_allclose(
        table["count"], geocount.season(fields, out=tmp_path / "local").table["count"], rtol=1e-4
    )


def test_a_worker_that_cannot_see_the_input_says_so_first(cluster, trial):
    with only_in_this_process(trial.ortho) as private, pytest.raises(ClusterError, match=r"The worker .* cannot see"):
        trial.count(private, scheduler=cluster.address)


def test_a_killed_worker_changes_nothing(cluster, season, tmp_path):
    client = start_until_blocks(season, tmp_path, 2, "--scheduler", cluster.address)
    cluster.processes[1].kill()
    assert client.wait(120) == 0, client.stderr.read()
    assert_finished(tmp_path, season)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_ctrl_c_stops_cleanly(cluster, season, tmp_path, on_cluster):
    client = start_until_blocks(season, tmp_path, 1, *["--scheduler", cluster.address] * on_cluster)
    client.send_signal(signal.SIGINT)
    assert client.wait(60) == 130
    assert "Traceback" not in client.stderr.read()
    assert_unfinished(tmp_path)


def test_a_lost_scheduler_is_reported(cluster, season, tmp_path):
    """It is the last to use the cluster."""
    client = start_until_blocks(season, tmp_path, 1, "--scheduler", cluster.address)
    cluster.processes[0].kill()
    assert client.wait(120) == 1
    assert "The scheduler has gone" in client.stderr.read()
    assert not list(tmp_path.rglob("run.json"))


def test_a_kill_between_any_two_moves_leaves_no_mixture_that_looks_finished(season, tmp_path, monkeypatch):
    """The folder is listed as it stands after each move of an overwrite, which is what a kill would leave."""
    out, states = shutil.copytree(season[0].with_name("local"), tmp_path / "out"), []
    (out / "flights/A/2026-05-01/plots.csv").unlink()

    def move_all(moves):
        for source, target in moves:
            source.replace(target)
            states.append({str(path.relative_to(out)) for path in out.rglob("*") if "partial" not in str(path)})

    monkeypatch.setattr(outputs, "_move_all", move_all)
    geocount.season(season[0], out=out)
    flight_files = {f"flights/A/2026-05-01/{name}" for name in outputs.output_names(with_plots=True)}
    assert ["season.json" in state for state in states] == [False] * (len(states) - 1) + [True]
    assert all(flight_files <= state for state in states if "flights/A/2026-05-01/run.json" in state)


def test_an_address_without_a_scheduler(trial, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with pytest.raises(ClusterError, match="Cannot reach a dask scheduler"):
        trial.count(scheduler=f"tcp://127.0.0.1:{unused_port()}")


def test_each_worker_claims_a_gpu_of_its_own(tmp_path):
    names = [f"{tmp_path.name}-{os.getpid()}-{index}" for index in range(3)]
    assert [cluster_module.claim_one(names) for _ in names] == [0, 1, 2]
