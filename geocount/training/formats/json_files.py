"""Labels in JSON: COCO and FSC-147."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from geocount.errors import LabelError
from geocount.training.formats.common import ImageFinder, wanted_classes
from geocount.training.labels import LabelledImage, as_boxes
from geocount.training.recipe import DataSource

Shape = TypeVar("Shape")
Point = tuple[FiniteFloat, FiniteFloat]


def _load(path: Path, shape: type[Shape]) -> Shape:
    try:
        return TypeAdapter(shape).validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise LabelError(f"Cannot read {path}: {error}. Give the path of the JSON file.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise LabelError(f"{path}, at {'.'.join(map(str, problem['loc'])) or 'the top'}: {problem['msg']}.") from error


class CocoImage(BaseModel):
    id: int | str
    file_name: str


class CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str = 0
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class CocoCategory(BaseModel):
    id: int | str
    name: str


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory] = []


def read_coco(path: Path, source: DataSource) -> list[LabelledImage]:
    coco, finder = _load(path, Coco), ImageFinder(path, source)
    names = {category.id: category.name for category in coco.categories}
    classes = [names.get(annotation.category_id, str(annotation.category_id)) for annotation in coco.annotations]
    wanted, known = wanted_classes(classes, source, path), {image.id for image in coco.images}
    boxes = defaultdict(list)
    for index, (annotation, name) in enumerate(zip(coco.annotations, classes, strict=True)):
        if annotation.image_id not in known:
            raise LabelError(f"{path}, at annotations.{index}: no image has the id {annotation.image_id}.")
        if name in wanted:
            if annotation.iscrowd:
                raise LabelError(f"{path}, at annotations.{index}: a crowd has no count. Label its plants one by one.")
            x, y, width, height = annotation.bbox
            boxes[annotation.image_id].append((x, y, x + width, y + height))
    return [
        LabelledImage(finder.find(image.file_name, f"{path}, at images.{index}", path), as_boxes(boxes[image.id]))
        for index, image in enumerate(coco.images)
    ]


class FscImage(BaseModel):
    points: list[Point]
    box_examples_coordinates: list[tuple[Point, Point, Point, Point]]


def read_fsc147(path: Path, source: DataSource) -> list[LabelledImage]:
    """TPC-268 shares the format. Each set's lists of splits and classes are used if they are where it puts them."""
    finder = ImageFinder(path, source)
    splits, classes = {}, {}
    for file in path.absolute().parent.parent.glob("splits/tpc268_*.txt"):
        for line in file.read_text(encoding="utf-8-sig").splitlines():
            image = PureWindowsPath(line.strip())
            splits[image.name], classes[image.name] = file.stem.removeprefix("tpc268_"), image.parent.as_posix()
    if (file := path.with_name("Train_Test_Val_FSC_147.json")).exists():
        lists = _load(file, dict[str, list[str]])
        splits = {name: split for split in ("train", "val", "test") for name in lists.get(split, [])}
    if (file := path.with_name("ImageClasses_FSC147.txt")).exists():
        classes = dict(line.partition("\t")[::2] for line in file.read_text(encoding="utf-8-sig").splitlines())
    return [
        LabelledImage(
            finder.find(name, f"{path}, at {name}"),
            as_boxes(image.points),
            splits.get(name, ""),
            classes.get(name, ""),
            as_boxes(
                [*np.min(corners, axis=0), *np.max(corners, axis=0)] for corners in image.box_examples_coordinates
            ),
        )
        for name, image in _load(path, dict[str, FscImage]).items()
    ]
