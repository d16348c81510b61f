"""A progress bar with the time left, for work that turns out to be long."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

QUIET_SECONDS = 1.0
LOG_EVERY_SECONDS = 30.0
LINES_VARIABLE = "GEOCOUNT_PROGRESS_LINES"
LINE_EVERY_SECONDS = 0.5


@contextmanager
def progress_bar(description: str, total: int, enabled: bool = True, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. A log file gets a line now and then instead of a bar.

    A program that draws its own bar sets GEOCOUNT_PROGRESS_LINES=1, and gets those lines up to twice a second.
    """
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, speed_estimate_period=300)
    bar.add_task(description, total=total, completed=done)
    task = bar.tasks[0]
    for_a_program = os.environ.get(LINES_VARIABLE) == "1"
    live = (console.is_terminal or console.is_jupyter) and not for_a_program
    interval = LINE_EVERY_SECONDS if for_a_program else LOG_EVERY_SECONDS
    next_report = time.monotonic() + (QUIET_SECONDS if live else interval)

    def advance(amount: int) -> None:
        nonlocal next_report
        bar.advance(task.id, amount)
        if not enabled or time.monotonic() < next_report:
            return
        next_report = time.monotonic() + interval
        if live:
            bar.start()
        elif task.time_remaining is not None:
            line = f"{description}: {task.percentage:.0f}%, {task.time_remaining / 60:.1f} min left"
            console.print(line, highlight=False)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def in_words(seconds: float) -> str:
    if seconds < 120:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
