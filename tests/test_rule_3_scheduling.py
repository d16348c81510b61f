"""Chunks, batches, workers, schedulers and runtimes change nothing."""

import threading

import dask
import numpy as np
import pytest
import torch
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_plots, dotted, lattice, stand_in, write_raster

import geocount
from geocount.engine import graph, runners
from geocount.engine.workers import map_on_threads
from geocount.nets.weights import find_model


@pytest.fixture(scope="module")
def many_tiles(tmp_path_factory):
    path = write_raster(tmp_path_factory.mktemp("rule") / "a.tif", dotted((290, 370), lattice((290, 370))), tiled=True)
    return path, geocount.count(path, model=stand_in(), resolution="13mm").density.values


@given(
    chunks=st.integers(60, 400),
    batch_size=st.integers(1, 40),
    block=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    window=st.integers(1, 9),
    workers=st.integers(1, 4),
)
def test_the_density_is_the_same_however_the_work_is_split(many_tiles, chunks, batch_size, block, window, workers):
    path, expected = many_tiles
    with pytest.MonkeyPatch.context() as patch, dask.config.set(num_workers=workers):
        patch.setattr(graph, "block_shape", lambda job: block)
        patch.setattr("geocount.engine.workers.TASKS_PER_THREAD", window)
        ortho = geocount.open_ortho(path).chunk(x=chunks, y=chunks)
        density = geocount.count(ortho, model=stand_in(), resolution="13mm", batch_size=batch_size).density.values
    np.testing.assert_allclose(density, expected, atol=1e-5)


def test_chunks_batches_and_blocks_change_no_count(field, clean, monkeypatch):
    reference = clean(field, precision="float32")
    rechunked = geocount.open_ortho(field.ortho).chunk(x=97, y=211)
    assert_same_plots(field.count(rechunked, precision="float32", batch_size=5), reference, 1e-4)
    monkeypatch.setattr(graph, "block_shape", lambda job: (1, 1))
    with dask.config.set(scheduler="synchronous"):
        assert_same_plots(field.count(precision="float32"), reference, 1e-4)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def test_a_cluster_of_processes_gives_the_same_counts(field, clean, cluster, monkeypatch):
    reference = clean(field, precision="float32")
    monkeypatch.setattr(graph, "block_shape", lambda job: (1, 2))
    before = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    with dask.config.set(scheduler=cluster):
        from_file = field.count(precision="float32")
        from_array = field.count(geocount.open_ortho(field.ortho).chunk(x=200), precision="float32")
    assert sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values()) > sum(before.values())
    assert_same_plots(from_file, reference, 1e-4)
    assert_same_plots(from_array, reference, 1e-4)


@pytest.fixture
def plain(field, monkeypatch):
    """The count by the float32 network as it was trained: not folded, fused or compiled."""
    runners._load.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(type(find_model(field.model).load_network()), "for_inference", lambda network: network)
        result = field.count(device="cpu", precision="float32")
    runners._load.cache_clear()
    return result


def test_each_cpu_path_agrees_with_the_plain_network(field, plain, monkeypatch):
    for runtime, from_tiles in (("torch", 10**9), ("OpenVINO", 1)):
        monkeypatch.setattr(runners, "COMPILE_FROM_TILES", from_tiles)
        exact, fast = (field.count(device="cpu", precision=precision) for precision in ("float32", "auto"))
        assert runtime in exact.run["settings"]["runtime"]
        assert_same_plots(exact, plain, 1e-4)
        assert_same_plots(fast, plain, 0.005, plants=0.1)


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@needs_gpu
def test_the_cuda_path_agrees_with_the_plain_network(field, plain):
    exact, fast = (field.count(precision=precision, batch_size=3) for precision in ("float32", "auto"))
    assert fast.run["settings"]["runtime"] == "cuda, torch, float16"
    assert_same_plots(exact, plain, 1e-4)
    assert_same_plots(fast, plain, 0.005, plants=0.1)


@needs_gpu
def test_a_gpu_that_runs_out_of_memory_goes_on_with_smaller_batches(trial, clean):
    reference = clean(trial, resolution="3mm")
    torch.cuda.empty_cache()
    before, room = torch.cuda.memory_stats()["num_ooms"], torch.cuda.memory_reserved() + 200e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        result = trial.count(resolution="3mm", batch_size=256)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > before
    assert_same_plots(result, reference, 0.005, plants=0.1)


def test_the_cuda_paths_arithmetic_agrees_when_rehearsed_on_the_cpu(field, plain, monkeypatch):
    monkeypatch.setattr(runners, "half_precision_dtype", lambda device: torch.float16)
    result = field.count(device="cpu", batch_size=runners.BATCH_SIZES["cuda"])
    runners._load.cache_clear()
    assert result.run["settings"]["runtime"] == "cpu, torch, float16"
    assert_same_plots(result, plain, 0.005, plants=0.1)


def test_a_batch_that_exhausts_memory_is_halved(dots, monkeypatch):
    network = runners.RunnerSpec(stand_in()).runner().network
    maps = network.maps

    def small_memory(images, exemplars):
        if len(images) > 3:
            raise torch.OutOfMemoryError
        return maps(images, exemplars)

    monkeypatch.setattr(network, "maps", small_memory)
    assert geocount.count(dots, model=stand_in(), batch_size=32).total == pytest.approx(80, abs=0.01)


def test_a_result_can_be_saved_while_an_earlier_one_is_awaited():
    arrivals, second_is_saved = [], threading.Event()

    def save(item, _):
        arrivals.append(item)
        second_is_saved.set()

    with dask.config.set(num_workers=2):
        results = list(map_on_threads(lambda item: item or second_is_saved.wait(30), [0, 7], save))
    assert (results, arrivals) == ([True, 7], [7, 0])
