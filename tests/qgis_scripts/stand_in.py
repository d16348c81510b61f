"""In place of geocount: it keeps what it was given in a folder named for its output, and acts as that name says."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

options = dict(argument[2:].split("=", 1) for argument in sys.argv if argument.startswith("--") and "=" in argument)
act = Path(options["out"]).stem
seen = Path("seen", act)
seen.mkdir(parents=True)
(seen / "call.json").write_text(json.dumps({"argv": sys.argv[1:], "environment": dict(os.environ), "pid": os.getpid()}))
for name in options.keys() & {"plots", "corners", "exemplars"}:
    shutil.copy(options[name], seen / f"{name}.gpkg")

if act == "crash":
    print("Traceback (most recent call last):\nMemoryError", file=sys.stderr)
    sys.exit(3)
if act == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("Counting: 40%, 9.0 min left", file=sys.stderr)
    time.sleep(120)
print("Warning: 植物 look small.", file=sys.stderr)
sys.exit(f"Error: {options.get('plots')} is wrong.\n  Name --plot-id, or add --overwrite.")
