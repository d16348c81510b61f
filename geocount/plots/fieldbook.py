"""Joining a field book to the plots."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import geopandas as gpd
import pandas as pd

from geocount.errors import SeasonError
from geocount.plots.identifiers import USUAL_ID_COLUMNS, PlotFinder, possible_id_columns
from geocount.tables import NO_VALUE, Row, column_key, read_table

log = logging.getLogger(__name__)


def join_fieldbook(
    plots: gpd.GeoDataFrame, plots_name: str, plot_id: str | None, path: Path, site: str
) -> gpd.GeoDataFrame:
    """A book of several sites has a column site. A column that the plots have too gains `_fieldbook`."""
    others = possible_id_columns(plots)
    rows = read_table(path, [(*USUAL_ID_COLUMNS, *others)], SeasonError)
    rows = [row for row in rows if not row.has("site") or row.text("site").casefold() == site.casefold()]
    if not rows:
        raise SeasonError(f"{path} has no rows for {site}. Add them, or correct its column site.")
    finder, strays = PlotFinder(rows[0], plots, plots_name, plot_id, others), []
    typed_id = finder.column
    matched: dict[int, Row] = {}
    for row in rows:
        position = finder.find(row)
        if position is None:
            strays.append(row.text(typed_id) or f"row {row.line}")
        elif matched.setdefault(position, row) is not row:
            raise row.error(f"the plot '{row.text(typed_id)}' is in row {matched[position].line} too. Keep one")
    if not matched:
        raise SeasonError(f"No {typed_id} in {path} names a plot of {plots_name}. Name the right column as plot_id.")
    missing = [name for position, name in finder.identifiers.items() if position not in matched]
    for names, problem in ((strays, f"are not in {plots_name}"), (missing, "have no row")):
        if names:
            log.warning(
                "%s: %d plots %s: %s", path, len(names), problem, ", ".join(names[:10]) + ", …" * (len(names) > 10)
            )

    taken = {column_key(str(column)) for column in plots}
    columns = {
        title + "_fieldbook" * (column_key(title) in taken): _values(list(matched.values()), title)
        .set_axis(list(matched))
        .reindex(range(len(plots)))
        .array
        for title in rows[0].table.titles
        if column_key(title) not in ("", "site", column_key(typed_id))
    }
    return plots.assign(**columns)


def _values(rows: list[Row], column: str) -> pd.Series:
    """Numbers where every cell is one. Codes such as 007, or 12.1 beside 12.10, and doubtful numbers stay text."""
    texts = [row.text(column) for row in rows]
    filled = [text.lower() not in NO_VALUE for text in texts]
    numeral = re.compile(r"[+-]?(?!0\d)\d{1,15}([\s.,]\d{3})*([.,]\d+)?")
    if all(numeral.fullmatch(text) for text, has_value in zip(texts, filled, strict=True) if has_value):
        with suppress(SeasonError):
            numbers = {
                text: row.number(column) for row, text, has_value in zip(rows, texts, filled, strict=True) if has_value
            }
            if len(set(numbers.values())) == len(numbers):
                return pd.Series(map(numbers.get, texts), dtype=float).convert_dtypes()
    return pd.Series([text or None for text in texts], dtype="string")
