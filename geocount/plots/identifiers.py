"""Matching the plot IDs that someone typed to the plots."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from geocount.errors import VectorError
from geocount.plots.vectors import Features
from geocount.tables import Row, column_key

USUAL_ID_COLUMNS = ("plot_id", "plot", "plot_no", "plot_number", "plot_name", "id", "name")


def attributes(plots: Features) -> pd.DataFrame:
    """Every column but the shapes. A named index is one of them."""
    table = pd.DataFrame(plots.table.drop(columns=plots.table.active_geometry_name))
    return table.reset_index([name for name in table.index.names if name is not None and name not in table.columns])


def id_column(plots: Features, plot_id: str) -> str:
    columns = [str(column) for column in attributes(plots)]
    matches = [name for name in columns if name == plot_id] or [n for n in columns if n.lower() == plot_id.lower()]
    if not matches:
        raise VectorError(f"{plots.name} has no column '{plot_id}'. Its columns are: {', '.join(columns) or 'none'}.")
    return matches[0]


def possible_id_columns(plots: Features) -> list[str]:
    """Columns that name each plot once, those with the usual names first."""
    usual = [column_key(name) for name in USUAL_ID_COLUMNS]
    unique = [
        str(name)
        for name, values in attributes(plots).items()
        if values.notna().all() and values.astype(str).is_unique and values.dtype != "geometry"
    ]
    return sorted(unique, key=lambda name: [*usual, column_key(name)].index(column_key(name)))


def plot_names(plots: Features, plot_id: str | None) -> pd.Series:
    """What to call each plot: its ID, or else its number from 1."""
    usual = [name for name in possible_id_columns(plots) if column_key(name) in map(column_key, USUAL_ID_COLUMNS)]
    column = id_column(plots, plot_id) if plot_id else next(iter(usual), None)
    return attributes(plots)[column] if column else pd.Series(range(1, len(plots.table) + 1))


def _loosely(identifier: str) -> str:
    """Spreadsheets drop leading zeros, add decimals and the apostrophe that marks text; people change the case."""
    return re.sub(r"^0+(?=\d)", "", re.sub(r"^(\d+)[.,]0+$", r"\1", identifier.strip().lstrip("'"))).casefold()


class PlotFinder:
    def __init__(self, identifiers: Iterable[object], description: str) -> None:
        self._exact = {str(identifier): position for position, identifier in enumerate(identifiers)}
        self._loose, self._description = defaultdict(list), description
        for identifier in self._exact:
            self._loose[_loosely(identifier)].append(identifier)

    def position(self, row: Row, column: str) -> int:
        typed = row.text(column)
        matches = [typed] if typed in self._exact else self._loose.get(_loosely(typed), [])
        if len(matches) > 1:
            raise row.error(f"the plot '{typed}' could be {' or '.join(matches[:3])}. Write its ID exactly")
        if not matches:
            raise row.error(
                f"there is no plot '{typed}' in {self._description}, which begins {', '.join(list(self._exact)[:3])}. "
                "Correct the ID, or name the plots' column with --plot-id"
            )
        return self._exact[matches[0]]
