"""Labels in CSV tables: geocount's own layout, VGG Image Annotator and Global Wheat Head Detection."""

import json
from collections import defaultdict
from pathlib import Path

from geocount.errors import LabelError
from geocount.plots.boxes import BOX_COLUMNS, box_of
from geocount.tables import Row, read_table
from geocount.training.formats.common import ImageFinder, files_under, root_of, split_of
from geocount.training.labels import LabelledImage, as_boxes
from geocount.training.recipe import DataSource


def _image_of(row: Row, column: str, finder: ImageFinder) -> Path:
    return finder.find(row.text(column), row.place, near=Path(row.table.name))


def read_csv_layout(path: Path, source: DataSource) -> list[LabelledImage]:
    """labels.csv has a row per plant. images.csv, if present, has a row per image with its split and group."""
    finder, folder = ImageFinder(path, source), root_of(path)
    plants = defaultdict(list)
    for row in read_table(folder / "labels.csv" if path.is_dir() else path, ["image"], LabelError):
        boxed = any(row.text(column) for column in BOX_COLUMNS)
        plants[_image_of(row, "image", finder)].append(box_of(row) if boxed else (row.number("x"), row.number("y")))
    if not (folder / "images.csv").exists():
        finder.report_unused(plants)
        return [LabelledImage(image, as_boxes(rows)) for image, rows in plants.items()]

    images: dict[Path, LabelledImage] = {}
    for row in read_table(folder / "images.csv", ["image"], LabelError):
        image = _image_of(row, "image", finder)
        boxes = as_boxes(plants.get(image, []))
        if image in images:
            raise row.error(f"{image.name} is listed twice. Keep one row")
        if row.text("count") and row.number("count") != len(boxes):
            raise row.error(f"count is {row.text('count')}, but {image.name} has {len(boxes)} labels. Correct either")
        images[image] = LabelledImage(image, boxes, row.text("split").lower(), row.text("group"))
    if unlisted := set(plants) - set(images):
        raise LabelError(f"{folder / 'images.csv'} does not list {min(unlisted).name}, which has labels. Add its row.")
    return list(images.values())


def read_via(path: Path, source: DataSource) -> list[LabelledImage]:
    """As in PAC-105, points are plants and rectangles are exemplars. With no points, rectangles are the plants."""
    finder = ImageFinder(path, source)
    shapes: dict[Path, dict[str, list]] = defaultdict(lambda: {"point": [], "rect": []})
    # PAC's folders also hold a dataset.csv, which is an index and not labels.
    for table in [file for file in files_under(path, [".csv"]) if file.stem != "dataset"] if path.is_dir() else [path]:
        for row in read_table(table, ["filename", "region_shape_attributes"], LabelError):
            regions = shapes[_image_of(row, "filename", finder)]
            try:
                shape = json.loads(row.text("region_shape_attributes") or "{}")
                if shape and shape["name"] == "rect":
                    x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
                    regions["rect"].append((x, y, x + width, y + height))
                elif shape:
                    regions["point"].append((float(shape["cx"]), float(shape["cy"])))
            except (ValueError, KeyError, TypeError) as error:
                raise row.error(f"{row.text('region_shape_attributes')[:60]} is not a point or a rectangle") from error
    dotted = any(regions["point"] for regions in shapes.values())
    several_folders = len({image.parent for image in shapes}) > 3
    return [
        LabelledImage(
            image,
            as_boxes(regions["point" if dotted else "rect"]),
            split_of(image, finder.folder),
            str(image.parent.relative_to(finder.folder)) if several_folders else "",
            as_boxes(regions["rect"] if dotted else []),
        )
        for image, regions in shapes.items()
    ]


def read_gwhd(path: Path, source: DataSource) -> list[LabelledImage]:
    """The 2020 table has a row per box, and the 2021 table a row per image."""
    finder = ImageFinder(path, source)
    boxes, groups = defaultdict(list), {}
    for row in read_table(path, [("image_id", "image_name"), ("bbox", "BoxesString")], LabelError):
        image = _image_of(row, "image_id" if row.text("image_id") else "image_name", finder)
        groups[image] = row.text("source") or row.text("domain")
        try:
            if row.text("bbox"):
                x, y, width, height = map(float, json.loads(row.text("bbox")))
                boxes[image].append((x, y, x + width, y + height))
            elif row.text("BoxesString") not in ("no_box", ""):
                for box in row.text("BoxesString").split(";"):
                    left, top, right, bottom = map(float, box.split())
                    boxes[image].append((left, top, right, bottom))
        except (ValueError, TypeError) as error:
            raise row.error("a box is not four numbers") from error
    finder.report_unused(groups)
    return [LabelledImage(image, as_boxes(boxes[image]), group=group) for image, group in groups.items()]
