"""Putting a set of files into a folder so that a half-written result never looks finished."""

import json
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from pyogrio.errors import DataLayerError, DataSourceError

from geocount.errors import OutputError

RUN_FILE = "run.json"
RUN_FORMAT = 1
STAGING_PREFIX = ".geocount-partial-"


def output_names(with_plots: bool) -> list[str]:
    of_plots = ["plots.geojson", "plots.qml", "plots.csv"] * with_plots
    return ["density.tif", "density.qml", "plants.gpkg", "plants.qml", *of_plots, "report.html", RUN_FILE]


def input_paths(*sources: object) -> list[Path]:
    return [
        Path(str(source).partition("|")[0]).expanduser().absolute()
        for source in sources
        if isinstance(source, str | Path)
    ]


def check_destination(folder: Path, names: Collection[str], overwrite: bool, inputs: Collection[Path]) -> None:
    for path in (folder / name for name in {*names, *_earlier_outputs(folder)}):
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise OutputError(f"{path} is an input, and the results would replace it. Choose another output folder.")
    if not overwrite and (present := [name for name in names if (folder / name).exists()]):
        raise OutputError(f"{folder} already holds {', '.join(present)}. Choose another folder, or add --overwrite.")
    _staging_folder(folder).rmdir()


def publish(folder: Path, writers: Mapping[str, Callable[[Path], object]], marker: str = RUN_FILE) -> None:
    """Write everything aside, then move it in. `marker` leaves first and arrives last: it marks a finished result."""
    staging = _staging_folder(folder)
    try:
        for name, write in writers.items():
            write(staging / name)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            staging.rename(folder)
            return
        # GDAL and QGIS cache a raster's statistics beside it, and would style the new one by them.
        earlier = [*_earlier_outputs(folder), "density.tif.aux.xml"] if marker == RUN_FILE else []
        stale = dict.fromkeys([marker, *earlier, *writers])
        moves = [(folder / name, staging / f"earlier-{name}") for name in stale if (folder / name).is_file()]
        _move_all(
            moves + [(staging / name, folder / name) for name in sorted(writers, key=lambda name: name == marker)]
        )
    except (OSError, DataLayerError, DataSourceError) as error:
        raise OutputError(
            f"Cannot write the results to {folder}: {getattr(error, 'strerror', None) or error}. "
            "Check that the disk has room and that no program has the files open."
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """If one fails, as it does when a spreadsheet holds a file open, the others are undone."""
    with ExitStack() as undo:
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def _staging_folder(folder: Path) -> Path:
    """A hidden folder on the same file system, so that moving out of it is atomic."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    staging = existing / f"{STAGING_PREFIX}{uuid4().hex[:8]}"
    try:
        staging.mkdir()
    except OSError as error:
        raise OutputError(f"Cannot write to {existing}: {error.strerror}. Choose another output folder.") from error
    return staging


def _earlier_outputs(folder: Path) -> list[str]:
    """Only files that an earlier run says it wrote are ever removed."""
    try:
        listed = json.loads((folder / RUN_FILE).read_text(encoding="utf-8"))["outputs"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [name for name in output_names(with_plots=True) if name in listed]
