"""Moving a rough grid until the borders between its plots run over bare ground."""

import logging

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates
from scipy.optimize import differential_evolution
from scipy.signal import argrelmin

from geocount.plots.layout import UNIT_QUAD, points_in, sizes
from geocount.raster.imagery import Imagery
from geocount.raster.resample import read_picture

log = logging.getLogger(__name__)

SAMPLES_PER_PLOT = 48
BANDS, SAMPLES_PER_BAND = 24, 24
LARGEST_PICTURE_PX = 6000
MOST_BORDERS = 40
# The rest are in plots. Past half of one, a plot would take its neighbour's plants and keep its own number.
FARTHEST = 0.45
# The narrow blur finds a gap between rows, and the wide one the middle of an alley.
BLURS = (0.04, 0.15)
COST_OF_MOVING = 0.3
# Borders count as gaps when they are this much less green than the field.
LEAST_DEPTH = 0.2
# Of the greenest plots' green.
LEAST_GREEN_SHARE = 0.2


def nudged(quad: np.ndarray, quad_px: np.ndarray, imagery: Imagery, ranges: int, rows: int) -> np.ndarray:
    """`quad` is the field in any coordinates, and `quad_px` the same in the raster's pixels."""
    counts = np.array([rows, ranges])
    around = points_in(quad_px, *(UNIT_QUAD + (2 * UNIT_QUAD - 1) / counts).T)
    box = np.hstack([around.min(axis=0), around.max(axis=0)])
    step = max(1, (sizes(quad_px).min(axis=1) / (ranges, rows)).min() / SAMPLES_PER_PLOT)
    step = max(step, (box[2:] - box[:2]).max() / LARGEST_PICTURE_PX)
    width, height = np.ceil((box[2:] - box[:2]) / step).astype(int).tolist()
    box[2:] = box[:2] + step * np.array([width, height])
    greenness = _greenness(*read_picture(imagery, box, (width, height), (0, 0, 0)))

    on_picture, moves = (quad_px - box[:2]) / step, np.zeros((2, 4))
    if not _most_plots_are_green(greenness, on_picture, counts):
        log.warning("Most plots show too little green to go by, so the grid was not nudged.")
        return quad
    for axis, order, what in ((0, [0, 1, 2, 3], "rows"), (1, [0, 3, 2, 1], "ranges")):
        moves[axis, order] = _corner_moves(_profiles(greenness, on_picture[order], counts[axis]), counts[axis], what)
    return points_in(quad, *(UNIT_QUAD.T + moves / counts[:, None]))


def _greenness(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """0 on soil and 1 on leaves, whatever the light. Without imagery, the mean, which attracts no border."""
    share = pixels[..., 1] / (pixels.sum(axis=-1, dtype=np.float32) + 30)
    if not valid.any():
        return np.zeros_like(share)
    soil, leaf = np.quantile(share[valid], [0.15, 0.99])
    # Bare soil's own slight variation must not be stretched into rows.
    greenness = ((share - soil - 0.02) / max(leaf - soil, 0.05)).clip(0, 1)
    return np.where(valid, greenness, greenness[valid].mean())


def _most_plots_are_green(greenness: np.ndarray, quad: np.ndarray, counts: np.ndarray) -> bool:
    """In a ripening crop, the few late plots would steer the whole grid."""
    rng = np.random.default_rng(0)
    places = (rng.integers(counts, size=(400, 1, 2)) + rng.random((400, 1000, 2))) / counts
    means = map_coordinates(greenness, points_in(quad, *places.T).T[::-1] - 0.5, order=0).mean(axis=1)
    return bool(np.quantile(means, 0.4) > LEAST_GREEN_SHARE * np.quantile(means, 0.95))


def _profiles(greenness: np.ndarray, quad: np.ndarray, plots: int) -> np.ndarray:
    """Greenness along the quad's first side and a plot beyond each end, in bands from that side to the opposite one."""
    across = ((np.arange((plots + 2) * SAMPLES_PER_PLOT) + 0.5) / SAMPLES_PER_PLOT - 1) / plots
    along = (np.arange(BANDS * SAMPLES_PER_BAND) + 0.5) / (BANDS * SAMPLES_PER_BAND)
    bands = (points_in(quad, across[:, None], band) for band in along.reshape(BANDS, -1))
    return np.stack([map_coordinates(greenness, xy.T[::-1] - 0.5, order=1).mean(axis=0) for xy in bands])


def _corner_moves(profiles: np.ndarray, plots: int, what: str) -> np.ndarray:
    """How far each corner moves along the profiles, in plots. Only inner borders count: outer ones would flee."""
    if plots == 1:
        return np.zeros(4)
    usual = profiles[:, SAMPLES_PER_PLOT:-SAMPLES_PER_PLOT].mean() + 0.005
    blurred = np.mean([gaussian_filter1d(profiles, blur * SAMPLES_PER_PLOT) for blur in BLURS], axis=0) / usual
    borders = np.linspace(1, plots - 1, min(plots - 1, MOST_BORDERS)).round()
    band, border = (axis.ravel() for axis in np.meshgrid(np.arange(BANDS), borders))
    corner_weights = points_in(np.eye(4), border / plots, (band + 0.5) / BANDS)

    def on_borders(moves: np.ndarray) -> np.ndarray:
        """The mean greenness for each column of corner moves."""
        places = (1 + border[:, None] + corner_weights @ moves) * SAMPLES_PER_PLOT - 0.5
        return map_coordinates(blurred, np.broadcast_arrays(band[:, None], places), order=1).mean(axis=0)

    def cost(moves: np.ndarray) -> np.ndarray:
        # Corners that move apart change the plots' size, which a rough grid seldom gets far wrong.
        return on_borders(moves) + COST_OF_MOVING * (np.mean(moves**2, axis=0) + moves.var(axis=0))

    search = {"popsize": 60, "tol": 1e-4, "vectorized": True, "updating": "deferred", "polish": False, "seed": 0}
    best = differential_evolution(cost, [(-FARTHEST, FARTHEST)] * 4, strategy="rand1bin", **search).x
    shifts = np.linspace(-0.75, 0.75, 73)
    depths = on_borders(best[:, None] + shifts)
    depth = depths[len(shifts) // 2]
    if depth > np.quantile(depths, 0.9) - LEAST_DEPTH:
        log.warning("The imagery shows no clear gaps between the %s, so their borders were not nudged.", what)
        return np.zeros(4)

    # Between evenly spaced crop rows, every gap is as good. Only bare ground beside the trial tells them apart.
    rivals = [shifts[at] for at in argrelmin(depths)[0] if abs(shifts[at]) > 0.08 and depths[at] < depth + LEAST_DEPTH]
    candidates = best + np.array([0, *rivals])[:, None]
    candidates = candidates[np.abs(candidates.mean(axis=1)) <= FARTHEST]
    if len(candidates) == 1:
        return best
    held = np.array([_green_within(profiles, moves, plots) for moves in candidates]) / usual
    second, first = np.argsort(held)[-2:]
    if held[first] - held[second] > np.abs(candidates[first] - candidates[second]).mean() / 2:
        return candidates[first]
    log.warning(
        "The crop is as widely spaced within plots as between %s, so the borders moved to the nearest gap. "
        "Check in the preview that each plot holds its own plants.",
        what,
    )
    return best


def _green_within(profiles: np.ndarray, moves: np.ndarray, plots: int) -> float:
    """Between the outer borders, in plots' worth."""
    along = (np.arange(BANDS)[:, None] + 0.5) / BANDS
    places = (np.arange(profiles.shape[1]) + 0.5) / SAMPLES_PER_PLOT - 1
    start, stop = ((1 - along) * moves[near] + along * moves[far] for near, far in ((0, 3), (1, 2)))
    return float(profiles[(places > start) & (places < plots + stop)].sum()) / BANDS / SAMPLES_PER_PLOT
