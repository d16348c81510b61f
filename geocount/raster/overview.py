"""A small picture of a whole raster, pieced together from the patches that counting reads anyway."""

import io

import numpy as np
from PIL import Image

from geocount.raster.resample import Patch, as_image

OVERVIEW_PX = 1600
WHITE = (255, 255, 255)


def fitted(size: np.ndarray | tuple[int, int], longest: int = OVERVIEW_PX) -> tuple[int, int]:
    """The size, shrunk until its longer side fits."""
    first, second = np.maximum(1, np.rint(np.divide(size, max(1, max(size) / longest)))).astype(int).tolist()
    return first, second


def _place(box_xyxy: np.ndarray, raster_size_xy: np.ndarray) -> np.ndarray:
    size_xy = fitted(raster_size_xy)
    return np.rint(box_xyxy.reshape(2, 2) / raster_size_xy * size_xy).clip(0, size_xy).astype(int)


def overview_piece(patch: Patch, box_xyxy: np.ndarray, raster_size_xy: np.ndarray) -> bytes:
    """The part of the overview inside a box of raster pixels, as a JPEG, which is small enough to send and to keep."""
    place = _place(box_xyxy, raster_size_xy)
    width, height = (place[1] - place[0]).tolist()
    if not width or not height:
        return b""
    on_patch = place / fitted(raster_size_xy) * raster_size_xy / patch.shrink_xy - patch.corner_xy
    source = tuple(on_patch.clip(0, patch.pixels.shape[1::-1]).ravel().tolist())
    # Four samples per pixel calm the moiré of crop rows, at a fraction of the cost of averaging all.
    small = as_image(patch.pixels).resize((2 * width, 2 * height), Image.Resampling.NEAREST, source).reduce(2)
    piece, encoded = Image.new("RGB", small.size, WHITE), io.BytesIO()
    piece.paste(small, mask=small.getchannel(3))
    piece.save(encoded, "JPEG", quality=92)
    return encoded.getvalue()


class Overview:
    def __init__(self, raster_size_xy: np.ndarray) -> None:
        self._raster_size_xy = raster_size_xy
        self.image = Image.new("RGB", fitted(raster_size_xy), WHITE)

    def add(self, piece: bytes, box_xyxy: np.ndarray) -> None:
        if piece:
            left, top = _place(box_xyxy, self._raster_size_xy)[0].tolist()
            self.image.paste(Image.open(io.BytesIO(piece)), (left, top))
