"""Mapping a function over a stream of items on dask's current scheduler, in order and in flat memory."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar
from uuid import uuid4

import dask
from dask.base import get_scheduler
from dask.local import get_sync
from dask.system import CPU_COUNT

from geocount.errors import ClusterError

log = logging.getLogger(__name__)

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Results are used in order, so this many tasks per thread keep the threads busy behind a slow one.
TASKS_PER_THREAD = 4


def on_scheduler(address: str | None) -> AbstractContextManager[None]:
    """Make a cluster the current scheduler. Without an address, nothing changes."""
    if address is None:
        return nullcontext()
    from geocount.engine.cluster import connected

    return connected(address)


def active_client() -> Any:
    scheduler = getattr(get_scheduler(), "__self__", None)
    return scheduler if hasattr(scheduler, "submit") else None


def _local_threads() -> int:
    return 1 if get_scheduler() is get_sync else dask.config.get("num_workers", None) or CPU_COUNT


def thread_count() -> int:
    client = active_client()
    return max(1, sum(client.nthreads().values())) if client else _local_threads()


def wait_for_a_worker() -> None:
    if (client := active_client()) and not client.nthreads():
        log.warning("The cluster has no workers yet. Waiting for one.")
        client.wait_for_workers(1)


def map_on_scheduler(
    work: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    on_arrival: Callable[[Item, Result], None] | None = None,
) -> Generator[Result]:
    """On a cluster, `shared` is sent once. It is a task and not scattered data, so it outlives any worker.

    `on_arrival` sees each result as soon as it is ready, even while an earlier one is still awaited.
    """
    if (client := active_client()) is None:
        yield from map_on_threads(partial(work, shared), items, on_arrival)
        return
    sent = client.compute(dask.delayed(shared, name=f"job-{uuid4().hex}", traverse=False))
    try:
        yield from _in_order(partial(client.submit, work, sent, pure=False), items, thread_count, on_arrival)
    except CancelledError as error:
        raise ClusterError(
            "The scheduler has gone, or cancelled the work. Check the cluster, and run again."
        ) from error


def map_on_threads(
    work: Callable[[Item], Result], items: Iterable[Item], on_arrival: Callable[[Item, Result], None] | None = None
) -> Generator[Result]:
    threads = _local_threads()
    with ThreadPoolExecutor(threads) as pool:
        yield from _in_order(lambda item: pool.submit(work, item), items, lambda: threads, on_arrival)


def _in_order(
    submit: Callable[[Any], Any], items: Iterable[Any], threads: Callable[[], int], on_arrival: Callable | None
) -> Generator[Any]:
    """Only a window of tasks exists at a time, so neither a graph nor finished results grow with the raster."""
    running: dict[int, tuple[Any, Any]] = {}
    arrived: dict[int, Any] = {}
    finished: SimpleQueue[int] = SimpleQueue()
    order: deque[int] = deque()

    def earliest() -> Any:
        while order[0] not in arrived:
            index = finished.get()
            item, future = running.pop(index)
            arrived[index] = future.result()
            if on_arrival:
                on_arrival(item, arrived[index])
        return arrived.pop(order.popleft())

    window = 0
    try:
        for index, item in enumerate(items):
            # Workers may join while it runs.
            window = TASKS_PER_THREAD * threads() if index % 16 == 0 else window
            running[index] = item, submit(item)
            running[index][1].add_done_callback(lambda _, index=index: finished.put(index))
            order.append(index)
            if len(order) >= window:
                yield earliest()
        while order:
            yield earliest()
    finally:
        for _, future in running.values():
            future.cancel()
