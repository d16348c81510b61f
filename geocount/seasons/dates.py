"""Dates as people, spreadsheets and file names spell them."""

import datetime
import re
from collections.abc import Sequence

from dateutil import parser

_YEAR_FIRST = r"(?<!\d)((?:19|20)\d\d)(?:([-_./])(\d\d?)\2(\d\d?)(?!\d)|(\d\d)(\d\d)(?=\D|$|\d{4}(?:\d\d)?(?!\d)))"
_YEAR_LAST = re.compile(r"(\d\d?)([-./])\s?(\d\d?)\2\s?(\d{4}|\d\d)(?:[ T].*)?")


def dates_in_name(name: str) -> set[datetime.date]:
    """Only dates that start with the year, as in 2026-05-14 or 20260514. Others could be read in two ways."""
    found = (_date(year, month or mm, day or dd) for year, _, month, day, mm, dd in re.findall(_YEAR_FIRST, name))
    return {date for date in found if date}


def parse_dates(texts: Sequence[str]) -> list[datetime.date]:
    """One column's dates. A day above 12 anywhere in it settles whether days or months come first."""
    texts = [text.strip() for text in texts]
    readings = [[_parse(text, day_first) for text in texts] for day_first in (True, False)]
    for text, *dates in zip(texts, *readings, strict=True):
        if not any(dates):
            raise ValueError(f"'{text}' is not a date. Write it as 2026-05-14")
    complete = [[date for date in dates if date] for dates in readings if all(dates)]
    if not complete or complete[0] != complete[-1]:
        unclear = next(text for text, first, second in zip(texts, *readings, strict=True) if first != second)
        raise ValueError(f"'{unclear}' may have the day or the month first. Write dates as 2026-05-14")
    return complete[0]


def _parse(text: str, day_first: bool) -> datetime.date | None:
    if re.match(_YEAR_FIRST, text):
        return next(iter(dates_in_name(text)), None)
    if found := _YEAR_LAST.fullmatch(text):
        first, separator, second, year = found.groups()
        # Nobody puts the month first between full stops, but 26-05-14 could start with its year.
        day, month = (first, second) if day_first or separator == "." else (second, first)
        return None if len(year) == 2 and separator == "-" else _date(year, month, day)
    if not re.search(r"[A-Za-z]{3}", text):
        return None
    try:
        # A part that is missing would be taken from the default.
        dates = {
            parser.parse(text, default=datetime.datetime(year, part, part), dayfirst=True).date()
            for year, part in ((2000, 1), (2004, 3))
        }
    except (ValueError, OverflowError):
        return None
    return dates.pop() if len(dates) == 1 else None


def _date(year: str, month: str, day: str) -> datetime.date | None:
    try:
        return datetime.date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    except ValueError:
        return None
