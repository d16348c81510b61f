from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geocount
from geocount.cli import options


def adapt(
    ortho: Annotated[
        list[str], Argument(metavar="ORTHO", help="One orthomosaic, one per --points, or a labelled set's folder.")
    ],
    out: Annotated[Path, Option("-o", "--out", metavar="FILE.safetensors", help="The model file to write.")],
    points: Annotated[
        list[str] | None, Option(metavar="FILE", help="A point on every plant in the regions. Repeat it per flight.")
    ] = None,
    regions: Annotated[
        list[str] | None, Option(metavar="FILE", help="Polygons in which every plant was clicked. Once, or per flight.")
    ] = None,
    exemplars: Annotated[
        list[str] | None, Option(metavar="FILE", help="Boxes around typical plants, per flight. Optional.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME|PATH", help="The model to start from. By default both networks are tried.")
    ] = None,
    split: Annotated[str | None, Option(help="The split of a labelled set. By default adapt.")] = None,
    bands: options.Bands = None,
    effort: Annotated[float, Option(help="Multiplies the length of every fit.")] = 1.0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a model to your field from about 300 clicks, and cross-validate it."""
    result = geocount.adapt(
        ortho[0] if len(ortho) == 1 else ortho,
        out=out,
        points=points,
        regions=regions,
        exemplars=exemplars,
        model=model,
        split=split,
        bands=bands,
        effort=effort,
        device=device,
        overwrite=overwrite,
    )
    print(result.summary())
    print(f"The model is {out}. Count with --model {out}.")
