"""A season's output folder, and the work that it keeps for the next run."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from geocount.errors import OutputError
from geocount.outputs import STAGING_PREFIX, check_destination

SEASON_FORMAT = 1
SEASON_FILE = "season.json"
SEASON_OUTPUTS = ("counts.csv", "counts.parquet", "counts.nc", "counts.png", "plots.gpkg", "plots.qml", SEASON_FILE)
FLIGHTS, WORK = "flights", ".work"


@dataclass(frozen=True)
class SeasonFolder:
    path: Path

    def outputs(self, flight: Path) -> Path:
        return self.path / FLIGHTS / flight

    def work(self, flight: Path) -> Path:
        return self.path / WORK / flight

    def check(self, overwrite: bool, inputs: list[Path]) -> None:
        """A season replaces its own results as a matter of course, but nobody else's."""
        is_ours = (self.path / WORK).is_dir()
        check_destination(self.path, [*SEASON_OUTPUTS, FLIGHTS], overwrite or is_ours, inputs)
        try:
            version = json.loads((self.path / SEASON_FILE).read_text(encoding="utf-8"))["format"]
        except (OSError, ValueError, KeyError, TypeError):
            return
        if version > SEASON_FORMAT:
            raise OutputError(
                f"{self.path} has season format {version}, which is newer than this geocount. Upgrade it."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The system frees the lock however the process ends. The season is unfinished until it publishes again."""
        (self.path / WORK).mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / WORK / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise OutputError(f"Another geocount run is using {self.path}. Wait for it, or stop it.") from error
        try:
            (self.path / SEASON_FILE).unlink(missing_ok=True)
            for pattern in ("", f"{FLIGHTS}/", f"{FLIGHTS}/*/", f"{FLIGHTS}/*/*/"):
                for abandoned in list(self.path.glob(f"{pattern}{STAGING_PREFIX}*")):
                    shutil.rmtree(abandoned, ignore_errors=True)
            yield
        finally:
            lock.release()
