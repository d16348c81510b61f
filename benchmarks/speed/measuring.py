"""Running contenders in their own processes, and keeping the score."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

CONTENDERS = Path(__file__).with_name("contenders")


def run_process(command):
    """Wall seconds, peak GB over the process and its children, and what it printed."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
                process.wait(0.1)
        wall = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{command[:2]} failed:\n{errors.read()[-3000:]}")
        return wall, peak / 1e9, output.read()


def run_contender(label, script, task, python=sys.executable):
    wall, gigabytes, output = run_process([python, CONTENDERS / f"{script}.py", json.dumps(task, default=str)])
    run = SimpleNamespace(**json.loads(output.splitlines()[-1]), wall=wall, gigabytes=gigabytes)
    run.rate = task["side"] ** 2 / 1e6 / run.seconds
    total = f"{run.total:,.0f} plants" if hasattr(run, "total") else ""
    print(
        f"{label:<42}{task['side'] ** 2 / 1e6:>6.0f} MP {run.seconds:>6.1f} s ({wall:>5.1f} with imports) "
        f"{run.rate:>6.2f} MP/s {gigabytes:>5.2f} GB  {total}",
        flush=True,
    )
    return run


def fastest(work, repeats=3):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


class Scorecard:
    def __init__(self):
        self.lines, self.missed = [], False

    def at_least(self, name, value, target):
        self._add(name, value, f"≥ {target:g}", value / target, value >= target)

    def at_most(self, name, value, limit):
        self._add(name, value, f"≤ {limit:g}", value / limit, value <= limit)

    def _add(self, name, value, target, share, met):
        self.lines.append(f"{name:<62}{value:>9.2f}  {target:<8}{share:>6.0%}  {'met' if met else 'MISSED'}")
        self.missed |= not met

    def report(self):
        print(f"\n{'':<62}{'measured':>9}  {'target':<8}{'share':>6}", *self.lines, sep="\n")
