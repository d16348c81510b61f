"""Signs that the clicks are not all the plants in their regions."""

import numpy as np
import shapely

from geocount.engine.whole_plants import towards_whole_plants
from geocount.errors import LabelError
from geocount.raster.peaks import find_peaks
from geocount.training.adapt.fitting import Fitter
from geocount.training.adapt.regions import ClickedFlight, Region
from geocount.training.adapt.scoring import Score

FEWEST_CLICKS = 30
FEWEST_OBVIOUS_PLANTS = 3
# Of the clicked regions' density. Below it, what the unadapted model sees is taken for weeds and straw.
OBVIOUS_DENSITY_SHARE = 0.2


def require_enough_clicks(flights: list[ClickedFlight]) -> None:
    if (clicks := sum(len(flight.clicks_xy) for flight in flights)) < FEWEST_CLICKS:
        raise LabelError(
            f"There are too few clicks: {clicks} inside the regions, and adapt needs at least {FEWEST_CLICKS}. "
            "Click every plant in a few regions, about 300 in all."
        )


def require_clicks_on_imagery(fitter: Fitter, regions: list[Region]) -> None:
    for ground, region in zip(fitter.grounds, regions, strict=True):
        alpha = np.asarray(ground.picture.getchannel("A"))
        x, y = ground.clicks_xy[: ground.clicked].astype(int).T
        blind = np.count_nonzero(alpha[y.clip(max=len(alpha) - 1), x.clip(max=alpha.shape[1] - 1)] == 0)
        if blind > max(2, 0.1 * ground.clicked):
            raise LabelError(
                f"{region.name} has {blind} clicks where there is no imagery. Check that they are for this flight."
            )


def refuse_forgotten_regions(fitter: Fitter, regions: list[Region]) -> None:
    """A region without clicks teaches that nothing in it is a plant."""
    areas = np.array([shapely.area(ground.outlines).sum() for ground in fitter.grounds])
    clicked = np.array([ground.clicked for ground in fitter.grounds])
    for index in np.flatnonzero(clicked == 0):
        ground, counts = fitter.grounds[index], fitter.density(fitter.start, int(index))
        found_xy = find_peaks(towards_whole_plants(counts), counts).plants_xy * ground.config.cell_px
        found = np.count_nonzero(shapely.contains_xy(ground.taught, found_xy))
        if found >= max(
            FEWEST_OBVIOUS_PLANTS, OBVIOUS_DENSITY_SHARE * areas[index] * clicked.sum() / areas[clicked > 0].sum()
        ):
            raise LabelError(
                f"{regions[index].name} has no clicks, but about {found} plants show in it. Click them, or remove the "
                "region. If they are weeds, stretch the region over at least one clicked crop plant."
            )


def unfinished_regions(score: Score, regions: list[Region]) -> list[str]:
    """Warnings for regions with a block where a fit to the other clicks sees far more plants than were clicked."""
    excess: dict[int, float] = {}
    for block, counted in score.counted.items():
        if counted > 1.5 * block.clicked + 5:
            excess[block.region] = excess.get(block.region, 0) + counted - block.clicked
    return [
        f"{regions[number].name} seems to hold about {plants:.0f} unclicked plants. Check it, and adapt again."
        for number, plants in excess.items()
    ]
