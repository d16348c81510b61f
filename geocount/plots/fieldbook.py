"""Joining a field book to the plots."""

import logging
import re
from pathlib import Path

import geopandas as gpd
import pandas as pd

from geocount.errors import SeasonError
from geocount.plots.identifiers import USUAL_ID_COLUMNS, PlotFinder
from geocount.tables import NO_VALUE, Row, column_key, read_table

log = logging.getLogger(__name__)


def join_fieldbook(plots: gpd.GeoDataFrame, plots_name: str, plot_id: str, path: Path, site: str) -> gpd.GeoDataFrame:
    """A book of several sites has a column site. A column that the plots have too gains `_fieldbook`."""
    id_names = tuple(dict.fromkeys([plot_id, *USUAL_ID_COLUMNS]))
    rows = read_table(path, [id_names], SeasonError)
    rows = [row for row in rows if not row.has("site") or row.text("site").casefold() == site.casefold()]
    if not rows:
        raise SeasonError(f"{path} has no rows for {site}. Add them, or correct its column site.")
    typed_id = next(name for name in id_names if rows[0].has(name))
    finder, strays = PlotFinder(plots[plot_id], plots_name), []
    matched: dict[int, Row] = {}
    for row in rows:
        position = finder.find(row, typed_id)
        if position is None:
            strays.append(row.text(typed_id) or f"row {row.line}")
        elif matched.setdefault(position, row) is not row:
            raise row.error(f"the plot '{row.text(typed_id)}' is in row {matched[position].line} too. Keep one")
    if not matched:
        raise SeasonError(f"No {typed_id} in {path} is a {plot_id} in {plots_name}. Name the right column as plot_id.")
    missing = [str(name) for position, name in enumerate(plots[plot_id]) if position not in matched]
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
    """Numbers where every cell is one. Codes such as 007 stay text."""
    texts = [row.text(column) for row in rows]
    filled = [text.lower() not in NO_VALUE for text in texts]
    numeral = re.compile(r"[+-]?(?!0\d)\d{1,15}([\s.,]\d{3})*([.,]\d+)?")
    if all(numeral.fullmatch(text) for text, has_value in zip(texts, filled, strict=True) if has_value):
        numbers = [row.number(column) if has_value else None for row, has_value in zip(rows, filled, strict=True)]
        return pd.Series(numbers, dtype=float).convert_dtypes()
    return pd.Series([text or None for text in texts], dtype="string")
