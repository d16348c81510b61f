"""Exemplar boxes, from polygons on a map or from pixel coordinates in a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeGuard

import numpy as np
import shapely

from geocount.errors import VectorError
from geocount.plots.vectors import Vectors, read_features, require_polygons
from geocount.raster.files import is_turned, open_dataset
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import as_imagery
from geocount.raster.resample import read_picture
from geocount.tables import Row, read_table

BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
MAX_EXEMPLARS = 100
ExemplarSource: TypeAlias = Vectors | list["Box"]


@dataclass(frozen=True)
class Box:
    """One plant, in the pixels of the imagery that it was drawn on."""

    imagery: Imagery
    xyxy: np.ndarray
    name: str

    @property
    def size_wh(self) -> np.ndarray:
        return self.xyxy[2:] - self.xyxy[:2]


def is_table(source: object) -> TypeGuard[str | Path]:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in (".csv", ".tsv", ".txt")


def read_boxes(source: ExemplarSource, imagery: Imagery) -> list[Box]:
    if isinstance(source, list) and source and all(isinstance(box, Box) for box in source):
        boxes = source
    elif is_table(source):
        boxes = _from_table(Path(source), imagery)
    else:
        boxes = _from_polygons(source, imagery)
    if len(boxes) > MAX_EXEMPLARS:
        raise VectorError(f"{boxes[-1].name} is past the limit of {MAX_EXEMPLARS}. Box three to ten typical plants.")
    for box in boxes:
        _check_on_imagery(box)
    return boxes


def _check_on_imagery(box: Box) -> None:
    near, far = box.xyxy[:2], box.xyxy[2:]
    inside = (np.minimum(far, box.imagery.grid.size_xy) - np.maximum(near, 0)).clip(0).prod() / box.size_wh.prod()
    if inside < 0.5 or read_picture(box.imagery, box.xyxy, (16, 16), (0, 0, 0))[1].mean() < 0.5:
        raise VectorError(
            f"{box.name} lies off the imagery of {box.imagery.name}, around pixel {(near + far)[0] / 2:.0f}, "
            f"{(near + far)[1] / 2:.0f}. Draw it around a plant that shows in full."
        )


def box_of(row: Row) -> np.ndarray:
    xyxy = np.array([row.number(column) for column in BOX_COLUMNS])
    if (xyxy[2:] <= xyxy[:2]).any():
        raise row.error(f"the box {xyxy.tolist()} has no area. xmax and ymax are its far corner, not its size")
    return xyxy


def _from_table(path: Path, imagery: Imagery) -> list[Box]:
    rows = read_table(path, BOX_COLUMNS, VectorError)
    if not rows:
        raise VectorError(f"{path} has no boxes. Add a row for each of about three typical plants.")
    photographs = {"": imagery}
    for row in rows[: MAX_EXEMPLARS + 1]:
        if (name := row.text("image")) not in photographs:
            places = [folder / name for folder in (path.parent, path.parent / "images", Path(imagery.name).parent)]
            found = next((place for place in places if place.is_file()), None)
            if found is None:
                raise row.error(f"there is no image {places[0]}. Give its path from the table's folder")
            photographs[name] = imagery if found.resolve() == Path(imagery.name).resolve() else as_imagery(found)
    for name in {row.text("image") for row in rows} & set(photographs):
        refuse_turned(Path(photographs[name].name))
    return [
        Box(photographs[row.text("image")], box_of(row), f"The exemplar in row {row.line} of {path}")
        for row in rows[: MAX_EXEMPLARS + 1]
    ]


def refuse_turned(photograph: Path) -> None:
    if photograph.is_file():
        with open_dataset(str(photograph)) as dataset:
            if is_turned(dataset):
                raise VectorError(
                    f"{photograph} has an EXIF rotation, which some viewers apply and others do not, so pixel "
                    "coordinates on it are ambiguous. Save an upright copy, and draw the boxes on that."
                )


def _from_polygons(source: Vectors, imagery: Imagery) -> list[Box]:
    features = read_features(source, "exemplars", imagery.grid, imagery.name)
    parts, owners = shapely.get_parts(require_polygons(features, "exemplars"), return_index=True)
    drawn = shapely.area(parts) > 0
    if not drawn.any():
        raise VectorError(f"{features.name} has no polygon with an area. Draw a box around each of about three plants.")
    return [
        Box(imagery, upright_box(part), f"Exemplar {owner + 1} of {features.name}")
        for part, owner in zip(parts[drawn], owners[drawn], strict=True)
    ]


def upright_box(polygon: shapely.Polygon) -> np.ndarray:
    """A box drawn askew to the pixel grid keeps its area, which its bounds would inflate."""
    near, far = np.reshape(polygon.bounds, (2, 2))
    half = (far - near) / 2 * np.sqrt(polygon.minimum_rotated_rectangle.area / (far - near).prod())
    return np.hstack([(near + far) / 2 - half, (near + far) / 2 + half])
