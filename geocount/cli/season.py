import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geocount
from geocount.cli import options
from geocount.progress import in_words


def season(
    source: Annotated[Path, Argument(metavar="SEASON.toml", help="A season file, or a CSV flight list.")],
    out: Annotated[Path, Option("-o", "--out", metavar="OUT", help="The season's folder. A rerun continues in it.")],
    scheduler: options.Scheduler = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the season, and show the plan and its cost.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files in OUT that are not from a season.")] = False,
) -> None:
    """Count every flight of a season into one table."""
    result = geocount.season(
        source, out=out, scheduler=scheduler, dry_run=dry_run, device=device, precision=precision, overwrite=overwrite
    )
    flights = result.flights.assign(model=[Path(name).name for name in result.flights["model"]])
    print(flights.drop(columns="error").to_string(index=False, float_format="{:.0f}".format))
    if dry_run:
        seconds = in_words(flights["estimated_s"].sum())
        print(
            f"{flights['tiles'].sum():,} tiles to run: about {seconds} on this machine, less where there is no imagery."
        )
    else:
        flagged = result.table.assign(flags=result.table["flags"].astype(str).str.split(";")).explode("flags")
        for (site, date, flag), plots in (
            flagged[flagged["flags"] != ""].groupby(["site", "date", "flags"]).size().items()
        ):
            print(f"{site} {date:%Y-%m-%d}: {plots:,} plots flagged {flag}.")
        if unchecked := (result.table["evidence"] == "unchecked").sum():
            print(f"{unchecked:,} of the {len(result.table):,} counts are unchecked, and have no interval.")
        print(f"The results are in {out}.")
    if len(result.failed):
        causes = (f"  {row.site} {row.date}: {row.error}" for row in result.failed.itertuples())
        sys.exit("\n".join([f"Error: {len(result.failed)} of {len(flights)} flights failed.", *causes]))
