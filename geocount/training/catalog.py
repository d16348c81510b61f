"""The data catalog: public data sets that a recipe can name."""

import os
import tomllib
from pathlib import Path
from typing import Literal

from geocount.bundled import bundled_folder
from geocount.errors import RecipeError
from geocount.training.recipe import DataSource, Section

ROOT_VARIABLE = "GEOCOUNT_DATA"


class Entry(Section):
    title: str
    source: str
    credit: str
    licence: str
    use: Literal["training", "evaluation", "scene"]
    format: str
    splits: str
    folder: Path
    """Under the data root."""
    labels: Path = Path()
    """The label file or folder, under `folder`."""
    notes: str = ""


def catalog_names() -> list[str]:
    return sorted(path.stem for path in bundled_folder("data_catalog").glob("*.toml"))


def catalog_entry(name: str) -> Entry:
    if name not in catalog_names():
        raise RecipeError(f"The catalog has no data set '{name}'. It has {', '.join(catalog_names())}.")
    return Entry(**tomllib.loads((bundled_folder("data_catalog") / f"{name}.toml").read_text(encoding="utf-8")))


def named_source(dataset: str | Path, **fields: object) -> DataSource:
    """A labelled set by its path or, where nothing has that path, its catalog name."""
    where = "catalog" if dataset in catalog_names() and not Path(dataset).exists() else "path"
    return located(DataSource.model_validate({where: dataset} | fields))


def located(source: DataSource) -> DataSource:
    """Fill in the path and format of a source that names a catalog entry."""
    if source.catalog is None:
        return source
    entry, root = catalog_entry(source.catalog), os.environ.get(ROOT_VARIABLE)
    if entry.use == "scene":
        raise RecipeError(f"{source.catalog} is imagery to count, not a labelled data set. Name another.")
    folder = source.path or (Path(root, entry.folder) if root else None)
    if folder is None or not folder.exists():
        raise RecipeError(
            f"There is no copy of {source.catalog}{f' at {folder}' if folder else ''}. Get it from {entry.source}, "
            f"then give its path, or set {ROOT_VARIABLE} to the folder that holds {entry.folder}."
        )
    path = folder if folder.is_file() else folder / entry.labels
    return source.model_copy(update={"path": path, "format": source.format or entry.format})
