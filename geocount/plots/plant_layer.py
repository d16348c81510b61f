"""The plants as a layer of points."""

import geopandas as gpd
import numpy as np
import pandas as pd

from geocount.plots.identifiers import plot_names
from geocount.plots.vectors import Features
from geocount.raster.grid import Grid, apply
from geocount.raster.peaks import Peaks


def plant_layer(peaks: Peaks, grid: Grid, plots: Features | None, plot_id: str | None) -> gpd.GeoDataFrame:
    """A plant that stands in several plots is named for the first."""
    plants = Peaks(*(column[peaks.is_plant] for column in peaks))
    columns = {"doubt": plants.doubt.astype(float).round(2)}
    if plots is not None:
        plant, plot_of = plants.in_shapes(plots.in_pixels)
        first = pd.Series(plot_of).groupby(plant).min()
        names = plot_names(plots, plot_id).convert_dtypes().iloc[first].set_axis(first.index)
        columns = {"plot": names.reindex(np.arange(len(plants.xy))).array} | columns
    return gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(*apply(grid.transform, plants.xy).T), crs=grid.crs)
