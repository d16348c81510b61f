"""Check that the wheel and `pip install git+file://…` each run the demo outside the checkout.

Each goes into a new environment. That borrows this one's dependencies, which are gigabytes, but not its geocount.
"""

import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def check(requirement, folder):
    venv.create(folder, with_pip=True)
    python = folder / "bin/python"
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=folder).strip()
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-installed", requirement, cwd=folder)
    script = (
        "from geocount.nets.weights import *\nfor name in (*BUNDLED_MODELS, BASE_MODEL): print(find_model(name).path)"
    )
    assert all(path.startswith(packages) for path in run(python, "-c", script, cwd=folder).splitlines())
    assert "simulated" in run(folder / "bin/geocount", "demo", cwd=folder)
    assert (folder / "geocount-demo/counts/density.tif").exists()
    print(f"The demo runs from {requirement}")


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name).resolve()
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, REPOSITORY, cwd=scratch)
    check(next(scratch.glob("*.whl")), scratch / "from-wheel")
    check(f"git+{REPOSITORY.as_uri()}", scratch / "from-git")
