"""Cutting regions into spatial blocks, and dealing the blocks into folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from geocount.training.adapt.regions import ClickedFlight

FOLDS = 3
BLOCKS = 18
FEWEST_CLICKS_TO_SPLIT = 8


@dataclass(frozen=True)
class Block:
    flight: int
    region: int
    """Numbered through all flights."""
    outline: shapely.Geometry
    clicked: int
    fold: int


def spatial_blocks(flights: list[ClickedFlight], folds_per_flight: bool) -> list[Block]:
    """A fold is a run of neighbouring blocks, so held-out ground is about as new as the rest of the field will be.

    Flights of different dates each give a third to every fold, since the final model will have seen them all.
    Where they share regions, their thirds are much the same ground.
    """
    regions = [(index, region) for index, flight in enumerate(flights) for region in flight.regions]
    most = max(FEWEST_CLICKS_TO_SPLIT, 1.5 * sum(len(flight.clicks_xy) for flight in flights) / BLOCKS)
    pieces = [
        (index, number, outline, clicked)
        for number, (index, region) in enumerate(regions)
        for outline, clicked in _split(region.outline, flights[index].clicks_in(region.outline), most)
    ]
    clicks = np.array([piece[3] for piece in pieces])
    groups = np.array([piece[0] * folds_per_flight for piece in pieces])
    folds = np.zeros(len(pieces), int)
    for group in np.unique(groups):
        own = clicks[groups == group]
        thirds = ((own.cumsum() - own / 2) * FOLDS // max(1, own.sum())).clip(max=FOLDS - 1)
        folds[groups == group] = thirds if len(own) >= FOLDS else (thirds + group) % FOLDS
    return [Block(*piece, int(fold)) for piece, fold in zip(pieces, folds, strict=True)]


def _split(outline: shapely.Geometry, xy: np.ndarray, most: float) -> Iterator[tuple[shapely.Geometry, int]]:
    """Halve across the longer side, in the widest space near the middle click, so that few plants are cut."""
    if len(xy) <= most:
        yield outline, len(xy)
        return
    axis = int(np.ptp(xy, axis=0).argmax())
    along = np.sort(xy[:, axis])[round(0.4 * len(xy)) - 1 : round(0.6 * len(xy)) + 1]
    along = along if np.ptp(along) > 1 else np.sort(xy[:, axis])
    widest = np.diff(along).argmax()
    cut = along[widest : widest + 2].mean()
    for side, before in ((2 + axis, True), (axis, False)):
        half = np.array(outline.bounds)
        half[side] = cut
        part = outline.intersection(shapely.box(*half)).buffer(0)
        yield from _split(part, xy[(xy[:, axis] < cut) == before], most)
