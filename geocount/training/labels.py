"""Labelled images, whichever format they were read from."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import geometry_mask

from geocount.errors import LabelError
from geocount.raster.files import is_turned, open_dataset
from geocount.raster.ortho import as_imagery

log = logging.getLogger(__name__)

# Tools round boxes that touch the border a little past it.
BORDER_TOLERANCE_PX = 1.0


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    boxes_xyxy: np.ndarray
    """One row per plant. A point is a box of no size."""
    split: str = ""
    group: str = ""
    exemplars_xyxy: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    window_xyxy: tuple[int, int, int, int] | None = None
    """The labelled part of an orthomosaic. Boxes are measured from its corner."""
    outline: shapely.Geometry | None = None
    """Where in the orthomosaic every plant is labelled."""

    @property
    def xy(self) -> np.ndarray:
        return (self.boxes_xyxy[:, :2] + self.boxes_xyxy[:, 2:]) / 2

    @property
    def sizes_wh(self) -> np.ndarray:
        return self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]

    @property
    def name(self) -> str:
        return self.path.name if self.window_xyxy is None else f"{self.path.name} at {self.window_xyxy[:2]}"

    def size_wh(self) -> tuple[int, int]:
        if self.window_xyxy:
            left, top, right, bottom = self.window_xyxy
            return right - left, bottom - top
        with open_dataset(str(self.path)) as dataset:
            if is_turned(dataset):
                log.warning("%s has an EXIF rotation. Its labels are taken to be drawn without it.", self.path)
            return dataset.width, dataset.height

    def read_pixels(self) -> Image.Image:
        """Exposed as `count` would, and transparent where there is no imagery or no labelling."""
        imagery = as_imagery(self.path)
        left, top, right, bottom = self.window_xyxy or (0, 0, *imagery.grid.size_xy.tolist())
        rgb, valid = imagery.read(slice(top, bottom), slice(left, right))
        if self.outline is not None:
            valid &= geometry_mask([self.outline], valid.shape, Affine.translation(left, top), invert=True)
        alpha = [] if valid.all() else [valid * np.uint8(255)]
        return Image.fromarray(np.dstack([*imagery.levels.to_bytes(rgb), *alpha]))


def as_boxes(rows: Iterable[Sequence[float] | np.ndarray]) -> np.ndarray:
    """Boxes from rows of x, y or of xmin, ymin, xmax, ymax."""
    return np.array([np.resize(row, 4) for row in rows], float).reshape(-1, 4)


def checked(images: list[LabelledImage], origin: Path) -> list[LabelledImage]:
    """Report empty images, and report and leave out labels that lie outside their image."""
    if not images:
        raise LabelError(f"{origin} lists no images. Check the path and the format.")
    kept, outside = [], {}
    for image in images:
        limit = np.array(image.size_wh()) + BORDER_TOLERANCE_PX
        inside = ((image.xy >= -BORDER_TOLERANCE_PX) & (image.xy <= limit)).all(axis=1)
        if not inside.all():
            outside[image.name] = int((~inside).sum())
        kept.append(replace(image, boxes_xyxy=image.boxes_xyxy[inside]))
    lost, total = sum(outside.values()), sum(len(image.boxes_xyxy) for image in images)
    if lost > max(3, 0.1 * total):
        raise LabelError(
            f"{origin}: {lost} of {total} labels lie outside their image ({some(list(outside))}). "
            "The labels were probably drawn on images of another size; use those images."
        )
    if outside:
        log.warning("%s: left out %d labels that lie outside their image: %s", origin, lost, some(list(outside)))
    if empty := [image.name for image in kept if not len(image.boxes_xyxy)]:
        log.warning("%s: %d images have no labels and count as empty: %s", origin, len(empty), some(empty))
    return kept


def some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (", …" if len(names) > 5 else "")
