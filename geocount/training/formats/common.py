"""What the readers share: finding images, splits and classes."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from geocount.errors import LabelError
from geocount.training.labels import some
from geocount.training.recipe import DataSource

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes)


def root_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def split_of(path: Path, root: Path) -> str:
    """From a folder called train, val or test on the way from `root` to the file."""
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next((SPLITS[name.lower()] for name in folders if name.lower() in SPLITS), "")


class ImageFinder:
    """Label files name images by a bare name, a stem, or a path from the labeller's machine."""

    def __init__(self, path: Path, source: DataSource) -> None:
        self.folder = source.images or root_of(path)
        self.images = files_under(self.folder, IMAGE_SUFFIXES)
        if not self.images and source.images is None and self.folder.name.lower() in ("annotations", "labels"):
            self.folder = self.folder.parent
            self.images = files_under(self.folder, IMAGE_SUFFIXES)
        self._by_name = defaultdict(list)
        for image in self.images:
            self._by_name[image.name.lower()].append(image)
            self._by_name[image.stem.lower()].append(image)

    def find(self, name: str, place: str, near: Path | None = None) -> Path:
        parts = PureWindowsPath(name).parts or ("",)
        found = self._by_name.get(parts[-1].lower(), [])
        if len(found) > 1:
            # Prefer the one that shares the most folders with the name, and then with the label file.
            hints = (set(parts), set(near.parts if near else ()))
            scores = [tuple(len(hint & set(image.parts)) for hint in hints) for image in found]
            found = [image for image, score in zip(found, scores, strict=True) if score == max(scores)]
        if len(found) != 1:
            problem = f"{len(found)} images are called" if found else "no image is called"
            raise LabelError(f"{place}: {problem} '{name}' under {self.folder}. Give the images' folder as images.")
        return found[0]

    def report_unused(self, used: Iterable[Path]) -> None:
        """For formats that cannot tell an empty image from one that nobody labelled."""
        if unused := [image.name for image in sorted(set(self.images) - set(used))]:
            log.warning("%s: left out %d images that no label names: %s", self.folder, len(unused), some(unused))


def wanted_classes(present: Iterable[str], source: DataSource, path: Path) -> set[str]:
    """Counting crop and weed together would be a plausible wrong count, so several classes need a choice."""
    present = set(present)
    if unknown := set(source.labels) - present:
        raise LabelError(f"{path} has no class {sorted(unknown)}. Its classes are {sorted(present)}.")
    if not source.labels and len(present) > 1:
        raise LabelError(f"{path} has the classes {sorted(present)}. Give those to count as labels.")
    return set(source.labels) or present
