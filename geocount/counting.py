"""`count`: check every input, run the job, and sum the plots."""

import logging
import platform
import time
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import rasterio

from geocount.engine.evidence import carried_evidence, labelled_ground
from geocount.engine.graph import run_job, wanted_tiles
from geocount.engine.job import Job, plan_job
from geocount.engine.runners import RunnerSpec
from geocount.errors import OptionError
from geocount.nets.weights import Model, find_model
from geocount.outputs import RUN_FORMAT, check_destination, input_paths, output_names
from geocount.plots.boxes import ExemplarSource, read_boxes
from geocount.plots.hand_counts import HandCounts, read_hand_counts
from geocount.plots.table import UNCHECKED, CountedPlots, read_plots
from geocount.plots.vectors import Vectors
from geocount.plots.zonal import plot_sums
from geocount.raster.bands import BandsOption
from geocount.raster.ortho import Ortho, as_imagery, ortho_paths
from geocount.result import CountResult

log = logging.getLogger(__name__)


def count(
    ortho: Ortho,
    *,
    exemplars: ExemplarSource | None = None,
    plots: Vectors | None = None,
    plot_id: str | None = None,
    hand_counts: HandCounts | None = None,
    model: str | Path | Model = "tasselnetv4",
    resolution: str | float | None = None,
    bands: BandsOption = None,
    plots_only: bool = False,
    device: str = "auto",
    precision: str = "auto",
    batch_size: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> CountResult:
    """Count the plants in an orthomosaic or a photograph, on dask's current scheduler.

    Args:
        ortho: A raster's path, a list with a file per band, or a DataArray, clipped or altered at will.
        exemplars: Boxes around about three typical plants: polygons, or a CSV of pixel coordinates.
        plots: Polygons to count in. They do not limit the total.
        plot_id: The column that names the plots, to be checked for gaps and repeats.
        hand_counts: A table of plot ID and count for some plots. It corrects bias and gives intervals.
        model: "tasselnetv4", "lwdnet-wheat", or a model file.
        resolution: The ground size of a working pixel, such as "2cm". By default it follows the plants' size.
        bands: The numbers of the red, green and blue bands, from 1.
        plots_only: Skip tiles that touch no plot.
        device: "auto", "cpu" or "cuda".
        precision: "auto" uses 16 bits where they are faster; "float32" never does.
        batch_size: Tiles per call of the network.
        out: A folder to save the result in. It is checked before counting starts.
        overwrite: Replace earlier results in `out`.
        progress: Show a bar with the time left.
    """
    started = time.perf_counter()
    about_plots = {"--plots-only": plots_only, "--plot-id": plot_id, "--hand-counts": hand_counts is not None}
    if plots is None and (given := [option for option, value in about_plots.items() if value]):
        raise OptionError(f"{given[0]} needs plots. Give them as --plots.")
    inputs = input_paths(*ortho_paths(ortho), exemplars, plots, hand_counts)
    imagery = as_imagery(ortho, bands)
    boxes = [] if exemplars is None else read_boxes(exemplars, imagery)
    plot_features = None if plots is None else read_plots(plots, plot_id, imagery.grid, imagery.name)
    by_hand = (
        None if plot_features is None or hand_counts is None else read_hand_counts(hand_counts, plot_features, plot_id)
    )
    if out is not None:
        check_destination(Path(out).expanduser(), output_names(plots is not None), overwrite, inputs)
    spec = RunnerSpec(model if isinstance(model, Model) else find_model(model), device, precision)
    job = plan_job(imagery, spec, boxes, resolution, batch_size)
    evidence, reason = carried_evidence(job)
    warnings = [warning for warning in (job.scale.warning, reason if by_hand is None else None) if warning]
    for warning in warnings:
        log.warning(warning)

    prepared = time.perf_counter()
    wanted = wanted_tiles(job, plot_features.in_pixels if plot_features and plots_only else None)
    cells, peaks, tiles_run = run_job(job, wanted, progress)
    counted = time.perf_counter()
    table = None
    if plot_features is not None:
        sums = plot_sums(plot_features.in_pixels, imagery, cells)
        counted_plots = CountedPlots(plot_features, imagery.grid, sums, peaks, job.plant_px)
        if by_hand is not None:
            checked, doubts = counted_plots.evidence_from(by_hand)
            evidence, warnings = checked or evidence, warnings + doubts
            for warning in doubts:
                log.warning(warning)
        table = counted_plots.table(evidence, by_hand, labelled_ground(job))

    run = {
        "format": RUN_FORMAT,
        "total": cells.total,
        "plants": int(peaks.is_plant.sum()),
        "evidence": asdict(evidence) if evidence else {"source": UNCHECKED},
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {
            "ortho": imagery.name,
            "exemplars": str(exemplars) if isinstance(exemplars, str | Path) else None,
            "exemplar_boxes_px": [box.xyxy.round(2).tolist() for box in boxes],
            "plots": plot_features and plot_features.name,
            "hand_counts": str(hand_counts) if isinstance(hand_counts, str | Path) else None,
        },
        "model": {"name": spec.model.name, "sha256": spec.model.sha256, "network": spec.model.info.config.network},
        "settings": _settings(job) | {"plot_id": plot_id, "plots_only": plots_only},
        "tiles": {"in_grid": job.tiling.count, "run": tiles_run},
        "warnings": warnings,
        "versions": _versions(),
        "timings": {
            "prepare_s": round(prepared - started, 3),
            "count_s": round(counted - prepared, 3),
            "plots_s": round(time.perf_counter() - counted, 3),
        },
    }
    result = CountResult(cells.total, table, run, job, cells, peaks, plot_features, inputs)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _settings(job: Job) -> dict[str, Any]:
    config, cell_m = job.spec.model.info.config, job.cell_grid.pixel_size_m
    return {
        "bands": [band + 1 for band in job.imagery.rgb_bands],
        "black_level": job.imagery.levels.black,
        "white_level": job.imagery.levels.white,
        "mask": job.imagery.validity.describe(job.imagery.stack.has_mask),
        "scale_from": job.scale.origin,
        "plant_px": job.plant_px,
        "zoom_xy": (config.cell_px / job.pixels_per_cell_xy).tolist(),
        "resolution_m": None if cell_m is None else float(cell_m.mean()) / config.cell_px,
        "tile_px": config.tile_px,
        "overlap_px": job.tiling.x.overlap * config.cell_px,
        "cell_px": config.cell_px,
        "runtime": job.runtime,
        "batch_size": job.batch_size,
    }


@cache
def _versions() -> dict[str, str]:
    packages = ("geocount", "torch", "timm", "rasterio", "dask", "numpy", "pillow", "exactextract")
    return {name: version(name) for name in packages} | {
        "gdal": rasterio.__gdal_version__,
        "python": platform.python_version(),
    }
