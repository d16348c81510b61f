"""`count`: check every input, run the job, and sum the plots."""

import time
from dataclasses import replace
from pathlib import Path

from geocount.count_plan import CountPlan
from geocount.engine.job import plan_job
from geocount.engine.runners import RunnerSpec
from geocount.engine.workers import on_scheduler
from geocount.errors import OptionError
from geocount.nets.weights import Model, find_model
from geocount.outputs import check_destination, input_paths, output_names
from geocount.plots.boxes import ExemplarSource, read_boxes
from geocount.plots.fieldbook import join_fieldbook
from geocount.plots.hand_counts import read_hand_counts
from geocount.plots.table import read_plots
from geocount.plots.vectors import Vectors
from geocount.progress import progress_bar
from geocount.raster.bands import BandsOption
from geocount.raster.ortho import Ortho, as_imagery, ortho_paths
from geocount.result import CountResult
from geocount.tables import TableSource


def count(
    ortho: Ortho,
    *,
    exemplars: ExemplarSource | None = None,
    plots: Vectors | None = None,
    plot_id: str | None = None,
    fieldbook: TableSource | None = None,
    hand_counts: TableSource | None = None,
    model: str | Path | Model = "tasselnetv4",
    resolution: str | float | None = None,
    bands: BandsOption = None,
    plots_only: bool = False,
    device: str = "auto",
    precision: str = "auto",
    batch_size: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> CountResult:
    """Count the plants in an orthomosaic or a photograph.

    Args:
        ortho: A raster's path, a list with a file per band, or a DataArray, clipped or altered at will.
        exemplars: Boxes around about three typical plants: polygons, or a CSV of pixel coordinates.
        plots: Polygons to count in. They do not limit the total.
        plot_id: The column that names the plots, to be checked for gaps and repeats.
        fieldbook: A table to join on plot ID. A column seeds_sown gives emergence.
        hand_counts: A table of plot ID and count for some plots. It corrects bias and gives intervals.
        model: "tasselnetv4", "lwdnet-wheat", or a model file.
        resolution: The ground size of a working pixel, such as "2cm". By default it follows the plants' size.
        bands: The numbers of the red, green and blue bands, from 1.
        plots_only: Skip tiles that touch no plot.
        device: "auto", "cpu" or "cuda".
        precision: "auto" uses 16 bits where they are faster; "float32" never does.
        batch_size: Tiles per call of the network.
        scheduler: A dask scheduler's address. By default an active `distributed.Client` is used, or else threads.
        out: A folder to save the result in. It is checked before counting starts.
        overwrite: Replace earlier results in `out`.
        progress: Show a bar with the time left.
    """
    started = time.perf_counter()
    about_plots = {"--plots-only": plots_only, "--plot-id": plot_id}
    about_plots |= {"--fieldbook": fieldbook is not None, "--hand-counts": hand_counts is not None}
    if plots is None and (given := [option for option, value in about_plots.items() if value]):
        raise OptionError(f"{given[0]} needs plots. Give them as --plots.")
    inputs = input_paths(*ortho_paths(ortho), exemplars, plots, fieldbook, hand_counts)
    imagery = as_imagery(ortho, bands)
    boxes = [] if exemplars is None else read_boxes(exemplars, imagery)
    plot_features = None if plots is None else read_plots(plots, plot_id, imagery.grid, imagery.name)
    by_hand = None
    if plot_features is not None and hand_counts is not None:
        by_hand = read_hand_counts(hand_counts, plot_features.table, plot_features.name, plot_id)
    warnings: list[str] = []
    if plot_features is not None and fieldbook is not None:
        joined, warnings = join_fieldbook(plot_features.table, plot_features.name, plot_id, fieldbook)
        plot_features = replace(plot_features, table=joined)
    if out is not None:
        check_destination(Path(out).expanduser(), output_names(plots is not None), overwrite, inputs)
    spec = RunnerSpec(model if isinstance(model, Model) else find_model(model), device, precision)
    described = {
        "exemplars": str(exemplars) if isinstance(exemplars, str | Path) else None,
        "exemplar_boxes_px": [box.xyxy.round(2).tolist() for box in boxes],
        "fieldbook": str(fieldbook) if isinstance(fieldbook, str | Path) else None,
        "hand_counts": str(hand_counts) if isinstance(hand_counts, str | Path) else None,
    }
    job = plan_job(imagery, spec, boxes, resolution, batch_size)
    plan = CountPlan(job, plot_features, plot_id, by_hand, described, inputs, started, plots_only, warnings=warnings)
    with on_scheduler(scheduler), progress_bar("Counting", int(plan.wanted.sum()), progress) as advance:
        result = plan.run(advance)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result
