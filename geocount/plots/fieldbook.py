"""Joining a field book to the plots."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import geopandas as gpd
import pandas as pd

from geocount.errors import FieldBookError
from geocount.plots.emergence import SEED_COLUMNS, SOWN_AREA_COLUMNS
from geocount.plots.identifiers import USUAL_ID_COLUMNS, PlotFinder, attributes, naming_column, possible_id_columns
from geocount.plots.table import clear_of
from geocount.tables import NO_VALUE, Row, TableSource, column_key, is_one_of, source_rows

log = logging.getLogger(__name__)

MOST_NAMED = 30
AXIS_COLUMNS = ("range", "row", "column", "col", "pass")


def join_fieldbook(
    plots: gpd.GeoDataFrame, plots_name: str, plot_id: str | None, source: TableSource, site: str | None = None
) -> tuple[gpd.GeoDataFrame, list[str]]:
    """The plots with the book's columns, and warnings. With `site`, rows of other sites are left out."""
    plot_id = plot_id and naming_column(plots, plots_name, plot_id)
    others = possible_id_columns(plots)
    name, rows = source_rows(source, "the field book", [(*USUAL_ID_COLUMNS, *others)], FieldBookError)
    if site is not None:
        rows = [row for row in rows if not row.has("site") or row.text("site").casefold() == site.casefold()]
    if not rows:
        raise FieldBookError(
            f"{name} has no rows for {site}. Add them, or correct its column site."
            if site
            else f"{name} has no rows under its header. Add one per plot."
        )
    finder = PlotFinder(rows, plots, plots_name, plot_id, others)
    matched, strays = _match(rows, finder, plots_name)
    missing = [identifier for position, identifier in finder.identifiers.items() if position not in matched]
    warnings = [
        f"{problem}: {_listed(names)}."
        for names, problem in (
            (strays, f"{name} has IDs that {plots_name} lacks"),
            (missing, f"{name} has no row for the plots"),
        )
        if names
    ]

    left_out = ("", column_key(finder.column), "site" if site else "")
    titles = [title for title in rows[0].table.titles if column_key(title) not in left_out]
    book = pd.DataFrame({title: _values(list(matched.values()), title).set_axis(list(matched)) for title in titles})
    book = book.reindex(range(len(plots)))
    warnings += [*_misplaced(plots, book, finder.identifiers, name), *_unused_seeds(titles, name)]
    for warning in warnings:
        log.warning(warning)
    return _beside(plots, book), warnings


def _beside(plots: gpd.GeoDataFrame, book: pd.DataFrame) -> gpd.GeoDataFrame:
    """Of two columns with one name the book's gains a suffix, except that emergence must find the book's seeds."""
    for names in (SEED_COLUMNS, SOWN_AREA_COLUMNS):
        if any(is_one_of(title, names) for title in book):
            outranked = [str(column).lower() for column in plots if is_one_of(str(column), names)]
            plots = plots.rename(columns=clear_of(plots, outranked))
    taken, columns = {column_key(str(column)) for column in [*attributes(plots), plots.active_geometry_name]}, {}
    for title, values in book.items():
        while column_key(title) in taken:
            title += "_fieldbook"
        columns[title] = values.array
        taken.add(column_key(title))
    return plots.assign(**columns)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)


def _match(rows: list[Row], finder: PlotFinder, plots_name: str) -> tuple[dict[int, Row], list[str]]:
    """The row of each plot's position, and the IDs that name no plot."""
    found, name = defaultdict(list), rows[0].table.name
    for row in rows:
        found[finder.find(row)].append(row)
    strays = [row.text(finder.column) or f"row {row.line}" for row in found.pop(None, [])]
    repeated = [
        f"'{same[0].text(finder.column)}' (rows {' and '.join(str(row.line) for row in same[:3])})"
        for same in found.values()
        if len(same) > 1
    ]
    if repeated:
        raise FieldBookError(f"{name} repeats the plots {_listed(repeated)}. Keep one row for each.")
    if not found:
        raise FieldBookError(
            f"No {finder.column} in {name} names a plot of {plots_name}: the book begins {_listed(strays[:3])}, and "
            f"the plots {_listed(finder.identifiers.head(3).tolist())}. Correct the IDs, or name their column with "
            "--plot-id."
        )
    return {position: row for position, (row,) in found.items() if position is not None}, strays


def _values(rows: list[Row], column: str) -> pd.Series:
    """Numbers where every cell is one. Codes such as 007, or 12.1 beside 12.10, and doubtful numbers stay text."""
    texts = [row.text(column) for row in rows]
    filled = {text: row for text, row in zip(texts, rows, strict=True) if text.lower() not in NO_VALUE}
    is_amount = is_one_of(column, SEED_COLUMNS + SOWN_AREA_COLUMNS)
    numeral = re.compile(r"[+-]?(?!0\d)\d{1,15}([\s.,]\d{3})*([.,]\d+)?([eE][+-]\d+)?")
    if is_amount or all(map(numeral.fullmatch, filled)):
        with suppress(*() if is_amount else [FieldBookError]):
            numbers = {text: row.amount(column) if is_amount else row.number(column) for text, row in filled.items()}
            if is_amount or len(set(numbers.values())) == len(numbers) or "," in "".join(numbers):
                return pd.Series(map(numbers.get, texts), dtype=float).convert_dtypes()
    return pd.Series([text or None for text in texts], dtype="string")


def _unused_seeds(titles: list[str], name: str) -> Iterator[str]:
    about_seeds = [title for title in titles if "seeds" in title.lower()]
    if about_seeds and not any(is_one_of(title, SEED_COLUMNS) for title in titles):
        yield f"{name} gives no emergence. If its column {about_seeds[0]} is the seeds per plot, call it seeds_sown."


def _misplaced(plots: gpd.GeoDataFrame, book: pd.DataFrame, identifiers: pd.Series, name: str) -> Iterator[str]:
    """A grid that is numbered the wrong way round matches every ID, and gives each count to another variety."""
    own = attributes(plots).reset_index(drop=True).select_dtypes("number")
    axes = [values for title, values in own.items() if is_one_of(str(title), AXIS_COLUMNS)]
    for title, typed in book.select_dtypes("number").items():
        if len(axes) > 1 and is_one_of(str(title), AXIS_COLUMNS) and typed.notna().any():
            # Programmes differ in what they call a row, and in the number that they start from.
            offsets = [(typed - axis).dropna() for axis in axes]
            wrong = min((each.index[~each.isin(each.mode()[:1])] for each in offsets), key=len)
            if len(wrong):
                yield (
                    f"By its column {title}, {name} places these plots otherwise than the plot layer does: "
                    f"{_listed(identifiers.reindex(wrong).dropna().tolist())}. Check the grid's numbering."
                )
