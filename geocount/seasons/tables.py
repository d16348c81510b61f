"""A season's results as one long table, a layer, and a Dataset."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from geocount.plots.identifiers import attributes
from geocount.plots.table import clear_of
from geocount.plots.vectors import write_layer
from geocount.seasons.plan import Flight
from geocount.tables import write_table
from geocount.views.styles import season_style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KEYS = ["site", "date", "plot"]
MEASURES = ["count", "density_m2", "count_low", "count_high", "coverage"]
LEADING = ["count", "density_m2", "count_low", "count_high", "flags", "evidence"]


def long_table(counted: list[tuple[Flight, gpd.GeoDataFrame, pd.DataFrame]]) -> gpd.GeoDataFrame:
    """A row per flight and plot, from each flight's plots as they were drawn, and its results."""
    results = list(dict.fromkeys([*LEADING, *MEASURES, *(column for *_, table in counted for column in table)]))
    crs = next((plots.crs for _, plots, _ in counted if plots.crs and plots.crs.geodetic_crs), None)
    parts, shapes = [], []
    spellings: dict[str, str] = {}
    for flight, plots, table in counted:
        own = attributes(plots).reset_index(drop=True)
        keys = {
            "site": flight.site,
            "date": pd.Timestamp(flight.date),
            "plot": own.pop(flight.plots.id_column).astype(str),
        }
        own = own.rename(columns=clear_of(own, [*KEYS, *results, "until", "geometry"]))
        # One site's Rep is another's rep, and GeoPackage cannot hold both.
        own = own.rename(columns={name: spellings.setdefault(str(name).lower(), str(name)) for name in own})
        parts.append(pd.concat([pd.DataFrame(keys), own.convert_dtypes(), table], axis=1))
        drawn = plots.geometry
        shapes += list(drawn.to_crs(crs) if drawn.crs and drawn.crs.geodetic_crs else drawn)
    no_rows = pd.DataFrame(columns=KEYS).astype({"date": "datetime64[s]"})
    long = pd.concat(parts, ignore_index=True) if parts else no_rows
    long = long.reindex(columns=[*long.columns.difference(results, sort=False), *results])
    # One site's entry may be a number and another's a name.
    long = long.astype({column: "string" for column, dtype in long.dtypes.items() if dtype == "object"})
    return gpd.GeoDataFrame(long, geometry=shapes, crs=crs)


@dataclass(frozen=True, eq=False)
class SeasonResult:
    flights: pd.DataFrame
    """A row per flight: site, date, status, tiles, and any error."""
    plots: gpd.GeoDataFrame
    """The long table with the plots' shapes. Failed flights have no rows."""

    @property
    def failed(self) -> pd.DataFrame:
        return self.flights[self.flights["status"] == "failed"]

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.plots.drop(columns="geometry"))

    @cached_property
    def dataset(self) -> xr.Dataset:
        """Over plot and date. With several sites, a plot is called site/ID."""
        table = self.table
        labels = table["plot"] if self.flights["site"].nunique() == 1 else table["site"] + "/" + table["plot"]
        plot_of, names = pd.factorize(labels)
        date_of, dates = pd.factorize(table["date"], sort=True)
        values = np.full((len(MEASURES), len(names), len(dates)), np.nan)
        values[:, plot_of, date_of] = table[MEASURES].to_numpy(float).T
        flags = np.full(values.shape[1:], "", object)
        flags[plot_of, date_of] = table["flags"]
        variables = dict(zip([*MEASURES, "flags"], [*values, flags.astype(str)], strict=True))
        sites = table["site"].groupby(plot_of).first().to_numpy(str)
        coordinates = {"plot": names.to_numpy(str), "date": dates, "site": ("plot", sites)}
        return xr.Dataset({name: (("plot", "date"), array) for name, array in variables.items()}, coordinates)

    def plot(self) -> "Figure":
        """Each plot's count over time, by site."""
        from geocount.views.charts import counts_over_time

        return counts_over_time(self.table)

    def write_csv(self, path: Path) -> None:
        write_table(self.table, path)

    def write_layer(self, path: Path) -> None:
        flights = self.table[["site", "date"]].drop_duplicates()
        following = flights.groupby("site")["date"].shift(-1).fillna(flights["date"] + pd.Timedelta(days=7))
        layer = self.plots.merge(flights.assign(until=following), on=["site", "date"])
        # GeoPackage keeps fid for its own key, which plots would repeat on every date.
        layer = layer.rename(columns=clear_of(layer, ["fid", "geom"]))
        write_layer(layer, path)

    def write_style(self, path: Path) -> None:
        path.write_text(season_style(self.table["count"]))
