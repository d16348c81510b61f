"""A season as a list of flights, with everything but their imagery read and checked."""

import datetime
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import geopandas as gpd

from geocount.engine.scale import parse_resolution
from geocount.errors import GeocountError, SeasonError
from geocount.nets.weights import Model, find_model
from geocount.plots.fieldbook import join_fieldbook
from geocount.plots.hand_counts import read_hand_counts
from geocount.plots.identifiers import naming_column
from geocount.plots.vectors import read_layer
from geocount.seasons.listing import dated_imagery, read_season_file
from geocount.seasons.schema import FlightTable, SeasonFile, Settings, SiteTable

Ortho = str | list[str]


@dataclass(frozen=True)
class Plots:
    name: str
    table: gpd.GeoDataFrame
    """With the field book's columns."""
    id_column: str


@dataclass(frozen=True)
class Drawn:
    """Exemplars, and the flight that they were drawn on."""

    path: str
    date: datetime.date
    ortho: Ortho
    bands: str | list[int] | None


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
    reference: tuple[Ortho, str | list[int] | None] | None
    """The imagery and bands of the flight that the plots were drawn on, if they are to be moved from it."""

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
        raise SeasonError("\n".join(problems))
    return flights


def _inherited(*tables: Settings) -> Settings:
    given = {name: getattr(table, name) for table in tables for name in table.model_fields_set}
    return Settings.model_construct(**{name: value for name, value in given.items() if name in Settings.model_fields})


class _Planner:
    def __init__(self) -> None:
        self.model, self.plots = cache(find_model), cache(_read_plots)

    def flights(self, season: SeasonFile, site: SiteTable) -> list[Flight]:
        by_date: dict[datetime.date, tuple[Ortho, FlightTable, Settings]] = {}
        patterns = [table for table in site.flight if not table.path]
        for table in patterns + [table for table in site.flight if table.path]:
            found = dated_imagery(table, site.name)
            if len(found) > 1 and (table.hand_counts or (table.exemplars and not table.exemplars_date)):
                raise SeasonError(
                    f"{table.glob or table.stac} has several flights, but hand counts and exemplars belong to one. "
                    "Give that flight its own table, or give exemplars_date."
                )
            for date, ortho in found:
                # A table for one path refines what a pattern says of the same file.
                if date in by_date and not (table.path and by_date[date][1] in patterns and by_date[date][0] == ortho):
                    raise SeasonError(
                        f"There are two flights on {date}. Keep one, or give the other a site of its own."
                    )
                earlier = [by_date[date][1]] if date in by_date else []
                by_date[date] = ortho, table, _inherited(season, site, *earlier, table)
        if not by_date:
            raise SeasonError("It has no flights. Add a [[site.flight]] table.")

        def flight_on(date: datetime.date, key: str) -> tuple[Ortho, str | list[int] | None]:
            if date not in by_date:
                raise SeasonError(
                    f"{key} is {date}, and no flight has that date. Give one of {', '.join(map(str, by_date))}."
                )
            return by_date[date][0], by_date[date][2].bands

        reference_date = site.reference or min(by_date)
        reference, flights = flight_on(reference_date, "reference"), []
        for date, (ortho, table, settings) in sorted(by_date.items()):
            model, drawn = self.model(settings.model), None
            # To other models exemplars only give a scale, and that of another date would be wrong.
            site_date = site.exemplars_date or reference_date
            if table.exemplars:
                drawn = table.exemplars, table.exemplars_date or date
            elif site.exemplars and (model.needs_exemplars or site_date == date):
                drawn = site.exemplars, site_date
            elif model.needs_exemplars:
                raise SeasonError(
                    f"The model {model.name} needs exemplars on {date}. Give the site or the flight some."
                )
            if drawn and not Path(drawn[0].partition("|")[0]).exists():
                raise SeasonError(f"The exemplars file {drawn[0]} does not exist. Check the path.")
            if settings.plots is None:
                raise SeasonError(f"The flight on {date} has no plots. Give the site some.")
            if settings.resolution:
                parse_resolution(settings.resolution)
            plots = self.plots(settings.plots, settings.plot_id, settings.fieldbook, site.name)
            if table.hand_counts:
                read_hand_counts(table.hand_counts, plots.table, plots.name, plots.id_column)
            is_moved = settings.align and date != reference_date and "plots" not in table.model_fields_set
            exemplars = Drawn(*drawn, *flight_on(drawn[1], "exemplars_date")) if drawn else None
            flights.append(
                Flight(
                    site.name,
                    date,
                    ortho,
                    settings,
                    model,
                    plots,
                    exemplars,
                    table.hand_counts,
                    reference if is_moved else None,
                )
            )
        return flights


def _read_plots(path: str, plot_id: str | None, fieldbook: str | None, site: str) -> Plots:
    name, table = read_layer(path, "plots")
    column = naming_column(table, name, plot_id)
    if column is None:
        raise SeasonError(f"{name} has no column like plot_id that names each plot once. Name one as plot_id.")
    return Plots(name, join_fieldbook(table, name, column, Path(fieldbook), site) if fieldbook else table, column)
