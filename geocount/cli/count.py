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
    model: options.Model = "tasselnetv4",
    resolution: options.Resolution = None,
    bands: options.Bands = None,
    plots_only: Annotated[bool, Option("--plots-only", help="Skip tiles that touch no plot.")] = False,
    device: options.Device = "auto",
    precision: Annotated[str, Option(metavar="auto|float32", help="auto uses 16 bits where they are faster.")] = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a density GeoTIFF and counts per plot."""
    result = geocount.count(
        ortho,
        exemplars=exemplars,
        plots=plots,
        plot_id=plot_id,
        model=model,
        resolution=resolution,
        bands=bands,
        plots_only=plots_only,
        device=device,
        precision=precision,
        out=out,
        overwrite=overwrite,
    )
    print(
        f"Counted {result.total:,.1f} plants in {'the tiles around the plots' if plots_only else 'the whole raster'}."
    )
    if result.plots is not None:
        counts = result.plots["count"]
        print(f"{len(counts):,} plots hold {counts.sum():,.1f}, from {counts.min():,.1f} to {counts.max():,.1f} each.")
        for flag, flagged in result.plots["flags"].value_counts().drop("", errors="ignore").items():
            print(f"{flagged:,} of them flagged {flag}.")
    print(f"The results are in {out}.")
