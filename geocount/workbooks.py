"""The sheets of an Excel or OpenDocument file, as rows of text."""

from datetime import date, time
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from geocount.errors import GeocountError


def read_sheets(path: Path, error_type: type[GeocountError]) -> dict[str, list[list[str]]]:
    """Hidden sheets are left out."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            return {name: _cells(book.get_sheet_by_name(name)) for name in names}
    except (CalamineError, OSError) as error:
        raise error_type(
            f"Cannot read {path}: {error}. Check the path, or save it again without a password."
        ) from error


def _cells(sheet: CalamineSheet) -> list[list[str]]:
    rows = [[_as_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    # A block's number is often merged down over its plots, and is stored in the first of them only.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return value.isoformat() if isinstance(value, date | time) else str(value).strip()
