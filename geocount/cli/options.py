"""Options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Ortho = Annotated[
    list[str], Argument(metavar="ORTHO", help="An orthomosaic, a photograph, or one file per band.", show_default=False)
]
Exemplars = Annotated[
    str | None, Option(metavar="FILE", help="Boxes around about three typical plants: polygons, or a CSV in pixels.")
]
Model = Annotated[str, Option(metavar="NAME|PATH", help="tasselnetv4, lwdnet-wheat or a model file.")]
Resolution = Annotated[
    str | None, Option(metavar="2cm", help="Ground size of a working pixel. By default it follows the plants' size.")
]
Bands = Annotated[str | None, Option(metavar="3,2,1", help="The numbers of the red, green and blue bands.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto takes a CUDA GPU if there is one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A dask scheduler, such as tcp://host:8786.")]
Precision = Annotated[str, Option(metavar="auto|float32", help="auto uses 16 bits where they are faster.")]
