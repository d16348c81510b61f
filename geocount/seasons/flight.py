"""Counting one flight of a season, and skipping whatever an earlier run has done."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from geocount.count_plan import CountPlan
from geocount.engine.job import plan_job
from geocount.engine.runners import RunnerSpec
from geocount.engine.saved_blocks import SavedBlocks
from geocount.errors import RasterError
from geocount.outputs import RUN_FILE, input_paths, output_names
from geocount.plots.boxes import read_boxes
from geocount.plots.hand_counts import read_hand_counts
from geocount.plots.table import read_plots
from geocount.plots.vectors import Features
from geocount.raster.grid import apply
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import as_imagery, ortho_paths
from geocount.seasons.drift import Offset, estimate_offset
from geocount.seasons.folder import SEASON_FORMAT, SeasonFolder
from geocount.seasons.plan import Flight, Ortho

Opener = Callable[[Ortho, str | list[int] | None], Imagery]


def flight_inputs(flight: Flight) -> list[Path]:
    named = (flight.settings.plots, flight.settings.fieldbook, flight.exemplars and flight.exemplars.path)
    return input_paths(*ortho_paths(flight.ortho), *named, flight.hand_counts, flight.model.path)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((SEASON_FORMAT, *parts)).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class FlightRun:
    flight: Flight
    folder: SeasonFolder
    plan: CountPlan
    reference: Imagery | None
    """None also where it cannot be read."""

    @classmethod
    def prepare(
        cls, flight: Flight, folder: SeasonFolder, device: str, precision: str, open_shared: Opener
    ) -> "FlightRun":
        started, drawn, plots = time.perf_counter(), flight.exemplars, flight.plots
        imagery = as_imagery(flight.ortho, flight.settings.bands)
        is_borrowed = drawn is not None and drawn.date != flight.date
        boxes = read_boxes(drawn.path, open_shared(*drawn.source) if is_borrowed else imagery) if drawn else []
        features = read_plots(plots.table, plots.id_column, imagery.grid, imagery.name, plots.name)
        by_hand = None
        if flight.hand_counts:
            by_hand = read_hand_counts(flight.hand_counts, plots.table, plots.name, flight.settings.plot_id)
        job = plan_job(imagery, RunnerSpec(flight.model, device, precision), boxes, flight.settings.resolution, None)
        described = {
            "exemplars": drawn and drawn.path,
            "exemplars_date": drawn and drawn.date.isoformat(),
            "exemplar_boxes_px": [box.xyxy.round(2).tolist() for box in boxes],
            "hand_counts": flight.hand_counts,
            "fieldbook": flight.settings.fieldbook,
        }
        flags = ("borrowed_exemplars",) * is_borrowed
        plan = CountPlan(
            job,
            features,
            plots.id_column,
            by_hand,
            described,
            flight_inputs(flight),
            started,
            flags=flags,
            warnings=plots.warnings,
        )
        try:
            reference = open_shared(*flight.reference) if flight.reference else None
        except RasterError:
            reference = None
        return cls(flight, folder, plan, reference)

    @cached_property
    def blocks_key(self) -> str:
        """Everything that the network's output depends on."""
        job = self.plan.job
        crops = job.crops and job.crops.digest
        return _digest(job.imagery.fingerprint(), job.spec.model.sha256, job.spec.precision, crops, job.tiling)

    @cached_property
    def result_key(self) -> str:
        plan, grid, table = self.plan, self.plan.job.imagery.grid, self.flight.plots.table
        plots = (table.to_wkb(hex=True).to_csv(), table.dtypes.astype(str).tolist(), str(table.crs), plan.plot_id)
        reference = self.reference and (
            self.reference.fingerprint(),
            tuple(self.reference.grid.transform),
            str(self.reference.grid.crs),
        )
        by_hand = None if plan.by_hand is None else plan.by_hand.tolist()
        aligned = (self.flight.reference is not None, reference)
        return _digest(self.blocks_key, tuple(grid.transform), str(grid.crs), plots, by_hand, plan.flags, aligned)

    @property
    def _table_path(self) -> Path:
        return self.folder.work(self.flight.folder) / f"{self.result_key}.parquet"

    @property
    def saved_blocks(self) -> SavedBlocks:
        return SavedBlocks(self.folder.work(self.flight.folder) / self.blocks_key)

    def is_done(self) -> bool:
        outputs = self.folder.outputs(self.flight.folder)
        try:
            key = json.loads((outputs / RUN_FILE).read_text(encoding="utf-8"))["season"]["key"]
        except (OSError, ValueError, KeyError, TypeError):
            return False
        files = [self._table_path, *(outputs / name for name in output_names(with_plots=True))]
        return key == self.result_key and all(file.is_file() for file in files)

    def table(self) -> pd.DataFrame:
        """A row per plot, with only the result's columns."""
        return pd.read_parquet(self._table_path)

    def run(self, advance: Callable[[int], None]) -> int:
        """Returns how many tiles the network ran on."""
        plan, offset = replace(self.plan, started=time.perf_counter()), None
        assert plan.plots is not None
        if self.flight.reference is not None:
            offset = Offset(is_sure=False)
            if self.reference is not None:
                offset = estimate_offset(self.reference, plan.job.imagery, plan.plots.in_pixels)
            flags = plan.flags + ("offset_unsure",) * (not offset.is_sure)
            plan = replace(plan, plots=_moved(plan.plots, plan.job.imagery, offset), flags=flags)
        notes = {"site": self.flight.site, "date": self.flight.date.isoformat(), "key": self.result_key}
        result = replace(plan, notes={"season": notes | {"offset": offset and asdict(offset)}}).run(
            advance, self.saved_blocks
        )

        assert result.plots is not None
        table = pd.DataFrame(result.plots.iloc[:, len(self.flight.plots.table.columns) - 1 : -1]).reset_index(drop=True)
        moved = (offset.east_m, offset.north_m) if offset else (None, None)
        table[["offset_east_m", "offset_north_m"]] = pd.Series(moved, dtype=float).tolist()
        partial = self._table_path.with_suffix(".partial")
        table.to_parquet(partial)
        partial.replace(self._table_path)
        result.save(self.folder.outputs(self.flight.folder), overwrite=True)
        for stale in set(self._table_path.parent.iterdir()) - {self._table_path, self.saved_blocks.folder}:
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        return int(result.run["tiles"]["run"])


def _moved(plots: Features, imagery: Imagery, offset: Offset) -> Features:
    """The flight's own plot layer moves too, so that it lies on its density."""
    if not offset.is_sure:
        return plots
    shapes = shapely.transform(plots.in_pixels, lambda xy: xy + offset.pixels_xy)
    on_map = gpd.GeoSeries(
        shapely.transform(shapes, lambda xy: apply(imagery.grid.transform, xy)), plots.table.index, imagery.grid.crs
    )
    return Features(
        plots.name, plots.table.assign(**{plots.table.active_geometry_name: on_map.to_crs(plots.table.crs)}), shapes
    )
