from pathlib import Path
from typing import Annotated

from typer import Option

import geocount
from geocount.cli import options


def grid(
    corners: Annotated[
        str,
        Option(metavar="FILE", help="Four corners in turn. The first two are the ends of a range, across the rows."),
    ],
    ranges: Annotated[int, Option(metavar="N", help="Plots that follow each other along the crop rows.")],
    rows: Annotated[int, Option(metavar="N", help="Plots side by side.")],
    out: Annotated[Path, Option("-o", "--out", metavar="plots.gpkg", help="A GeoPackage or GeoJSON file to write.")],
    start: Annotated[str, Option(metavar="first|nw|ne|sw|se", help="The corner of the first plot.")] = "first",
    direction: Annotated[str, Option(metavar="range|row", help="What the numbers run along.")] = "range",
    serpentine: Annotated[bool, Option("--serpentine", help="Number back and forth.")] = False,
    transpose: Annotated[bool, Option("--transpose", help="The first two corners are the ends of a row.")] = False,
    first_id: Annotated[int, Option(metavar="N", help="The first plot's number.")] = 1,
    id_step: Annotated[int | None, Option(metavar="N", help="100 numbers 101, 102, … 201, 202.")] = None,
    plot_size: Annotated[
        str | None, Option(metavar="LENGTH,WIDTH", help="In metres. --corners is then one point.")
    ] = None,
    rotation: Annotated[
        float | None,
        Option(metavar="DEGREES", help="The crop rows' bearing from true north. With four corners, roughly."),
    ] = None,
    alleys: Annotated[str, Option(metavar="ENDS,SIDES", help="Metres between plots.")] = "0",
    buffer: Annotated[str, Option(metavar="ENDS,SIDES", help="Metres to leave uncounted inside each plot.")] = "0",
    ortho: Annotated[
        list[str] | None, Option(metavar="FILE", help="Imagery for a numbered preview. Repeat it for a file per band.")
    ] = None,
    bands: options.Bands = None,
    nudge: Annotated[bool, Option("--nudge", help="Move the grid onto the crop rows of --ortho.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Lay out a trial's plots."""
    plots = geocount.grid(
        corners,
        ranges=ranges,
        rows=rows,
        start=start,
        direction=direction,
        serpentine=serpentine,
        transpose=transpose,
        first_id=first_id,
        id_step=id_step,
        plot_size=plot_size,
        rotation=rotation,
        alleys=alleys,
        buffer=buffer,
        ortho=ortho or None,
        bands=bands,
        nudge=nudge,
        out=out,
        overwrite=overwrite,
    )
    print(f"{len(plots):,} plots, numbered {plots['plot_id'].min()} to {plots['plot_id'].max()}, are in {out}.")
    if plots.attrs:
        print(
            "Each is {plot_length_m:.2f} m long and {plot_width_m:.2f} m wide, "
            "with its crop rows at {bearing:.0f}° from north.".format(**plots.attrs)
        )
    if plots.attrs and nudge:
        print(
            "The nudge moved the grid {moved_east_m:+.2f} m east and {moved_north_m:+.2f} m north, "
            "and no corner more than {moved_at_most_m:.2f} m.".format(**plots.attrs)
        )
    if ortho:
        print(f"Check the numbering in {out.with_suffix('.png')}.")
