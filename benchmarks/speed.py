"""The figures in docs/speed.md: each runtime's tile rate, and whole runs of the command on a simulated mosaic.

python benchmarks/speed.py [MEGAPIXELS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import torch
from rasterio.windows import Window

from geocount.engine.exemplars import ExemplarCrops
from geocount.engine.runners import RunnerSpec
from geocount.nets.base import normalise
from geocount.nets.weights import BUNDLED_MODELS, find_model
from geocount.training.simulate.trial import simulate_trial

TILES = 8
MEGAPIXELS = float(sys.argv[1]) if len(sys.argv) > 1 else 40


def report(name, runtime, work):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    print(f"{name:<14}{runtime:<28}{1000 * min(seconds) / TILES:>7.1f} ms per tile", flush=True)


@torch.no_grad()
def tile_rates(name):
    model, rng = find_model(name), np.random.default_rng(0)
    tiles = list(rng.integers(0, 255, (TILES, *[model.info.config.tile_px] * 2, 3), np.uint8))
    crops = ExemplarCrops(rng.integers(0, 255, (3, 70, 70, 3), np.uint8), np.full((3, 2), 30, np.float32))
    plain, exemplars = model.load_network(), RunnerSpec(model, "cpu", "float32").runner().exemplars(crops)
    images = [normalise(torch.from_numpy(tile)[None]).contiguous() for tile in tiles]
    report(name, "plain float32 network", lambda: [plain(image, exemplars) for image in images])
    paths = {}
    for precision in ("float32", "auto"):
        runner = RunnerSpec(model, "auto", precision).runner()
        for compiled in {False, runner.repays_compiling(10**6)}:
            paths[runner.describe(compiled)] = (runner, compiled)
    for runtime, (runner, compiled) in paths.items():
        report(name, runtime, lambda: runner.run(tiles, crops, runner.default_batch_size, compiled))  # noqa: B023


def repeated(source, path, megapixels):
    with rasterio.open(source) as file:
        unit, profile = file.read(), file.profile
    _, height, width = unit.shape
    repeats = round(np.sqrt(megapixels * 1e6 / (height * width)))
    with rasterio.open(path, "w", **profile | {"height": height * repeats, "width": width * repeats}) as file:
        for row in range(repeats):
            file.write(np.tile(unit, repeats), window=Window(0, row * height, width * repeats, height))
    return height * width * repeats**2 / 1e6


def whole_run(name, trial, ortho, megapixels, out):
    inputs = [ortho, "--exemplars", trial.exemplars, "--plots", trial.plots]
    command = [sys.executable, "-m", "geocount", "count", *inputs, "--model", name, "-o", out, "--overwrite"]
    started = time.perf_counter()
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    seconds, run = time.perf_counter() - started, json.loads((out / "run.json").read_text())
    print(
        f"{name:<14}{megapixels:>6.1f} MP {run['tiles']['run']:>6} tiles {seconds:>6.1f} s, of which counting "
        f"{run['timings']['count_s']:.1f}; peak {usage.ru_maxrss / 2**20:.2f} GB; {run['settings']['runtime']}",
        flush=True,
    )


with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    trial = simulate_trial(scratch)
    for megapixels in (0.6, MEGAPIXELS):
        actual = repeated(trial.ortho, scratch / "mosaic.tif", megapixels)
        for name in BUNDLED_MODELS:
            whole_run(name, trial, scratch / "mosaic.tif", actual, scratch / f"{name}-{megapixels}")
    for name in BUNDLED_MODELS:
        tile_rates(name)
