from pathlib import Path
from typing import Annotated

from typer import Option

import geocount
from geocount.cli import options


def count(
    ortho: options.Ortho,
    out: Annotated[Path, Option("-o", "--out", metavar="OUT", help="The folder for the results.")],
    exemplars: options.Exemplars = None,
    plots: Annotated[str | None, Option(metavar="FILE", help="Polygons to count in.")] = None,
    plot_id: Annotated[
        str | None, Option(metavar="COLUMN", help="Check that this column names each plot once.")
    ] = None,
    fieldbook: Annotated[
        str | None, Option(metavar="FILE", help="A CSV or XLSX to join on plot ID. seeds_sown gives emergence.")
    ] = None,
    hand_counts: Annotated[
        str | None,
        Option(metavar="FILE", help="A table of plot ID and count for some plots. Corrects bias, gives intervals."),
    ] = None,
    model: options.Model = "tasselnetv4",
    resolution: options.Resolution = None,
    bands: options.Bands = None,
    plots_only: Annotated[bool, Option("--plots-only", help="Skip tiles that touch no plot.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a density GeoTIFF and counts per plot."""
    result = geocount.count(
        ortho,
        exemplars=exemplars,
        plots=plots,
        plot_id=plot_id,
        fieldbook=fieldbook,
        hand_counts=hand_counts,
        model=model,
        resolution=resolution,
        bands=bands,
        plots_only=plots_only,
        device=device,
        precision=precision,
        scheduler=scheduler,
        out=out,
        overwrite=overwrite,
    )
    print(result.summary())
    print(f"The results are in {out}. Look at {out / 'report.html'} first.")
