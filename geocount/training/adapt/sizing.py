"""How large the plants are, and which to use as exemplars, when they were only clicked."""

from dataclasses import replace

import numpy as np
import shapely
from scipy.spatial import cKDTree

from geocount.engine.exemplars import cut_exemplars
from geocount.engine.runners import RunnerSpec
from geocount.engine.scale import SMALLEST_PLANT_PX, boxed_plant_px
from geocount.engine.whole_plants import towards_whole_plants
from geocount.errors import LabelError
from geocount.metrics import matched_points
from geocount.nets.base import NODATA_COLOUR
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.weights import find_model
from geocount.plots.boxes import Box
from geocount.raster.peaks import find_peaks
from geocount.raster.resample import read_picture
from geocount.training.adapt.regions import ClickedFlight

FEWEST_CLICKS_FOR_A_SIZE = 5
TRIAL_STEP = 1.3
# As shares of the usual distance between neighbouring clicks.
TRIAL_SIZES = 1.5 / TRIAL_STEP ** np.arange(9)
TRIAL_PICTURES = 12
TRIAL_PX = 224
# A picture of only the clicked plant would be found without fault at any size.
SPACINGS_IN_A_PICTURE = 3
LEVEL_F1 = 0.05


def with_sizes(flights: list[ClickedFlight], device: str, one_size: bool) -> list[ClickedFlight]:
    """Give each flight its plant size and exemplars. With `one_size`, they all take those of the most clicked."""
    sized: dict[int, ClickedFlight] = {}
    for index in np.argsort([-len(flight.clicks_xy) for flight in flights], kind="stable").tolist():
        flight = flights[index]
        exemplars = flight.exemplars
        if not exemplars:
            exemplars = next(iter(sized.values())).exemplars if one_size and sized else _best_boxes(flight, device)
        sized[index] = replace(flight, exemplars=exemplars, plant_px=boxed_plant_px(flight.imagery, exemplars))
    return [sized[index] for index in range(len(flights))]


def _best_boxes(flight: ClickedFlight, device: str) -> list[Box]:
    """Boxes around three clicks, of the size at which the bundled model finds the other clicks best."""
    clicks_xy = flight.clicks_xy
    if len(clicks_xy) < FEWEST_CLICKS_FOR_A_SIZE:
        raise LabelError(
            f"{flight.imagery.name} has {len(clicks_xy)} clicks, too few to tell how large its plants are. "
            "Click more, or box some as --exemplars."
        )
    distances = cKDTree(clicks_xy).query(clicks_xy, k=[2])[0][:, 0]
    spacing_px = float(np.median(distances))
    if TRIAL_SIZES[0] * spacing_px < SMALLEST_PLANT_PX:
        raise LabelError(
            f"The clicks on {flight.imagery.name} are about {spacing_px:.1f} pixels apart, and plants must be at least "
            f"{SMALLEST_PLANT_PX} across to be counted. Use finer imagery."
        )
    # Exemplars stand a little apart from their neighbours, and are not cut by the raster's edge.
    from_edge = np.minimum(clicks_xy, flight.imagery.grid.size_xy - clicks_xy).min(axis=1)
    ranked = np.lexsort([np.abs(distances - np.quantile(distances, 0.7)), from_edge < spacing_px])
    chosen_xy = clicks_xy[ranked[:3]]

    sizes = TRIAL_SIZES[TRIAL_SIZES * spacing_px >= SMALLEST_PLANT_PX] * spacing_px
    scores = np.array([_agreement(flight, _boxes(flight, chosen_xy, size), size, spacing_px, device) for size in sizes])
    # The model works over a range of sizes. Boxes on only a plant's heart work too, but cost far more tiles.
    working = sizes[scores >= scores.max() - LEVEL_F1]
    return _boxes(flight, chosen_xy, float(np.sqrt(working[0] * max(working[-1], working[0] / TRIAL_STEP**3))))


def _boxes(flight: ClickedFlight, centres_xy: np.ndarray, side_px: float) -> list[Box]:
    half = (side_px + 1e-6) / flight.imagery.grid.squaring_xy / 2
    return [Box(flight.imagery, np.hstack([xy - half, xy + half]), "A clicked plant") for xy in centres_xy]


def _agreement(flight: ClickedFlight, boxes: list[Box], side_px: float, spacing_px: float, device: str) -> float:
    """F1 of the plants found against the clicks, in pictures around some of the clicks."""
    spec = RunnerSpec(find_model("tasselnetv4"), device)
    config, runner = spec.model.info.config, spec.runner()
    assert isinstance(config, TasselNetConfig)
    zoom_xy = flight.imagery.grid.squaring_xy * config.plant_px / side_px
    picture_px = TRIAL_PX * int(np.clip(np.ceil(SPACINGS_IN_A_PICTURE * spacing_px * zoom_xy.mean() / TRIAL_PX), 1, 2))
    half = picture_px / zoom_xy / 2
    centres = np.random.default_rng(0).permutation(flight.clicks_xy)[: TRIAL_PICTURES * TRIAL_PX // picture_px]
    windows = np.hstack([centres - half, centres + half])
    pictures = [read_picture(flight.imagery, window, (picture_px,) * 2, NODATA_COLOUR)[0] for window in windows]
    maps = runner.run(pictures, cut_exemplars(boxes, flight.imagery, zoom_xy, config), runner.default_batch_size, False)

    matched = listed = 0
    for window, (counts, *_) in zip(windows, maps, strict=True):
        known = shapely.box(*window).intersection(flight.outline)
        found_xy = find_peaks(towards_whole_plants(counts), counts).plants_xy * config.cell_px / zoom_xy + window[:2]
        found_xy, clicks_xy = found_xy[shapely.contains_xy(known, found_xy)], flight.clicks_in(known)
        matched += matched_points(found_xy, clicks_xy, 0.4 * spacing_px)
        listed += len(found_xy) + len(clicks_xy)
    return 2 * matched / listed
