"""Matching the plot IDs that someone typed to the plots."""

import re
from collections import defaultdict

import geopandas as gpd
import pandas as pd

from geocount.errors import VectorError
from geocount.plots.vectors import Features
from geocount.tables import Row, column_key, is_one_of

PLOT_COLUMNS = ("plot_id", "plot", "plot_no", "plot_nr", "plot_num", "plot_number", "plot_name")
# These often only number the rows, so they come last.
USUAL_ID_COLUMNS = (*PLOT_COLUMNS, "id", "name")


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
    """Pairs a table's column of IDs with one of the plots'. Columns of one name always belong together."""

    def __init__(
        self, rows: list[Row], plots: gpd.GeoDataFrame, plots_name: str, plot_id: str | None, others: list[str]
    ) -> None:
        """`others` are further columns of the plots that could be IDs."""
        header = rows[0]
        own = {column_key(str(name)): values for name, values in attributes(plots).items()}
        typed = [
            name for name in (*filter(None, [plot_id]), *PLOT_COLUMNS, *others, *USUAL_ID_COLUMNS) if header.has(name)
        ]
        shared = [name for name in typed if column_key(name) in own and (name in PLOT_COLUMNS or name == typed[0])]
        self.column = (shared or typed)[0]
        usual = [name for name in others if column_key(name) in map(column_key, USUAL_ID_COLUMNS)]
        plainest = [name for name in PLOT_COLUMNS if column_key(name) in own] or usual or others
        likely = shared[:1] or ([plot_id] if plot_id else plainest)
        if len(likely) != 1:
            raise header.table.error_type(
                f"The column {self.column} of {header.table.name} could refer to {' or '.join(likely[:4])} in "
                f"{plots_name}. Say which with --plot-id."
                if likely
                else f"No column of {plots_name} names each plot once, to match {header.table.name} by. Add one."
            )
        self.identifiers = own[column_key(likely[0])].reset_index(drop=True).dropna().astype(str)
        self._description = f"the column {likely[0]} of {plots_name}"
        if (repeated := self.identifiers[self.identifiers.duplicated()]).size:
            raise VectorError(f"{repeated.iloc[0]} is repeated in {self._description}. Give each plot its own ID.")
        self._exact, self._loose = dict(zip(self.identifiers, self.identifiers.index, strict=True)), defaultdict(list)
        for identifier in self._exact:
            self._loose[_loosely(identifier)].append(identifier)
        self.column = self._best_column(rows, is_named=bool(plot_id) and is_one_of(self.column, [str(plot_id)]))

    def _matches(self, typed: str) -> list[str]:
        return [typed] if typed in self._exact else self._loose.get(_loosely(typed), [])

    def _best_column(self, rows: list[Row], is_named: bool) -> str:
        """A column id may only number the rows, and a column plot_id may be a database's key."""

        def named_by(column: str) -> list[str | None]:
            return [next(iter(self._matches(row.text(column))), None) for row in rows]

        chosen, table = named_by(self.column), rows[0].table
        if any(chosen) and (is_named or not is_one_of(self.column, ("id", "name"))):
            return self.column
        pairings = {title: named_by(title) for title in table.titles if re.match("plot|parcel", column_key(title))}
        rivals = [
            title for title, named in pairings.items() if named != chosen and len({*named} - {None}) > len(rows) / 2
        ]
        if rivals and (any(chosen) or len(rivals) > 1):
            raise table.error_type(
                f"In {table.name}, {' and '.join([self.column] * any(chosen) + rivals)} could each be the plot's ID, "
                "and they disagree. Call the right one plot_id."
            )
        return rivals[0] if rivals else self.column

    def find(self, row: Row) -> int | None:
        typed = row.text(self.column)
        matches = self._matches(typed)
        if len(matches) > 1:
            raise row.error(f"the plot '{typed}' could be {' or '.join(matches[:3])}. Write its ID exactly")
        return self._exact[matches[0]] if matches else None

    def position(self, row: Row) -> int:
        if (position := self.find(row)) is None:
            raise row.error(
                f"there is no plot '{row.text(self.column)}' in {self._description}, which begins "
                f"{', '.join(list(self._exact)[:3])}. Correct the ID, or name the plots' column with --plot-id"
            )
        return position
