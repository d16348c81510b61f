"""Labels in one file per image: YOLO, Pascal VOC and UCF-QNRF."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from geocount.errors import LabelError
from geocount.plots.boxes import BOX_COLUMNS
from geocount.training.formats.common import ImageFinder, files_under, root_of, split_of, wanted_classes
from geocount.training.labels import LabelledImage, as_boxes
from geocount.training.recipe import DataSource

ClassedBoxes = dict[Path, list[tuple[str, Sequence[float]]]]


def _of_wanted_classes(labels: ClassedBoxes, path: Path, source: DataSource, root: Path) -> list[LabelledImage]:
    wanted = wanted_classes((name for rows in labels.values() for name, _ in rows), source, path)
    return [
        LabelledImage(image, as_boxes(box for name, box in rows if name in wanted), split_of(image, root))
        for image, rows in labels.items()
    ]


def read_yolo(path: Path, source: DataSource) -> list[LabelledImage]:
    """Boxes or outlines, as shares of the image. As in YOLO itself, an image without a file is empty."""
    finder = ImageFinder(path, source)
    labels: ClassedBoxes = {image: [] for image in finder.images}
    stems = {image.stem for image in finder.images}
    for file in files_under(root_of(path), [".txt"]):
        if file.stem == "classes" or (file.stem not in stems and "labels" not in file.relative_to(root_of(path)).parts):
            continue
        image = finder.find(file.stem, str(file), near=file)
        size_wh = LabelledImage(image, as_boxes([])).size_wh()
        for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
            if not line.strip():
                continue
            name, *values = line.split()
            try:
                pairs = np.array(values, float).reshape(-1, 2)
            except ValueError:
                pairs = np.empty((0, 2))
            if len(pairs) < 2 or not (np.abs(pairs - 0.5) <= 1).all():
                raise LabelError(f"{file}, row {number}: '{line[:60]}' is not a class and four numbers from 0 to 1.")
            corners = pairs if len(pairs) > 2 else np.array([pairs[0] - pairs[1] / 2, pairs[0] + pairs[1] / 2])
            labels[image].append((name, [*corners.min(axis=0) * size_wh, *corners.max(axis=0) * size_wh]))
    return _of_wanted_classes(labels, path, source, finder.folder)


def read_voc(path: Path, source: DataSource) -> list[LabelledImage]:
    finder = ImageFinder(path, source)
    labels: ClassedBoxes = {}
    for file in files_under(root_of(path), [".xml"]):
        try:
            annotation = ElementTree.parse(file).getroot()
        except ElementTree.ParseError as error:
            raise LabelError(f"{file}, row {error.position[0]}: it is not well-formed XML.") from error
        if annotation.tag != "annotation":
            continue
        rows = labels[finder.find(file.stem, str(file), near=file)] = []
        for number, item in enumerate(annotation.findall("object"), 1):
            try:
                box = [float(item.findtext(f"bndbox/{side}", "")) for side in BOX_COLUMNS]
            except ValueError as error:
                raise LabelError(f"{file}, object {number}: its bndbox is not four numbers.") from error
            rows.append((item.findtext("name", "").strip(), box))
    finder.report_unused(labels)
    return _of_wanted_classes(labels, path, source, finder.folder)


def read_qnrf(path: Path, source: DataSource) -> list[LabelledImage]:
    finder, images = ImageFinder(path, source), []
    for file in files_under(root_of(path), [".mat"]):
        try:
            points = np.asarray(loadmat(file)["annPoints"], float)
        except (MatReadError, KeyError, ValueError, OSError, NotImplementedError, IndexError) as error:
            raise LabelError(
                f"{file} has no annPoints array that can be read. Save it from MATLAB with -v7."
            ) from error
        if points.size and points.shape[1:] != (2,):
            raise LabelError(f"{file}: annPoints has the shape {points.shape}. Give a row of x and y per plant.")
        image = finder.find(file.stem.removesuffix("_ann"), str(file), near=file)
        # MATLAB puts the first pixel's centre at 1.
        images.append(LabelledImage(image, as_boxes(points.reshape(-1, 2) - 0.5), split_of(image, finder.folder)))
    finder.report_unused(image.path for image in images)
    return images
