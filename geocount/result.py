"""What a count returns."""

import json
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from geocount.engine.job import Job
from geocount.outputs import RUN_FILE, check_destination, output_names, publish
from geocount.plots.identifiers import plot_names
from geocount.plots.plant_layer import plant_layer, write_plant_layer
from geocount.plots.vectors import Features
from geocount.raster.cells import CellStore, Layer
from geocount.raster.peaks import Peaks
from geocount.tables import write_table
from geocount.views.summary import summary_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class CountResult:
    total: float
    """Plants in the whole raster."""
    plots: gpd.GeoDataFrame | None = field(repr=False)
    """The plots in their own order and CRS, with their counts. None if none were given."""
    run: dict[str, Any] = field(repr=False)
    """What run.json holds."""
    _job: Job = field(repr=False)
    _cells: CellStore = field(repr=False)
    _peaks: Peaks = field(repr=False)
    _plot_features: Features | None = field(repr=False)
    _inputs: list[Path] = field(repr=False)

    @cached_property
    def density(self) -> xr.DataArray:
        """Plants per cell (y, x), lazy, NaN outside the imagery. Its sum is the total."""
        return self._cells.as_array(Layer.PER_CELL, "plants_per_cell")

    @cached_property
    def density_m2(self) -> xr.DataArray | None:
        """Plants per square metre of ground. None for a raster without a CRS."""
        return None if self._cells.grid.crs is None else self._cells.as_array(Layer.PER_AREA, "plants_per_m2")

    @cached_property
    def plants(self) -> gpd.GeoDataFrame:
        """A point per plant, in the raster's CRS."""
        return plant_layer(self._peaks, self._job.imagery.grid, self._plot_features, self.run["settings"]["plot_id"])

    @property
    def plants_px(self) -> np.ndarray:
        """The same points as x and y in the raster's pixels."""
        return self._peaks.plants_xy

    def summary(self) -> str:
        """The counts, what they were checked against, and the plots to look at, in a few lines."""
        names = (
            None if self._plot_features is None else plot_names(self._plot_features, self.run["settings"]["plot_id"])
        )
        return "\n".join(summary_lines(self.run, self.plots, names))

    def plot(self, view: str = "density") -> "Figure":
        """Draw the imagery, and beside it a view: density, or TasselNetV4's detection-like or density-like."""
        from geocount.views.maps import result_figure

        shapes = None if self._plot_features is None else self._plot_features.in_pixels
        return result_figure(self._job, self._cells, view, shapes, None if self.plots is None else self.plots["count"])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write density.tif, plants.gpkg, plots.geojson, plots.csv and run.json: all of them, or none."""
        folder, names = Path(folder).expanduser(), output_names(self.plots is not None)
        check_destination(folder, names, overwrite, self._inputs)
        writers = {
            "density.tif": self._cells.save_cog,
            "plants.gpkg": lambda path: write_plant_layer(self.plants, path),
            "plots.geojson": self._write_plot_layer,
            "plots.csv": self._write_plot_table,
            RUN_FILE: lambda path: path.write_text(json.dumps(self.run | {"outputs": names}, indent=2) + "\n"),
        }
        # Layers without a CRS are written on purpose.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            publish(folder, {name: writers[name] for name in names})
        return folder

    def _saved_plots(self) -> gpd.GeoDataFrame:
        """A named index holds the plots' IDs, so it becomes a column."""
        assert self.plots is not None
        names = [name for name in self.plots.index.names if name is not None and name not in self.plots.columns]
        plots = self.plots.reset_index(names) if names else self.plots
        # GeoJSON has one geometry per feature, and no durations.
        others = plots.select_dtypes(["geometry", "timedelta"]).columns.drop(plots.active_geometry_name)
        return plots.assign(
            **{name: [None if pd.isna(value) else str(value) for value in plots[name]] for name in others}
        )

    def _write_plot_layer(self, path: Path) -> None:
        plots = self._saved_plots()
        on_earth = plots.crs is not None and plots.crs.geodetic_crs is not None
        plots = plots.to_crs("EPSG:4326") if on_earth else plots
        plots.to_file(path, driver="GeoJSON", index=False, RFC7946=on_earth, COORDINATE_PRECISION=9)

    def _write_plot_table(self, path: Path) -> None:
        plots = self._saved_plots()
        write_table(pd.DataFrame(plots.drop(columns=plots.active_geometry_name)), path)
