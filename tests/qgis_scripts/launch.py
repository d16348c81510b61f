"""The tests' side: run a scenario in QGIS's own Python, which GEOCOUNT_QGIS_PYTHON names."""

import json
import os
import subprocess
from pathlib import Path

import pytest

CHOSEN = os.environ.get("GEOCOUNT_QGIS_PYTHON")
needs_qgis = pytest.mark.skipif(
    not CHOSEN and not Path("/usr/lib/python3/dist-packages/qgis").exists(), reason="QGIS is not installed"
)


def in_qgis(folder, scenario, environment=None, **arguments):
    """`folder` is the working folder, and holds a new QGIS profile."""
    script = Path(__file__).with_name("desktop.py")
    headless = {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": str(folder / "profile")}
    headless["XDG_CONFIG_HOME"] = headless["QGIS_CUSTOM_CONFIG_PATH"]
    # On a busy machine, torch's threads mostly wait for each other.
    headless["OMP_NUM_THREADS"] = "1"
    done = subprocess.run(
        [CHOSEN or "/usr/bin/python3", "-B", "-Xfaulthandler", script, scenario, json.dumps(arguments, default=str)],
        cwd=folder,
        env=os.environ | headless | (environment or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "answer.json").read_text())
