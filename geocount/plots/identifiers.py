"""Matching the plot IDs that someone typed to the plots."""

import re
from collections import defaultdict
from collections.abc import Iterable

import geopandas as gpd
import pandas as pd

from geocount.errors import VectorError
from geocount.plots.vectors import Features
from geocount.tables import Row, column_key

USUAL_ID_COLUMNS = ("plot_id", "plot", "plot_no", "plot_number", "plot_name", "id", "name")


def attributes(plots: gpd.GeoDataFrame) -> pd.DataFrame:
    """Every column but the shapes. A named index is one of them."""
    table = pd.DataFrame(plots.drop(columns=plots.active_geometry_name))
    return table.reset_index([name for name in table.index.names if name is not None and name not in table.columns])


def possible_id_columns(plots: gpd.GeoDataFrame) -> list[str]:
    """Columns that name each plot once, those with the usual names first."""
    usual = [column_key(name) for name in USUAL_ID_COLUMNS]
    unique = [
        str(name)
        for name, values in attributes(plots).items()
        if values.dtype != "geometry" and values.notna().all() and values.astype(str).is_unique
    ]
    return sorted(unique, key=lambda name: [*usual, column_key(name)].index(column_key(name)))


def naming_column(plots: gpd.GeoDataFrame, plots_name: str, plot_id: str | None) -> str | None:
    """The column `plot_id`, which must name each plot once, or else one with a usual name that does."""
    if plot_id is None:
        usual = [column_key(name) for name in USUAL_ID_COLUMNS]
        return next((name for name in possible_id_columns(plots) if column_key(name) in usual), None)
    table = attributes(plots).rename(columns=str)
    matches = [name for name in table if name == plot_id] or [name for name in table if name.lower() == plot_id.lower()]
    if not matches:
        raise VectorError(f"{plots_name} has no column '{plot_id}'. Its columns are: {', '.join(table) or 'none'}.")
    identifiers = table[matches[0]]
    if (wrong := identifiers.isna() | identifiers.duplicated()).any():
        raise VectorError(
            f"In {plots_name}, {plot_id} is repeated or empty ({identifiers[wrong].iloc[0]}). "
            "Give each plot its own ID."
        )
    return str(matches[0])


def plot_names(plots: Features, plot_id: str | None) -> pd.Series:
    """What to call each plot: its ID, or else its number from 1."""
    column = naming_column(plots.table, plots.name, plot_id)
    return attributes(plots.table).rename(columns=str)[column] if column else pd.Series(range(1, len(plots.table) + 1))


def _loosely(identifier: str) -> str:
    """Spreadsheets drop leading zeros, add decimals and the apostrophe that marks text; people change the case."""
    return re.sub(r"^0+(?=\d)", "", re.sub(r"^(\d+)[.,]0+$", r"\1", identifier.strip().lstrip("'"))).casefold()


class PlotFinder:
    def __init__(self, identifiers: Iterable[object], description: str) -> None:
        self._exact = {str(identifier): position for position, identifier in enumerate(identifiers)}
        self._loose, self._description = defaultdict(list), description
        for identifier in self._exact:
            self._loose[_loosely(identifier)].append(identifier)

    def find(self, row: Row, column: str) -> int | None:
        typed = row.text(column)
        matches = [typed] if typed in self._exact else self._loose.get(_loosely(typed), [])
        if len(matches) > 1:
            raise row.error(f"the plot '{typed}' could be {' or '.join(matches[:3])}. Write its ID exactly")
        return self._exact[matches[0]] if matches else None

    def position(self, row: Row, column: str) -> int:
        if (position := self.find(row, column)) is None:
            raise row.error(
                f"there is no plot '{row.text(column)}' in {self._description}, which begins "
                f"{', '.join(list(self._exact)[:3])}. Correct the ID, or name the plots' column with --plot-id"
            )
        return position
