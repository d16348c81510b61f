import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geocount
from geocount.cli import options
from geocount.outputs import check_destination


def evaluate(
    dataset: Annotated[str, Argument(metavar="DATASET", help="A labelled set's path or catalog name.")],
    model: options.Model = "tasselnetv4",
    split: Annotated[str | None, Option(help="By default test, or the whole of a set without splits.")] = None,
    label_format: Annotated[str | None, Option("--format", help="The label format, unless it is csv.")] = None,
    images: Annotated[Path | None, Option(help="The images' folder, or the labels' orthomosaic.")] = None,
    regions: Annotated[Path | None, Option(help="Polygons in which every plant is labelled.")] = None,
    labels: Annotated[list[str] | None, Option("--label", help="A class to count. Repeat it for several.")] = None,
    plant_px: Annotated[float | None, Option(min=1, help="A plant's width, for labels that are only points.")] = None,
    shots: Annotated[list[int] | None, Option(help="1 or 3 exemplars. By default both.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Save a scatter plot of counted against true.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the metrics and every count as JSON.")] = False,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Measure a model's errors on labelled images."""
    if plot is not None:
        check_destination(plot.parent, [plot.name], overwrite, inputs=[])
    evaluation = geocount.evaluate(
        dataset,
        model=model,
        split=split,
        format=label_format,
        images=images,
        regions=regions,
        labels=labels or (),
        plant_px=plant_px,
        shots=shots or (1, 3),
        device=device,
    )
    if as_json:
        # Through pandas, an undefined metric becomes null and not the NaN that JSON lacks.
        metrics = json.loads(evaluation.metrics.to_json(orient="index"))
        counts = evaluation.counts.to_dict(orient="records")
        print(json.dumps({"dataset": dataset, "model": model, "metrics": metrics, "counts": counts}, indent=2))
    else:
        print(f"{evaluation.title}, {evaluation.counts['image'].nunique()} images")
        print(evaluation.metrics.rename(columns=str.upper).rename_axis(None).to_string(float_format="{:.3f}".format))
    if plot is not None:
        evaluation.save_scatter(plot)
