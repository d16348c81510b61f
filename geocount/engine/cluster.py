"""Readying the workers of a dask.distributed cluster for a job."""

import os
import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import dask
import torch
from distributed import Client, WorkerPlugin
from filelock import FileLock, Timeout

from geocount.engine import runners
from geocount.engine.workers import wait_for_a_worker
from geocount.errors import ClusterError, RasterError
from geocount.locations import without_credentials
from geocount.nets.weights import Model
from geocount.raster.arrays import ArrayStack
from geocount.raster.imagery import Imagery

CONNECT_SECONDS = 10
_sending = threading.Lock()
_sent: set[tuple[str, str]] = set()
_held_gpus: list[FileLock] = []


@contextmanager
def connected(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"Cannot reach a dask scheduler at {without_credentials(address)}. Give the address that "
                "`dask scheduler` prints, such as tcp://host:8786."
            ) from error
        stack.enter_context(dask.config.set(scheduler=client))
        yield


class _Weights(WorkerPlugin):
    """The scheduler keeps a plugin, and gives it once to each worker, also to those that join later."""

    def __init__(self, model: Model) -> None:
        self.sha256, self.network = model.sha256, pickle.dumps(model.load_network())

    def setup(self, worker: Any) -> None:
        runners.received_networks[self.sha256] = self.network
        # dask starts workers with one thread for torch, and geocount computes one batch at a time.
        torch.set_num_threads(worker.state.nthreads)
        runners.gpu_index = _own_gpu()


@cache
def _own_gpu() -> int:
    names = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
    return claim_one(names) if len(names) > 1 else 0


def claim_one(names: list[str]) -> int:
    """The first that no other process on this machine holds. dask-cuda lists each worker's own GPU first."""
    for index, name in enumerate(names):
        lock = FileLock(Path(tempfile.gettempdir(), f"geocount-gpu-{name}.lock"), thread_local=False)
        try:
            lock.acquire(timeout=0)
        except (Timeout, PermissionError):
            continue
        _held_gpus.append(lock)
        return index
    return os.getpid() % len(names)


def require_workers_see(client: Any, imagery: Imagery) -> None:
    wait_for_a_worker()
    if isinstance(imagery.stack, ArrayStack):
        return
    for worker, problem in client.run(_problem_reading, imagery, on_error="return").items():
        if isinstance(problem, ImportError):
            raise ClusterError(f"The worker {worker} cannot load geocount ({problem}). Install it on every worker.")
        if isinstance(problem, str):
            raise ClusterError(
                f"The worker {worker} cannot see {imagery.name}: {problem}. Put it where every worker has it under "
                "the same path, or give its URL."
            )


def _problem_reading(imagery: Imagery) -> str | None:
    try:
        return None if imagery.stack.is_unchanged() else "another file has that path there"
    except RasterError as error:
        return str(error.__cause__ or error)


def send_model(client: Any, model: Model) -> None:
    """With its backbone, so that workers need neither the file nor the internet."""
    with _sending:
        if (client.id, model.sha256) not in _sent:
            client.register_plugin(_Weights(model), name=f"geocount-{model.sha256}")
            _sent.add((client.id, model.sha256))
