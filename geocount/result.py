"""What a count returns."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from PIL.Image import Image

from geocount.engine.job import Job
from geocount.outputs import RUN_FILE, check_destination, output_names, publish
from geocount.plots.identifiers import attributes, naming_column, plot_names
from geocount.plots.plant_layer import plant_layer
from geocount.plots.vectors import Features, write_layer
from geocount.raster.cells import CellStore, Layer
from geocount.raster.peaks import Peaks
from geocount.tables import write_table
from geocount.views.colours import density_top
from geocount.views.report import write_report
from geocount.views.scene import Scene
from geocount.views.styles import density_style, plants_style, plots_style
from geocount.views.summary import summary_html, summary_lines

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
    _overview: Image = field(repr=False)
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

    @cached_property
    def _scene(self) -> Scene:
        features = self._plot_features
        shapes = np.empty(0, object) if features is None else features.in_pixels
        names = [] if features is None else list(map(str, plot_names(features, self.run["settings"]["plot_id"])))
        return Scene(self._job, self._cells, self._overview, self.plants_px, self.plots, shapes, names)

    def summary(self) -> str:
        """The counts, what they were checked against, and the plots to look at, in a few lines."""
        return "\n".join(summary_lines(self.run, self.plots, self._scene.names))

    def _repr_html_(self) -> str:
        return summary_html([*self.summary().splitlines(), *self.run["warnings"]], self._plot_table())

    def plot(self, view: str = "density") -> "Figure":
        """Draw the imagery, and beside it a view: density, plots, or TasselNetV4's detection-like or density-like."""
        from geocount.views.maps import result_figure

        return result_figure(self._scene, view)

    def explore(self) -> Any:
        """An interactive map for Jupyter: imagery, density, plots and plants."""
        from geocount.views.explore import explore

        shapes = None if self.plots is None else self._scene.shapes
        return explore(self._job.imagery, self._cells, self.plants_px, shapes, self.plots)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the density, the plants, the plots, their QGIS styles, the report and run.json: all, or none."""
        folder, names = Path(folder).expanduser(), output_names(self.plots is not None)
        check_destination(folder, names, overwrite, self._inputs)
        density = self._scene.preview(Layer.PER_AREA)
        writers: dict[str, Callable[[Path], object]] = {
            "density.tif": self._cells.save_cog,
            "density.qml": lambda path: path.write_text(density_style(density_top(density))),
            "plants.gpkg": lambda path: write_layer(self.plants, path, geometry_type="Point"),
            "plants.qml": lambda path: path.write_text(plants_style()),
            "plots.geojson": lambda path: write_layer(self._saved_plots(), path),
            "plots.qml": lambda path: path.write_text(self._plots_style()),
            "plots.csv": lambda path: write_table(self._plot_table(), path),
            "report.html": lambda path: write_report(self._scene, density, self.run, self.summary(), path),
            RUN_FILE: lambda path: path.write_text(json.dumps(self.run | {"outputs": names}, indent=2) + "\n"),
        }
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

    def _plot_table(self) -> pd.DataFrame | None:
        return None if self.plots is None else attributes(self._saved_plots())

    def _plots_style(self) -> str:
        assert self._plot_features is not None
        column = naming_column(self._plot_features.table, self._plot_features.name, self.run["settings"]["plot_id"])
        return plots_style(pd.Series(self._scene.counts), column)
