"""What an adapted model's cross-validation says about a job. It holds for the flight and scale that it came from."""

from collections.abc import Sequence

import numpy as np
import shapely

from geocount.engine.job import Job
from geocount.nets.adaptation import CheckedBlock
from geocount.plots.intervals import Evidence, from_blocks
from geocount.raster.grid import apply

FEWEST_CLICKS_ON_A_FLIGHT = 30
SCALE_TOLERANCE = 0.05


def evidence_of(blocks: Sequence[CheckedBlock]) -> Evidence:
    return from_blocks(*map(np.array, zip(*((b.clicked, b.counted, b.region) for b in blocks), strict=True)))


def carried_evidence(job: Job) -> tuple[Evidence | None, str | None]:
    """The evidence, or else why a user who expects some has none."""
    model, flight = job.spec.model, job.flight
    if flight is None:
        return None, None
    if (clicks := sum(block.clicked for block in flight.blocks)) < FEWEST_CLICKS_ON_A_FLIGHT:
        return None, (
            f"{model.name} has {clicks} clicks on this flight, and an interval needs {FEWEST_CLICKS_ON_A_FLIGHT}. "
            "Click more plants on it, or give --hand-counts."
        )
    if abs(job.plant_px * job.imagery.grid.pixel_side / flight.plant_size - 1) > SCALE_TOLERANCE:
        return None, (
            f"{model.name} was checked on this flight at another scale than the one from {job.scale.origin}, so there "
            "is no interval. Leave out --exemplars and --resolution."
        )
    return evidence_of(flight.blocks), None


def labelled_ground(job: Job) -> shapely.Geometry | None:
    """The regions of this flight that the model was adapted on, in raster pixels."""
    if job.flight is None:
        return None
    return shapely.transform(
        shapely.from_wkt(job.flight.regions_wkt), lambda xy: apply(~job.imagery.grid.transform, xy)
    )
