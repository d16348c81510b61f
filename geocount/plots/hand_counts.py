"""Reading a table of plots that someone counted by hand."""

import geopandas as gpd
import numpy as np

from geocount.errors import LabelError
from geocount.plots.identifiers import USUAL_ID_COLUMNS, PlotFinder, naming_column, possible_id_columns
from geocount.plots.intervals import FEWEST_HAND_COUNTS
from geocount.tables import NO_VALUE, Row, TableSource, is_one_of, source_rows

# A copy of plots.csv has geocount's own `count`, so a name that says "by hand" comes first.
BY_HAND_COLUMNS = ("hand_count", "hand_counts", "manual_count", "true_count")
PLAIN_COLUMNS = ("count", "counts", "plants", "plant_count", "stand_count")


def read_hand_counts(source: TableSource, plots: gpd.GeoDataFrame, plots_name: str, plot_id: str | None) -> np.ndarray:
    """A count for each plot, and NaN for those that were not counted."""
    plot_id = plot_id and naming_column(plots, plots_name, plot_id)
    others = [name for name in possible_id_columns(plots) if not is_one_of(name, BY_HAND_COLUMNS + PLAIN_COLUMNS)]
    required = [(*USUAL_ID_COLUMNS, *others), BY_HAND_COLUMNS + PLAIN_COLUMNS]
    name, rows = source_rows(source, "the hand counts", required, LabelError)

    counts = np.full(len(plots), np.nan)
    lines: dict[int, int] = {}
    if rows:
        count_column = _count_column(rows[0])
        finder = PlotFinder(rows, plots, plots_name, plot_id, others)
    for row in rows:
        if row.text(count_column).lower() in NO_VALUE:
            continue
        position, count = finder.position(row), row.amount(count_column)
        if position in lines:
            raise row.error(f"the plot '{row.text(finder.column)}' is in row {lines[position]} too. Keep one count")
        counts[position], lines[position] = count, row.line
    if len(lines) < FEWEST_HAND_COUNTS:
        raise LabelError(
            f"There are {len(lines)} plots with a count in {name}. Count at least {FEWEST_HAND_COUNTS}; "
            "ten or more give a useful interval."
        )
    return counts


def _count_column(row: Row) -> str:
    by_hand = [name for name in BY_HAND_COLUMNS if row.has(name)]
    if not by_hand and row.has("density_m2") and row.has("coverage"):
        raise LabelError(f"{row.table.name} looks like geocount's own results. Put your counts in a column hand_count.")
    found = by_hand or [name for name in PLAIN_COLUMNS if row.has(name)]
    if len(found) > 1:
        raise LabelError(f"{row.table.name} has the columns {' and '.join(found)}. Keep only the hand counts.")
    return found[0]
