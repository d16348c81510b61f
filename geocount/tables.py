"""Tables as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import eq
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from geocount.errors import GeocountError
from geocount.workbooks import read_sheets

TableSource: TypeAlias = str | Path | pd.DataFrame
Line = tuple[int, list[str]]
Columns = Sequence[str | tuple[str, ...]]
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
SEPARATORS = ",;\t|"
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "-", ".")
HEADER_SEARCH_ROWS = 50
GROUPED_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Thousands are certain when they are set off by a space, or by another mark than the decimals.
_GROUPED = re.compile(r"[+-]?\d{1,3}([\s.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+|(?<=\s\d{3}))")


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """Plot No., plot_no and Plot # are one name."""
    return re.sub(r"[\s_-]+|(?<=[a-z])\.", "", header.lower()).replace("#", "no")


def is_one_of(column: str, names: Sequence[str]) -> bool:
    return column_key(column) in map(column_key, names)


@dataclass(frozen=True)
class Row:
    """Columns are found whatever their case, spaces, hyphens and underscores."""

    table: "Table"
    line: int
    cells: dict[str, str]

    def has(self, column: str) -> bool:
        return is_one_of(column, self.table.titles)

    def text(self, column: str) -> str:
        return self.cells.get(column_key(column), "")

    def number(self, column: str) -> float:
        text = self.text(column)
        if self.table.decimal_mark not in text and GROUPED_OR_DECIMAL.fullmatch(text):
            raise self.error(f"{column} is '{text}', which may be thousands or decimals. Save it without grouping")
        grouped = _GROUPED.fullmatch(text)
        try:
            value = float((text.replace(grouped[1], "") if grouped else text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is '{text}'. Give a number")
        return value

    def amount(self, column: str) -> float:
        if (value := self.number(column)) < 0:
            raise self.error(f"{column} is {value:g}. Give 0 or more, or leave it empty")
        return value

    @property
    def place(self) -> str:
        return f"{self.table.name}, row {self.line}"

    def error(self, problem: str) -> GeocountError:
        return self.table.error_type(f"{self.place}: {problem}.")


@dataclass(frozen=True)
class Table:
    name: str
    titles: list[str]
    """The header as it was typed."""
    error_type: type[GeocountError]
    decimal_mark: str


def source_rows(
    source: TableSource, role: str, required: Columns, error_type: type[GeocountError]
) -> tuple[str, list[Row]]:
    """What to call a file or a DataFrame in messages, and its rows."""
    if isinstance(source, pd.DataFrame):
        return role, _frame_rows(source, role, required, error_type)
    return str(source), read_table(Path(source).expanduser(), required, error_type)


def read_table(path: Path, required: Columns, error_type: type[GeocountError]) -> list[Row]:
    """The rows under the line that names every required column, or one of each tuple of alternatives.

    `book.xlsx|layername=2026` names a sheet, as in QGIS.
    """
    location, _, sheet = str(path).partition("|layername=")
    if Path(location).suffix.lower() in WORKBOOK_SUFFIXES:
        return _sheet_rows(Path(location), sheet, required, error_type)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise error_type(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        try:
            if from_header := _from_header(lines, required):
                return _rows(str(path), error_type, separator, from_header)
        except csv.Error as error:
            raise error_type(f"{path}, row {reader.line_num}: {error}. Check its quotation marks.") from error
    raise error_type(f"{path} has no header row with the columns {_listed(required)}. Add one.")


def _sheet_rows(path: Path, sheet: str, required: Columns, error_type: type[GeocountError]) -> list[Row]:
    sheets = read_sheets(path, error_type)
    if sheet and sheet not in sheets:
        raise error_type(f"{path} has no sheet '{sheet}'. Its sheets are: {', '.join(sheets)}.")
    tables = {name: _from_header(enumerate(sheets[name], 1), required) for name in ([sheet] if sheet else sheets)}
    names = [name for name, lines in tables.items() if lines]
    if not names:
        raise error_type(f"{path} has no header row with the columns {_listed(required)}. Add one.")
    if len(names) > 1:
        raise error_type(f'{path} has the sheets {", ".join(names)}. Say which to read: "{path}|layername={names[0]}".')
    return _rows(str(path), error_type, ",", tables[names[0]])


def _from_header(lines: Iterator[Line], required: Columns) -> list[Line]:
    """Nothing without a header. A note above it, such as "Name, Trial 7", may have a column's name but is shorter."""
    first = list(islice(lines, HEADER_SEARCH_ROWS))
    headers = [at for at, (_, cells) in enumerate(first) if _names_all(list(map(column_key, cells)), required)]
    if not headers:
        return []
    return [*first[max(headers, key=lambda at: sum(map(bool, first[at][1]))) :], *lines]


def _frame_rows(frame: pd.DataFrame, name: str, required: Columns, error_type: type[GeocountError]) -> list[Row]:
    """A DataFrame's rows, read like those of a file. A named index is a column."""
    frame = frame.reset_index([level for level in frame.index.names if level is not None and level not in frame])
    header = [column_key(str(column)) for column in frame]
    if not _names_all(header, required):
        raise error_type(f"There are no columns {_listed(required)} in {name}. Rename them.")
    cells = frame.astype(object).where(frame.notna(), "").astype(str).to_numpy().tolist()
    return _rows(name, error_type, ",", list(enumerate([list(map(str, frame)), *cells])))


def _alternatives(required: Columns) -> list[tuple[str, ...]]:
    return [(column,) if isinstance(column, str) else column for column in required]


def _names_all(header: list[str], required: Columns) -> bool:
    return all(any(column_key(name) in header for name in names) for names in _alternatives(required))


def _listed(required: Columns) -> str:
    return ", ".join(" or ".join(names[:2]) for names in _alternatives(required))


def _rows(name: str, error_type: type[GeocountError], separator: str, from_header: list[Line]) -> list[Row]:
    titles, body = from_header[0][1], [line for line in from_header[1:] if any(line[1])]
    as_typed, used = list(map(column_key, titles)), {at for _, cells in body for at, cell in enumerate(cells) if cell}
    titles = [title or f"column_{at + 1}" * (at in used) for at, title in enumerate(titles)]
    header = list(map(column_key, titles))
    if repeated := {key for key in header if key and header.count(key) > 1}:
        raise error_type(f"{name} has the column {min(repeated)} twice. Keep one.")
    numbers = [cell for _, cells in body for cell in cells if re.fullmatch(r"[+-]?\d+[.,]\d+", cell)]
    marks = {"," if "," in cell else "." for cell in numbers if not GROUPED_OR_DECIMAL.fullmatch(cell)}
    # Where no number settles it, only a comma-separated file can be trusted to use the point.
    decimal_mark = marks.pop() if len(marks) == 1 else "." if separator == "," else "?"
    table = Table(name, titles, error_type, decimal_mark)
    rows = []
    for line, cells in body:
        row = Row(table, line, dict(zip(header, cells, strict=False)))
        if any(cells[len(header) :]):
            raise row.error(f"it has {len(cells)} values under {len(header)} columns. Check for stray '{separator}'")
        if len(cells) != len(header) or not all(map(eq, map(column_key, cells), as_typed)):
            rows.append(row)
    return rows


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula stays text."""

    def as_text(value: object) -> object:
        is_formula = isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d.]*$)", value.lstrip(" "))
        return f"'{value}" if is_formula else value

    table = table.rename(columns=as_text)
    for column in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        table[column] = table[column].map(as_text)
    table.to_csv(path, index=False)
