"""Finding the geocount program, and running it outside QGIS's environment."""

from __future__ import annotations

import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

SETTING, SETTING_LABEL = "GEOCOUNT_PROGRAM", "geocount program"
WHERE_TO_SET = f"Settings > Options > Processing > Providers > geocount > {SETTING_LABEL}"
# A QGIS that is started from the desktop has few of these on its PATH.
USUAL_FOLDERS = ("~/.local/bin", "~/geocount/.venv/bin", "~/geocount/.venv/Scripts", "/usr/local/bin")
# They would point geocount's Python, GDAL and PROJ at QGIS's.
QGIS_VARIABLES = re.compile(r"PYTHON|__PYVENV|(GDAL|OGR|GEOTIFF|PROJ|QGIS|QT|OSGEO4W|CONDA|DYLD)_|LD_LIBRARY_PATH")
PROGRESS_LINE = re.compile(r"[A-Z][\w ]+: (\d+)%, [\d.]+ min left")
POLL_SECONDS = 0.1
STOP_SECONDS = 10
TIME_LEFT_EVERY_SECONDS = 30


def find_program() -> Path:
    if chosen := ProcessingConfig.getSetting(SETTING):
        return Path(chosen).absolute()
    name = "geocount.exe" if os.name == "nt" else "geocount"
    for folder in (*os.get_exec_path(), *USUAL_FOLDERS):
        path = Path(folder, name).expanduser()
        if path.is_absolute() and os.access(path, os.X_OK) and path.is_file():
            return path
    raise QgsProcessingException(f"The geocount program was not found. Install it, then choose it in {WHERE_TO_SET}.")


def run(command: list[str], scratch: Path, reword: Callable[[str], str], feedback: QgsProcessingFeedback) -> None:
    """Pass on what the program prints. Raise unless it finishes."""
    try:
        child = subprocess.Popen(
            command,
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(f"Cannot start {command[0]}: {error.strerror}. Check {WHERE_TO_SET}.") from None
    try:
        error_lines = _relay(map(reword, _lines(child, feedback)), feedback)
    finally:
        _stop(child)
    if error_lines:
        raise QgsProcessingException("\n".join(error_lines).removeprefix("Error: "))
    if child.returncode:
        raise QgsProcessingException(
            f"geocount stopped unexpectedly, with status {child.returncode}. The log above has its last words. "
            "Check that there is enough memory, and that geocount is as new as this plugin."
        )


def _environment(scratch: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not QGIS_VARIABLES.match(name)}
    # On Windows, libraries are found through PATH, where QGIS puts its own.
    qgis_root = os.environ.get("OSGEO4W_ROOT")
    folders = [folder for folder in os.get_exec_path() if not (qgis_root and Path(folder).is_relative_to(qgis_root))]
    return kept | {
        "PATH": os.pathsep.join(folders),
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "GEOCOUNT_PROGRESS_LINES": "1",
        # Windows stops a program without letting it tidy up.
        "TMPDIR": str(scratch),
    }


def _lines(child: subprocess.Popen[str], feedback: QgsProcessingFeedback) -> Iterator[str]:
    """A thread does the reading, so that a silent program can be cancelled too."""
    lines: SimpleQueue[str | None] = SimpleQueue()

    def read() -> None:
        assert child.stdout is not None
        with child.stdout:
            for line in child.stdout:
                lines.put(line.rstrip())
        child.wait()
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while not feedback.isCanceled():
        with suppress(Empty):
            if (line := lines.get(timeout=POLL_SECONDS)) is None:
                return
            yield line
    raise QgsProcessingException("Cancelled.")


def _relay(lines: Iterator[str], feedback: QgsProcessingFeedback) -> list[str]:
    """Show progress, warnings and the summary, and return the lines of any error."""
    error_lines: list[str] = []
    next_time_left = 0.0
    for line in lines:
        if error_lines or line.startswith("Error: "):
            error_lines.append(line)
        elif line.startswith("Warning: "):
            feedback.pushWarning(line)
        elif progress := PROGRESS_LINE.fullmatch(line):
            feedback.setProgress(int(progress[1]))
            # QGIS copies each of these texts to the log.
            if time.monotonic() >= next_time_left:
                feedback.setProgressText(line)
                next_time_left = time.monotonic() + TIME_LEFT_EVERY_SECONDS
        else:
            feedback.pushConsoleInfo(line)
    return error_lines


def _stop(child: subprocess.Popen[str]) -> None:
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(STOP_SECONDS)
    child.kill()
    child.wait()
