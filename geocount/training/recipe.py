"""A training recipe, as read from TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from geocount.errors import RecipeError, problems_in

AnyCase = BeforeValidator(lambda value: str(value).lower())


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class DataSource(Section):
    path: Path | None = None
    catalog: str | None = None
    format: str | None = None
    images: Path | None = None
    regions: Path | None = None
    labels: list[str] = []
    split: str | None = None
    weight: PositiveFloat = 1
    plant_px: PositiveFloat | None = None
    validation_groups: list[str] | None = None
    validate_by: Literal["group", "image"] = "group"
    mixed_scales: bool = False
    kind: str | None = None
    negative: bool = False
    neighbours: float = Field(0, ge=0, le=1)
    backdrop: Literal["ground", "canopy"] | None = None
    cutouts: Literal["green", "oval"] | None = None

    @model_validator(mode="after")
    def _names_its_data(self) -> Self:
        if self.path is None and self.catalog is None:
            raise ValueError("give a path or a catalog name")
        return self


class LossWeights(Section):
    poisson: NonNegativeFloat = 0
    window_l1: NonNegativeFloat = 0
    count: NonNegativeFloat = 0
    optimal_transport: NonNegativeFloat = 0
    total_variation: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("give at least one loss a weight")
        return self


class Recipe(Section):
    network: Annotated[Literal["tasselnetv4", "tasselnetv4-vit-b", "lwdnet"], AnyCase] | None = None
    start_from: str | None = None
    output: Path
    data: list[DataSource] = []
    simulated: NonNegativeFloat = 0
    plant_size_m: PositiveFloat | None = None
    working_plant_px: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None

    steps: PositiveInt = 500
    batch_size: PositiveInt = 4
    learning_rate: PositiveFloat = 3e-4
    backbone_learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.02
    loss: LossWeights = LossWeights(poisson=1, window_l1=0.5)
    mosaic: float = Field(0, ge=0, le=1)
    overhang: float = Field(0.7, ge=0, lt=1)
    crops_px: list[PositiveInt] = []
    crops_per_scene: PositiveInt = 1
    passes: PositiveInt = 1
    mixed_precision: bool = True
    steps_per_round: PositiveInt = 24
    validations: PositiveInt = 10
    validation_crops: PositiveInt = 32
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.network is None) == (self.start_from is None):
            raise ValueError("give either network, to train from scratch, or start_from, to fine-tune")
        if (sizes := self.working_plant_px) and not sizes[0] < sizes[1] < sizes[2]:
            raise ValueError("give working_plant_px as the smallest, typical and largest size")
        if not self.simulated and all(source.negative for source in self.data):
            raise ValueError("give at least one [[data]] table with plants")
        return self


def parse_recipe(fields: dict[str, Any], origin: str = "The recipe") -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise RecipeError(f"{origin} is not a valid recipe. {problems_in(error)}.") from error


def read_recipe(path: Path) -> Recipe:
    """Paths in the file are relative to the file."""
    try:
        recipe = parse_recipe(tomllib.loads(path.read_text(encoding="utf-8-sig")), str(path))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise RecipeError(f"Cannot read the recipe {path}: {error}") from error
    for section in (recipe, *recipe.data):
        for name, value in section:
            if isinstance(value, Path):
                setattr(section, name, path.parent / value.expanduser())
    if recipe.start_from and (path.parent / recipe.start_from).is_file():
        recipe.start_from = str(path.parent / recipe.start_from)
    return recipe
