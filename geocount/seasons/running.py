"""`season`: check the whole file, count each flight that needs it, and write the tables."""

import json
import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from geocount.engine.runners import COMPILE_FROM_TILES, RunnerSpec
from geocount.engine.workers import active_client, on_scheduler, thread_count, wait_for_a_worker
from geocount.errors import GeocountError
from geocount.locations import without_credentials
from geocount.outputs import RUN_FILE, publish
from geocount.progress import progress_bar
from geocount.raster.bands import BandsOption
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import as_imagery
from geocount.seasons.flight import FlightRun, flight_inputs
from geocount.seasons.folder import SEASON_FILE, SEASON_FORMAT, SeasonFolder
from geocount.seasons.plan import Flight, Ortho, plan_season
from geocount.seasons.tables import SeasonResult, long_table
from geocount.views.charts import save_counts_over_time

log = logging.getLogger(__name__)

MOST_FLIGHTS_AT_ONCE = 16
LARGE_TILES_PER_THREAD = 64
STOP_SECONDS = 10


@dataclass
class _Entry:
    flight: Flight
    run: FlightRun | None = None
    status: str = "to count"
    tiles: int = 0
    error: str | None = None

    def attempt(self, work: Callable[[], None]) -> None:
        """Whatever goes wrong in one flight must not stop the others."""
        try:
            work()
        except Exception as error:
            cause = str(error) if isinstance(error, GeocountError) else f"{type(error).__name__}: {error}"
            self.status, self.error = "failed", without_credentials(cause)
            log.warning("%s failed. %s", self.flight.name, self.error)


def season(
    source: str | Path | dict[str, Any],
    *,
    out: str | Path,
    scheduler: str | None = None,
    dry_run: bool = False,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> SeasonResult:
    """Count every flight of a season. It is safe to run again: only what changed or was cut short is redone.

    A flight that fails is logged and listed in the result's `failed`, and has no rows.

    Args:
        source: A season's TOML file, the same fields in a dict, or a CSV flight list.
        out: The season's folder.
        scheduler: A dask scheduler's address. By default an active `distributed.Client` is used, or else threads.
        dry_run: Only check and plan. The result's `flights` then has each one's tiles and estimated seconds.
        device: "auto", "cpu" or "cuda".
        precision: "auto" uses 16 bits where they are faster; "float32" never does.
        overwrite: Use a folder in which files of these names are not from a season.
        progress: Show a bar with the time left.
    """
    entries, folder = [_Entry(flight) for flight in plan_season(source)], SeasonFolder(Path(out).expanduser())
    RunnerSpec(entries[0].flight.model, device, precision)
    folder.check(overwrite, list({path for entry in entries for path in flight_inputs(entry.flight)}))
    if dry_run:
        _prepare(entries, folder, device, precision)
        seconds = list(_estimates(entries))
        return SeasonResult(_listed(entries).assign(estimated_s=seconds), long_table([]))

    with on_scheduler(scheduler), folder.claimed():
        _prepare(entries, folder, device, precision)
        _count([entry for entry in entries if entry.status == "to count"], progress)
        counted = []
        for entry in entries:
            if entry.error:
                # Its folder is from other inputs, so it must not pass for finished.
                (folder.outputs(entry.flight.folder) / RUN_FILE).unlink(missing_ok=True)
            elif entry.run and entry.run.plan.plots:
                counted.append((entry.flight, entry.run.plan.plots.table, entry.run.table()))
        result = SeasonResult(_listed(entries), long_table(counted))
        _publish(result, folder)
    return result


def _prepare(entries: list[_Entry], folder: SeasonFolder, device: str, precision: str) -> None:
    @cache
    def opened(key: str) -> Imagery:
        return as_imagery(*json.loads(key))

    def open_shared(ortho: Ortho, bands: BandsOption) -> Imagery:
        return opened(json.dumps([ortho, bands]))

    for entry in entries:

        def prepare(entry: _Entry = entry) -> None:
            entry.run = FlightRun.prepare(entry.flight, folder, device, precision, open_shared)
            if entry.run.is_done():
                entry.status = "unchanged"
            else:
                entry.tiles = entry.run.plan.job.tiling.count

        entry.attempt(prepare)


def _estimates(entries: list[_Entry]) -> Iterator[float]:
    """Seconds of the network on this machine, less the blocks that are saved. Each model is timed once."""
    rates: dict[tuple[str, bool], float] = {}
    for entry in entries:
        if entry.run is None or entry.status != "to count":
            yield 0.0
            continue
        job = entry.run.plan.job
        entry.tiles -= entry.run.saved_blocks.tiles_held(job.tiling)
        key = job.spec.model.sha256, job.tiling.count >= COMPILE_FROM_TILES
        if entry.tiles and key not in rates:
            rates[key] = job.seconds_per_tile()
        yield entry.tiles * rates.get(key, 0)


def _count(entries: list[_Entry], progress: bool) -> None:
    """Two large flights keep a cluster busy, one counting while the other is saved. Small ones run side by side."""
    stopping, few_large = threading.Event(), threading.Semaphore(2)
    with progress_bar("Counting the season", sum(entry.tiles for entry in entries), progress) as advance:

        def advance_or_stop(tiles: int) -> None:
            if stopping.is_set():
                raise KeyboardInterrupt
            advance(tiles)

        def count(entry: _Entry) -> None:
            def work() -> None:
                assert entry.run is not None
                with few_large if entry.tiles >= LARGE_TILES_PER_THREAD * thread_count() else nullcontext():
                    advance_or_stop(0)
                    entry.tiles, entry.status = entry.run.run(advance_or_stop), "counted"

            entry.attempt(work)

        if active_client() is None:
            for entry in entries:
                count(entry)
            return
        if entries:
            wait_for_a_worker()
        pool = ThreadPoolExecutor(MOST_FLIGHTS_AT_ONCE)
        # The context says which client is current.
        running = [pool.submit(copy_context().run, count, entry) for entry in entries]
        try:
            wait(running)
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
            # A flight that waits for workers which have gone never reaches its next block.
            wait([flight for flight in running if not flight.cancelled()], STOP_SECONDS)


def _listed(entries: list[_Entry]) -> pd.DataFrame:
    rows = [
        (
            entry.flight.site,
            entry.flight.date.isoformat(),
            entry.flight.model.name,
            entry.status,
            entry.tiles,
            entry.error,
        )
        for entry in entries
    ]
    return pd.DataFrame(rows, columns=["site", "date", "model", "status", "tiles", "error"])


def _publish(result: SeasonResult, folder: SeasonFolder) -> None:
    record = {
        "format": SEASON_FORMAT,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "geocount": version("geocount"),
        "failed": len(result.failed),
        "flights": json.loads(result.flights.to_json(orient="records")),
    }
    writers: dict[str, Callable[[Path], object]] = {
        "counts.csv": result.write_csv,
        "counts.parquet": lambda path: result.table.to_parquet(path, index=False),
        # Given a path, xarray takes a lock on the cluster.
        "counts.nc": lambda path: path.write_bytes(result.dataset.to_netcdf(engine="scipy")),
        "counts.png": lambda path: save_counts_over_time(result.table, path),
        "plots.gpkg": result.write_layer,
        "plots.qml": result.write_style,
        SEASON_FILE: lambda path: path.write_text(json.dumps(record, indent=2) + "\n"),
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        publish(folder.path, writers, marker=SEASON_FILE)
