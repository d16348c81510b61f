"""The sources of a season's flights: its TOML file, a CSV flight list, globs and static STAC catalogs."""

import datetime
import glob
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import pystac
from pydantic import BaseModel, ValidationError

from geocount.errors import SeasonError, problems_in
from geocount.locations import without_credentials
from geocount.plots.boxes import is_table
from geocount.seasons.dates import dates_in_name, parse_dates
from geocount.seasons.schema import FlightTable, SeasonFile, SiteTable
from geocount.tables import Row, read_table

Table = TypeVar("Table", bound=BaseModel)
PATH_COLUMNS = ("path", "ortho", "orthomosaic", "file")
# A flight list has no site tables, so these are the site's where its rows agree on them.
SITE_COLUMNS = ("plots", "plot_id", "fieldbook")


def read_season_file(source: str | Path | dict[str, Any]) -> SeasonFile:
    """With the flights of its flight list added to their sites."""
    if isinstance(source, dict):
        season = _validated(SeasonFile, source, Path.cwd(), "The season")
    elif is_table(source):
        season = _validated(SeasonFile, {"flight_list": str(source)}, Path.cwd(), str(source))
    else:
        path = Path(source).expanduser().absolute()
        try:
            fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise SeasonError(
                f"Cannot read the season file {source}: {error}. Give a TOML file or a CSV list."
            ) from error
        season = _validated(SeasonFile, fields, path.parent, str(source))
    if season.flight_list:
        _add_flight_list(season, Path(season.flight_list))
    return season


def _validated(table: type[Table], fields: dict[str, Any], folder: Path, place: str) -> Table:
    try:
        return table.model_validate(fields, context={"folder": folder})
    except ValidationError as error:
        raise SeasonError(f"{place} is not valid. {problems_in(error)}.") from error


def _add_flight_list(season: SeasonFile, path: Path) -> None:
    rows = read_table(path, ["date", PATH_COLUMNS], SeasonError)
    dates = (
        _column_of_dates(rows, "date") | _column_of_dates(rows, "exemplars_date") | _column_of_dates(rows, "reference")
    )
    sites = {site.name.casefold(): site for site in season.site}
    listed: dict[str, list[FlightTable]] = {}
    for row in rows:
        name = row.text("site") or (season.site[0].name if len(season.site) == 1 else "")
        if not name and (row.has("site") or season.site):
            raise row.error("it names no site. Fill in the column site")
        name = name or path.stem
        if name.casefold() not in sites:
            sites[name.casefold()] = SiteTable(name=name)
            season.site.append(sites[name.casefold()])
        site = sites[name.casefold()]
        site.reference = site.reference or dates.get(("reference", row.line))
        if dates.get(("reference", row.line), site.reference) != site.reference:
            raise row.error(f"the site's reference is {site.reference} elsewhere. Give one date")
        fields: dict[str, Any] = {column: row.text(column) for column in FlightTable.model_fields if row.text(column)}
        fields |= {"path": next(row.text(column) for column in PATH_COLUMNS if row.has(column)) or None}
        fields |= {column: dates[column, row.line] for column in ("date", "exemplars_date") if column in fields}
        flight = _validated(FlightTable, fields, path.parent, row.place)
        site.flight.append(flight)
        listed.setdefault(name.casefold(), []).append(flight)
    for name, flights in listed.items():
        for column in SITE_COLUMNS:
            values = {getattr(flight, column) for flight in flights} - {None}
            if len(values) == 1 and getattr(sites[name], column) is None and getattr(season, column) is None:
                setattr(sites[name], column, values.pop())


def _column_of_dates(rows: list[Row], column: str) -> dict[tuple[str, int], datetime.date]:
    filled = [row for row in rows if row.text(column)]
    try:
        dates = parse_dates([row.text(column) for row in filled])
    except ValueError as error:
        raise SeasonError(f"In the column {column} of {rows[0].table.name}, {error}.") from error
    return {(column, row.line): date for row, date in zip(filled, dates, strict=True)}


def dated_imagery(table: FlightTable, site: str) -> list[tuple[datetime.date, str | list[str]]]:
    if table.stac:
        return _stac_items(table.stac, table.asset)
    if table.path:
        return [(table.date or _date_of(table.path if isinstance(table.path, str) else table.path[0]), table.path)]
    assert table.glob is not None
    paths = sorted(glob.glob(_with_literal_folders(table.glob), recursive=True))  # noqa: PTH207  (patterns are absolute)
    if not paths:
        raise SeasonError(f"No file matches {table.glob}, a glob of the site {site}. Check the pattern.")
    return [(table.date or _date_of(path), path) for path in paths]


def _with_literal_folders(pattern: str) -> str:
    """A folder that exists, such as `trials [2026]`, is not a pattern."""
    folder = next(parent for parent in Path(pattern).parents if parent.is_dir())
    return str(glob.escape(str(folder)) / Path(pattern).relative_to(folder))


def _date_of(path: str) -> datetime.date:
    """From the file's name, or else the nearest folder that has a date in its name."""
    dates = next(filter(None, map(dates_in_name, reversed(re.split(r"[/\\]", without_credentials(path))))), set())
    if len(dates) != 1:
        raise SeasonError(
            f"{without_credentials(path)} has {'several dates' if dates else 'no date like 2026-05-14 or 20260514'} in "
            "its name. Give it a flight of its own, with a date."
        )
    return dates.pop()


def _stac_items(location: str, asset_key: str | None) -> list[tuple[datetime.date, str | list[str]]]:
    try:
        root = pystac.read_file(location)
        items = list(root.get_items(recursive=True)) if isinstance(root, pystac.Catalog) else [root]
    except Exception as error:  # pystac raises bare Exceptions, KeyErrors and its own.
        cause = without_credentials(str(error))
        raise SeasonError(f"Cannot read the STAC catalog {without_credentials(location)}: {cause}.") from error
    flights: list[tuple[datetime.date, str | list[str]]] = []
    for item in items:
        assert isinstance(item, pystac.Item)
        tiffs = [key for key, asset in item.assets.items() if (asset.media_type or "").startswith("image/tiff")]
        visual = [key for key, asset in item.assets.items() if key == "visual" or "visual" in (asset.roles or [])]
        keys = [key for key in item.assets if key == asset_key] if asset_key else visual or tiffs or list(item.assets)
        taken = item.datetime or item.common_metadata.start_datetime
        if len(keys) != 1 or taken is None:
            raise SeasonError(
                f"The STAC item {item.id} has the assets {', '.join(item.assets) or 'none'}. "
                "Name the orthomosaic's as asset."
            )
        flights.append((taken.date(), item.assets[keys[0]].get_absolute_href() or item.assets[keys[0]].href))
    if not flights:
        raise SeasonError(f"The STAC catalog {without_credentials(location)} has no items. Check its links.")
    return flights
