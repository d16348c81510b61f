"""Cutting pictures of any scale out of imagery."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from geocount.raster.imagery import Imagery

STRIP_PIXELS = 2**23
# Bicubic reaches 2 output pixels; one more covers rounding.
KERNEL_REACH = 3


@dataclass(frozen=True)
class Patch:
    """Part of a raster in memory. A cut depends only on its own box, never on the patch that it was taken from."""

    pixels: np.ndarray
    """Bytes (y, x, 4): red, green, blue, and 255 where there is imagery."""
    corner_xy: np.ndarray
    shrink_xy: np.ndarray
    """Raster pixels averaged into each of these."""
    nodata_colour: tuple[int, int, int]

    def cut(self, box_xyxy: np.ndarray, size_xy: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """RGB bytes (y, x, 3) of a box given in raster pixels, and which of them are valid."""
        box = box_xyxy.reshape(2, 2) / self.shrink_xy
        start, stop = _with_kernel_reach(box, (box[1] - box[0]) / size_xy)
        (left, top), (right, bottom) = start - self.corner_xy, stop - self.corner_xy
        window = self.pixels[top:bottom, left:right]
        nodata = _as_word(self.nodata_colour)
        if (window.view(np.uint32) == nodata).all():
            return np.full((*size_xy[::-1], 1), nodata).view(np.uint8)[..., :3], np.zeros(size_xy[::-1], bool)
        local_box = tuple((box - start).round(4).ravel().tolist())
        resized = np.asarray(as_image(window).resize(size_xy, Image.Resampling.BICUBIC, local_box))
        valid = resized[..., 3] >= 128
        if not valid.all():
            resized = np.where(valid[..., None], resized.view(np.uint32), nodata).view(np.uint8)
        return resized[..., :3], valid


def _as_word(nodata_colour: tuple[int, int, int]) -> np.ndarray:
    """A pixel without imagery as one 32-bit number, which numpy fills and compares far faster than four bytes."""
    return np.array([*nodata_colour, 0], np.uint8).view(np.uint32)


def as_image(pixels: np.ndarray) -> Image.Image:
    # As RGBX, the fourth channel is resampled like the others and not multiplied into them.
    return Image.frombuffer("RGBX", pixels.shape[1::-1], np.ascontiguousarray(pixels), "raw", "RGBX", 0, 1)


def _with_kernel_reach(box: np.ndarray, step_xy: np.ndarray, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
    reach = KERNEL_REACH * np.maximum(step_xy, 1) + spare
    return np.floor(box[0] - reach).astype(int), np.ceil(box[1] + reach).astype(int)


def read_patch(
    imagery: Imagery, box_xyxy: np.ndarray, step_xy: np.ndarray, nodata_colour: tuple[int, int, int]
) -> Patch:
    """Read what is needed for cuts inside the box at `step_xy` raster pixels per output pixel.

    Large plants are averaged down strip by strip, so memory follows the output. A file's overviews are never used:
    how they were made would change the count.
    """
    shrink_xy = np.maximum(1, step_xy // 2).astype(int)
    start, stop = _with_kernel_reach(box_xyxy.reshape(2, 2) / shrink_xy, step_xy / shrink_xy, spare=1)
    pixels = np.empty((*(stop - start)[::-1], 4), np.uint8)
    nodata = _as_word(nodata_colour)
    pixels.view(np.uint32)[:] = nodata

    (left, top), (right, bottom) = np.maximum(start, 0), np.minimum(stop, -(-imagery.grid.size_xy // shrink_xy))
    (shrink_x, shrink_y), (height, width) = shrink_xy.tolist(), imagery.grid.shape_yx
    strip_rows = max(1, STRIP_PIXELS // max(1, (right - left) * shrink_x * shrink_y))
    for row in range(top, bottom if left < right else top, strip_rows):
        end = min(bottom, row + strip_rows)
        rgb, valid = imagery.read(
            slice(row * shrink_y, min(height, end * shrink_y)), slice(left * shrink_x, min(width, right * shrink_x))
        )
        if not valid.any():
            continue
        strip = np.stack([*imagery.levels.to_bytes(rgb), valid * np.uint8(255)], axis=-1)
        if not valid.all():
            np.copyto(strip.view(np.uint32)[..., 0], nodata, where=~valid)
        if shrink_x * shrink_y > 1:
            strip = np.asarray(as_image(strip).reduce((shrink_x, shrink_y)))
        pixels[row - start[1] : end - start[1], left - start[0] : right - start[0]] = strip
    return Patch(pixels, start, shrink_xy, nodata_colour)


def read_picture(
    imagery: Imagery, box_xyxy: np.ndarray, size_xy: tuple[int, int], nodata_colour: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """One box of the raster as RGB bytes of the given size, and which of them are valid."""
    step_xy = (box_xyxy[2:] - box_xyxy[:2]) / size_xy
    return read_patch(imagery, box_xyxy, step_xy, nodata_colour).cut(box_xyxy, size_xy)
