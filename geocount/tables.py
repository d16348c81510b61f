"""Tables as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from geocount.errors import GeocountError

Columns = Sequence[str | tuple[str, ...]]
SEPARATORS = ",;\t|"
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "-", ".")
HEADER_SEARCH_ROWS = 50
_GROUPED_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Thousands are certain when they are set off by a space, or by another mark than the decimals.
_GROUPED = re.compile(r"[+-]?\d{1,3}([\s.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+|(?<=\s\d{3}))")


def column_key(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).lower()


@dataclass(frozen=True)
class Row:
    """Columns are found whatever their case, spaces, hyphens and underscores."""

    table: "Table"
    line: int
    cells: dict[str, str]

    def has(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.table.titles)

    def text(self, column: str) -> str:
        return self.cells.get(column_key(column), "")

    def number(self, column: str) -> float:
        text = self.text(column)
        if self.table.decimal_mark not in text and _GROUPED_OR_DECIMAL.fullmatch(text):
            raise self.error(f"{column} is '{text}', which may be thousands or decimals. Save it without grouping")
        grouped = _GROUPED.fullmatch(text)
        try:
            value = float((text.replace(grouped[1], "") if grouped else text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is '{text}'. Give a number")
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


def read_table(path: Path, required: Columns, error_type: type[GeocountError]) -> list[Row]:
    """The rows under the first line that names every required column, or one of each tuple of alternatives."""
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
            for line, cells in lines:
                header = [column_key(cell) for cell in cells]
                if _names_all(header, required):
                    return _rows(str(path), error_type, separator, cells, [entry for entry in lines if any(entry[1])])
                if line > HEADER_SEARCH_ROWS:
                    break
        except csv.Error as error:
            raise error_type(f"{path}, row {reader.line_num}: {error}. Check its quotation marks.") from error
    raise error_type(f"{path} has no header row with the columns {_listed(required)}. Add one.")


def frame_rows(frame: pd.DataFrame, name: str, required: Columns, error_type: type[GeocountError]) -> list[Row]:
    """A DataFrame's rows, read like those of a file. A named index is a column."""
    frame = frame.reset_index([level for level in frame.index.names if level is not None and level not in frame])
    header = [column_key(str(column)) for column in frame]
    if not _names_all(header, required):
        raise error_type(f"There are no columns {_listed(required)} in {name}. Rename them.")
    cells = frame.astype(object).where(frame.notna(), "").astype(str).to_numpy().tolist()
    return _rows(name, error_type, ",", list(map(str, frame)), list(enumerate(cells, start=1)))


def _alternatives(required: Columns) -> list[tuple[str, ...]]:
    return [(column,) if isinstance(column, str) else column for column in required]


def _names_all(header: list[str], required: Columns) -> bool:
    return all(any(column_key(name) in header for name in names) for names in _alternatives(required))


def _listed(required: Columns) -> str:
    return ", ".join(" or ".join(names[:2]) for names in _alternatives(required))


def _rows(
    name: str, error_type: type[GeocountError], separator: str, titles: list[str], body: list[tuple[int, list[str]]]
) -> list[Row]:
    header = [column_key(title) for title in titles]
    if repeated := {key for key in header if key and header.count(key) > 1}:
        raise error_type(f"{name} has the column {min(repeated)} twice. Keep one.")
    numbers = [cell for _, cells in body for cell in cells if re.fullmatch(r"[+-]?\d+[.,]\d+", cell)]
    marks = {"," if "," in cell else "." for cell in numbers if not _GROUPED_OR_DECIMAL.fullmatch(cell)}
    # Where no number settles it, only a comma-separated file can be trusted to use the point.
    decimal_mark = marks.pop() if len(marks) == 1 else "." if separator == "," else "?"
    table = Table(name, titles, error_type, decimal_mark)
    rows = []
    for line, cells in body:
        row = Row(table, line, dict(zip(header, cells, strict=False)))
        if any(cells[len(header) :]):
            raise row.error(f"it has {len(cells)} values under {len(header)} columns. Check for stray '{separator}'")
        if [column_key(cell) for cell in cells] != header:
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
