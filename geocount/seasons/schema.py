"""The tables of a season file. A setting holds for everything below the table that it is written in."""

import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from geocount.locations import is_remote
from geocount.nets.weights import BUNDLED_MODELS
from geocount.seasons.dates import parse_dates


def _located(name: str, info: ValidationInfo) -> str:
    """Paths are relative to the file that names them."""
    assert info.context is not None
    return name if is_remote(name) else str(info.context["folder"] / Path(name).expanduser())


def _model_located(name: str, info: ValidationInfo) -> str:
    return name.lower() if name.lower() in BUNDLED_MODELS else _located(name, info)


def _as_date(value: Any) -> Any:
    if isinstance(value, datetime.datetime):
        return value.date()
    return parse_dates([str(value)])[0] if isinstance(value, str | int) else value


AsText = BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
Location = Annotated[str, AsText, AfterValidator(_located)]
Date = Annotated[datetime.date, BeforeValidator(_as_date)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    model: Annotated[str, AsText, AfterValidator(_model_located)] = "tasselnetv4"
    resolution: str | None = None
    bands: str | list[int] | None = None
    plots: Location | None = None
    plot_id: str | None = None
    fieldbook: Location | None = None
    align: bool = True


class FlightTable(Settings):
    path: Location | list[Location] | None = None
    glob: Location | None = None
    stac: Location | None = None
    asset: str | None = None
    date: Date | None = None
    exemplars: Location | None = None
    exemplars_date: Date | None = None
    hand_counts: Location | None = None

    @model_validator(mode="after")
    def _names_its_imagery(self) -> Self:
        if [self.path, self.glob, self.stac].count(None) != 2:
            raise ValueError("give one of path, glob and stac")
        return self


class SiteTable(Settings):
    name: str
    reference: Date | None = None
    exemplars: Location | None = None
    exemplars_date: Date | None = None
    flight: list[FlightTable] = []


class SeasonFile(Settings):
    flight_list: Location | None = None
    site: list[SiteTable] = []
