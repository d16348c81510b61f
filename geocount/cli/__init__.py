"""The `geocount` command. Each subcommand imports what it needs when it runs, so that help appears at once."""

import logging
import signal
import sys

import typer

from geocount.cli import adapt, count, demo, evaluate, grid, info, season, train
from geocount.errors import GeocountError

app = typer.Typer(
    help="Count plants in UAV and satellite orthomosaics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    grid.grid,
    count.count,
    adapt.adapt,
    season.season,
    info.info,
    train.train,
    evaluate.evaluate,
):
    app.command()(command)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    logging.getLogger("geocount").addHandler(handler)
    # Unwinding removes temporary files, which a bare SIGTERM would leave behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except GeocountError as error:
        sys.exit(f"Error: {error}")
