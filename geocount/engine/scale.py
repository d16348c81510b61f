"""The working scale: the one factor that brings a raster's plants to the size a network knows."""

import re
from dataclasses import dataclass

import numpy as np

from geocount.errors import OptionError, RasterError, VectorError
from geocount.nets.adaptation import Flight
from geocount.nets.weights import Model
from geocount.plots.boxes import Box
from geocount.raster.imagery import Imagery

SMALLEST_PLANT_PX = 6
METRES_PER_UNIT = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}


@dataclass(frozen=True)
class Scale:
    zoom_xy: np.ndarray
    """Working pixels per raster pixel."""
    origin: str
    warning: str | None = None


def parse_resolution(resolution: str | float) -> float:
    """Metres, from a number of metres or from text such as 2cm."""
    found = re.fullmatch(r"(\d*[.,]?\d+(?:e-?\d+)?)\s*([a-z]*)(?:/px)?", str(resolution).strip().lower())
    if not found or found[2] not in METRES_PER_UNIT or not (value := float(found[1].replace(",", "."))):
        raise OptionError(f"The resolution is '{resolution}'. Give a length above zero, such as 2cm, 5mm or 0.3m.")
    return value * METRES_PER_UNIT[found[2]]


def size_on(imagery: Imagery, box: Box) -> np.ndarray:
    """A box's size in this imagery's pixels. Without a ground scale for both, their pixels are taken to be alike."""
    own, other = box.imagery.grid.pixel_size_m, imagery.grid.pixel_size_m
    return box.size_wh if own is None or other is None else box.size_wh * own / other


def boxed_plant_px(imagery: Imagery, boxes: list[Box]) -> float:
    plant_px = float(np.mean([np.sqrt(size_on(imagery, box).prod()) for box in boxes]))
    smallest = min(boxes, key=lambda box: box.size_wh.prod())
    if plant_px < SMALLEST_PLANT_PX or smallest.size_wh.min() < 2:
        raise VectorError(
            f"{smallest.name} is {smallest.size_wh[0]:.1f} × {smallest.size_wh[1]:.1f} pixels, and plants must be "
            f"at least {SMALLEST_PLANT_PX} across to be counted. Box whole plants, or use finer imagery."
        )
    return plant_px


def working_scale(
    imagery: Imagery, model: Model, boxes: list[Box], resolution: str | float | None, flight: Flight | None
) -> Scale:
    config, pixel_m, squaring = model.info.config, imagery.grid.pixel_size_m, imagery.grid.squaring_xy
    plant_px, origin = None, ""
    if boxes:
        plant_px, origin = boxed_plant_px(imagery, boxes), "exemplars"
    elif flight is not None:
        plant_px, origin = flight.plant_size / imagery.grid.pixel_side, "the model's plant size on this flight"
    elif model.info.plant_size_m and pixel_m is not None:
        plant_px, origin = model.info.plant_size_m / imagery.grid.pixel_side, "the model's plant size"
        if plant_px < SMALLEST_PLANT_PX:
            raise RasterError(
                f"{imagery.name} has pixels of {100 * pixel_m.mean():.2g} cm, too coarse for {model.name}, which takes "
                f"a plant to be {100 * model.info.plant_size_m:g} cm across. Use pixels under "
                f"{100 * model.info.plant_size_m / SMALLEST_PLANT_PX:.2g} cm, "
                "or box larger plants as --exemplars."
            )

    if resolution is None and plant_px is not None:
        return Scale(squaring * config.plant_px / plant_px, origin)
    if resolution is None:
        assumed_px = model.info.photograph_plant_px or config.plant_px
        warning = (
            f"Nothing says how large the plants in {imagery.name} are, so {model.name} takes them to be about "
            f"{assumed_px:.0f} pixels across. If they are not, box one as --exemplars."
        )
        origin = "the training photographs" if model.info.photograph_plant_px else "native pixels"
        return Scale(
            squaring * config.plant_px / assumed_px, origin, None if imagery.grid.transform.is_identity else warning
        )
    metres = parse_resolution(resolution)
    if pixel_m is None:
        raise OptionError(
            f"{imagery.name} has no CRS, so a resolution of {resolution} means nothing in it. Leave it out."
        )
    zoom_xy, (low, high) = pixel_m / metres, config.plant_px_range
    working_px = None if plant_px is None else plant_px * np.sqrt(zoom_xy.prod())
    if working_px is None or low <= working_px <= high:
        return Scale(zoom_xy, "resolution")
    problem = (
        f"At a resolution of {100 * metres:g} cm plants are {working_px:.3g} pixels across, and {model.name} knows "
        f"{low:g} to {high:g}. Leave the resolution out, or give {100 * metres * working_px / config.plant_px:.2g}cm."
    )
    if not low / 3 <= working_px <= 3 * high:
        raise OptionError(problem)
    return Scale(zoom_xy, "resolution", warning=f"Counts are unreliable. {problem}")
