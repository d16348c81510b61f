"""A season as a list of flights, with everything but their imagery read and checked."""

import datetime
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import geopandas as gpd

from geocount.engine.scale import parse_resolution
from geocount.errors import GeocountError, SeasonError
from geocount.locations import without_credentials
from geocount.nets.weights import Model, find_model
from geocount.plots.fieldbook import join_fieldbook
from geocount.plots.hand_counts import read_hand_counts
from geocount.plots.identifiers import naming_column
from geocount.plots.vectors import read_layer
from geocount.seasons.listing import dated_imagery, read_season_file
from geocount.seasons.schema import FlightTable, SeasonFile, Settings, SiteTable

Ortho = str | list[str]


class Source(NamedTuple):
    ortho: Ortho
    bands: str | list[int] | None


@dataclass(frozen=True)
class Plots:
    name: str
    table: gpd.GeoDataFrame
    """With the field book's columns."""
    id_column: str
    warnings: list[str]


@dataclass(frozen=True)
class Drawn:
    """Exemplars, and the flight that they were drawn on."""

    path: str
    date: datetime.date
    source: Source


@dataclass(frozen=True)
class Flight:
    site: str
    date: datetime.date
    ortho: Ortho
    settings: Settings
    model: Model
    plots: Plots
    exemplars: Drawn | None
    hand_counts: str | None
    reference: Source | None
    """The flight that the plots were drawn on, if they are to be moved from it."""

    @property
    def name(self) -> str:
        return f"{self.site} {self.date}"

    @property
    def folder(self) -> Path:
        """A site's name may hold anything, but a folder's may not."""
        safe = re.sub(r"[^\w -]", "_", self.site)[:60]
        tag = "" if safe == self.site else "-" + hashlib.sha256(self.site.encode()).hexdigest()[:6]
        return Path(safe + tag, self.date.isoformat())


def plan_season(source: str | Path | dict[str, Any]) -> list[Flight]:
    """By site and date. Every site's problem is named at once."""
    season, planner = read_season_file(source), _Planner()
    names = [site.name.strip().casefold() for site in season.site]
    if not names or "" in names or len(set(names)) < len(names):
        raise SeasonError(
            f"The season's sites are {[site.name for site in season.site]}. Give each [[site]] its own name."
        )
    flights, problems = [], []
    for site in season.site:
        try:
            flights += planner.flights(season, site)
        except GeocountError as error:
            problems.append(f"Site {site.name}: {error}")
    if problems:
        raise SeasonError(without_credentials("\n".join(problems))) from None
    return flights


def _inherited(*tables: Settings) -> Settings:
    given = {name: getattr(table, name) for table in tables for name in table.model_fields_set}
    return Settings.model_construct(**{name: value for name, value in given.items() if name in Settings.model_fields})


class _Planner:
    def __init__(self) -> None:
        self.model, self.plots = cache(find_model), cache(_read_plots)

    def flights(self, season: SeasonFile, site: SiteTable) -> list[Flight]:
        tables = _by_date(site)
        settings = {date: _inherited(season, site, table) for date, table in tables.items()}

        def imagery_on(date: datetime.date, key: str) -> Source:
            if date not in tables:
                raise SeasonError(
                    f"{key} is {date}, and no flight has that date. Give one of {', '.join(map(str, tables))}."
                )
            return Source(cast(Ortho, tables[date].path), settings[date].bands)

        reference_date = site.reference or site.exemplars_date or min(tables)
        reference, flights = imagery_on(reference_date, "reference" if site.reference else "exemplars_date"), []
        for date, table in tables.items():
            own, model = settings[date], self.model(settings[date].model)
            if own.plots is None:
                raise SeasonError(f"The flight on {date} has no plots. Give the site some.")
            if own.resolution:
                parse_resolution(own.resolution)
            plots = self.plots(own.plots, own.plot_id, own.fieldbook, site.name)
            if table.hand_counts:
                read_hand_counts(table.hand_counts, plots.table, plots.name, own.plot_id)
            drawn = _exemplars_for(date, model, site, tables)
            exemplars = Drawn(*drawn, imagery_on(drawn[1], "exemplars_date")) if drawn else None
            is_moved = own.align and date != reference_date and own.plots == settings[reference_date].plots
            ortho = imagery_on(date, "date").ortho
            flights.append(
                Flight(
                    site.name,
                    date,
                    ortho,
                    own,
                    model,
                    plots,
                    exemplars,
                    table.hand_counts,
                    reference if is_moved else None,
                )
            )
        return flights


def _by_date(site: SiteTable) -> dict[datetime.date, FlightTable]:
    """A table per flight, with its path. A table for one path adds to what a pattern says of the same file."""
    tables: dict[datetime.date, FlightTable] = {}
    from_pattern: set[datetime.date] = set()
    for table in sorted(site.flight, key=lambda table: table.path is not None):
        found = dated_imagery(table, site.name)
        if len(found) > 1 and table.hand_counts:
            raise SeasonError(
                f"{table.glob or table.stac} has several flights, and hand counts belong to one. Give it its own table."
            )
        for date, ortho in found:
            if date not in tables:
                tables[date] = table.model_copy(update={"path": ortho})
            elif table.path and date in from_pattern and tables[date].path == ortho:
                given = {name: getattr(table, name) for name in table.model_fields_set}
                tables[date] = tables[date].model_copy(
                    update={"exemplars_date": None} | given if table.exemplars else given
                )
            else:
                raise SeasonError(f"There are two flights on {date}. Keep one, or give the other a site of its own.")
            from_pattern = from_pattern - {date} if table.path else from_pattern | {date}
    if not tables:
        raise SeasonError("It has no flights. Add a [[site.flight]] table.")
    return dict(sorted(tables.items()))


def _exemplars_for(
    date: datetime.date, model: Model, site: SiteTable, tables: dict[datetime.date, FlightTable]
) -> tuple[str, datetime.date] | None:
    """The file, and the date that it was drawn on. That is never guessed: on another date a box may hold only soil."""
    table = tables[date]
    path = table.exemplars or site.exemplars
    if path is None:
        if model.needs_exemplars:
            raise SeasonError(f"The model {model.name} needs exemplars on {date}. Give the site or the flight some.")
        return None
    if not Path(path.partition("|")[0]).exists():
        raise SeasonError(f"The exemplars file {path} does not exist. Check the path.")
    users = [day for day, other in tables.items() if (other.exemplars or site.exemplars) == path]
    owner = table.exemplars_date if table.exemplars else site.exemplars_date
    owner = owner or (date if users == [date] and (table.exemplars or len(tables) == 1) else site.reference)
    if owner is None:
        raise SeasonError(
            f"{path} serves several flights. Give exemplars_date, the date of the one that it was drawn on."
        )
    if owner != date and not model.needs_exemplars:
        # To this model exemplars only give a scale, and that of another date would be wrong.
        return None
    return path, owner


def _read_plots(path: str, plot_id: str | None, fieldbook: str | None, site: str) -> Plots:
    name, table = read_layer(path, "plots")
    column = naming_column(table, name, plot_id)
    if column is None:
        raise SeasonError(f"{name} has no column like plot_id that names each plot once. Name one as plot_id.")
    table, warnings = join_fieldbook(table, name, plot_id, fieldbook, site) if fieldbook else (table, [])
    return Plots(name, table, column, warnings)
