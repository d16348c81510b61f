"""Recognising the flight that a model was adapted on, by what it shows at a few known places."""

from itertools import product

import numpy as np
import pyproj

from geocount.nets.adaptation import Flight
from geocount.nets.base import NODATA_COLOUR
from geocount.raster.grid import apply
from geocount.raster.imagery import Imagery
from geocount.raster.resample import read_picture

LANDMARK_PX = 32
LANDMARK_PLANTS = 4
LANDMARKS_ON_CLICKS = 8
# Re-encoding keeps a picture above this. Another day's light, wind and growth do not.
LEAST_CORRELATION = 0.97
LEAST_CONTRAST = 2


def take_landmarks(imagery: Imagery, clicks_xy: np.ndarray, plant_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Boxes in map coordinates, and their pictures. Some lie far from the clicks, so that a clip is recognised too."""
    spread = np.array(list(product((0.2, 0.5, 0.8), repeat=2))) * imagery.grid.size_xy
    half = LANDMARK_PLANTS * plant_px / 2
    centres = np.vstack([clicks_xy[:: max(1, -(-len(clicks_xy) // LANDMARKS_ON_CLICKS))], spread])
    corners = np.stack([centres - half, centres + half], axis=1)
    pictures = {index: _picture(imagery, box) for index, box in enumerate(corners)}
    usable = {
        i: picture for i, picture in pictures.items() if picture is not None and _detail(picture).std() > LEAST_CONTRAST
    }
    return (
        apply(imagery.grid.transform, corners[list(usable)]).reshape(-1, 4),
        np.array(list(usable.values()), np.uint8).reshape(-1, LANDMARK_PX, LANDMARK_PX, 3),
    )


def recognise(imagery: Imagery, flights: tuple[Flight, ...]) -> Flight | None:
    return next((flight for flight in flights if _shows(imagery, flight)), None)


def _shows(imagery: Imagery, flight: Flight) -> bool:
    """Every landmark that the imagery covers must match, and it must cover one."""
    if imagery.grid.crs != (flight.crs and pyproj.CRS(flight.crs)):
        return False
    matched = False
    for box, known in zip(flight.landmarks_xyxy.array, flight.landmark_pictures.array, strict=True):
        seen = _picture(imagery, apply(~imagery.grid.transform, box.reshape(2, 2)))
        if seen is not None:
            first, second = _detail(seen), _detail(known)
            if first @ second <= LEAST_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
                return False
            matched = True
    return matched


def _picture(imagery: Imagery, corners_xy: np.ndarray) -> np.ndarray | None:
    if (corners_xy < 0).any() or (corners_xy > imagery.grid.size_xy).any() or (corners_xy[1] <= corners_xy[0]).any():
        return None
    pixels, valid = read_picture(imagery, corners_xy.ravel(), (LANDMARK_PX,) * 2, NODATA_COLOUR)
    return pixels if valid.all() else None


def _detail(picture: np.ndarray) -> np.ndarray:
    return (picture - picture.mean(axis=(0, 1))).ravel()
