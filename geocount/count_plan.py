"""A count whose inputs have all been read and checked, and what running it gives."""

import logging
import platform
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from geocount.engine.evidence import carried_evidence, labelled_ground
from geocount.engine.graph import run_job, wanted_tiles
from geocount.engine.job import Job
from geocount.engine.saved_blocks import SavedBlocks
from geocount.outputs import RUN_FORMAT
from geocount.plots.table import UNCHECKED, CountedPlots
from geocount.plots.vectors import Features
from geocount.plots.zonal import plot_sums
from geocount.result import CountResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CountPlan:
    job: Job
    plots: Features | None
    plot_id: str | None
    by_hand: np.ndarray | None
    described_inputs: dict[str, Any]
    """For run.json."""
    input_paths: list[Path]
    started: float
    plots_only: bool = False
    flags: tuple[str, ...] = ()
    """For every plot."""
    warnings: list[str] = field(default_factory=list)
    """Given already, while the inputs were read."""
    notes: dict[str, Any] = field(default_factory=dict)
    """More for run.json."""

    @cached_property
    def wanted(self) -> np.ndarray:
        return wanted_tiles(self.job, self.plots.in_pixels if self.plots and self.plots_only else None)

    def run(self, advance: Callable[[int], None], saved: SavedBlocks | None = None) -> CountResult:
        job, model = self.job, self.job.spec.model
        evidence, reason = carried_evidence(job)
        warnings = [warning for warning in (job.scale.warning, reason if self.by_hand is None else None) if warning]
        for warning in warnings:
            log.warning(warning)

        prepared = time.perf_counter()
        cells, peaks, overview, tiles_run, tiles_reused, runtime = run_job(job, self.wanted, advance, saved)
        counted, table = time.perf_counter(), None
        if self.plots is not None:
            sums = plot_sums(self.plots.in_pixels, job.imagery, cells)
            counted_plots = CountedPlots(self.plots, job.imagery.grid, sums, peaks, job.plant_px)
            if self.by_hand is not None:
                checked, doubts = counted_plots.evidence_from(self.by_hand)
                evidence, warnings = checked or evidence, warnings + doubts
                for warning in doubts:
                    log.warning(warning)
            table = counted_plots.table(evidence, self.by_hand, labelled_ground(job), self.flags)

        run = {
            "format": RUN_FORMAT,
            "total": cells.total,
            "plants": int(peaks.is_plant.sum()),
            "evidence": asdict(evidence) if evidence else {"source": UNCHECKED},
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "inputs": {"ortho": job.imagery.name} | self.described_inputs | {"plots": self.plots and self.plots.name},
            "model": {"name": model.name, "sha256": model.sha256, "network": model.info.config.network},
            "settings": _settings(job) | {"runtime": runtime, "plot_id": self.plot_id, "plots_only": self.plots_only},
            "tiles": {"in_grid": job.tiling.count, "run": tiles_run, "reused": tiles_reused},
            "warnings": self.warnings + warnings,
            "versions": _versions(),
            "timings": {
                "prepare_s": round(prepared - self.started, 3),
                "count_s": round(counted - prepared, 3),
                "plots_s": round(time.perf_counter() - counted, 3),
            },
        }
        return CountResult(
            cells.total, table, run | self.notes, job, cells, peaks, overview, self.plots, self.input_paths
        )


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
        "batch_size": job.batch_size,
    }


@cache
def _versions() -> dict[str, str]:
    packages = ("geocount", "torch", "timm", "rasterio", "dask", "numpy", "pillow", "exactextract")
    return {name: version(name) for name in packages} | {
        "gdal": rasterio.__gdal_version__,
        "python": platform.python_version(),
    }
