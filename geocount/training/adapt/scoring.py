"""Comparing a network's counts with the clicks."""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter

from geocount.engine.whole_plants import towards_whole_plants
from geocount.nets.base import Network
from geocount.training.adapt.blocks import Block
from geocount.training.adapt.fitting import Fitter
from geocount.training.adapt.ground import Ground

# Misses and false plants cancel only within about this many plant widths of each other.
LOCAL_PLANTS = 3


@dataclass
class Score:
    whole_plants: bool
    counted: dict[Block, float] = field(default_factory=dict)
    local_errors: dict[int, float] = field(default_factory=dict)
    """Per fold, in plants. It ranks networks more steadily than a few blocks do, in which errors cancel by luck."""

    @property
    def local_error(self) -> float:
        return sum(self.local_errors.values())

    @property
    def block_error(self) -> float:
        return sum(abs(counted - block.clicked) for block, counted in self.counted.items())


def score_fold(scores: list[Score], fitter: Fitter, network: Network, fold: int) -> None:
    for index, (ground, block_map) in enumerate(zip(fitter.grounds, fitter.block_maps, strict=True)):
        held_out = ground.folds_of(block_map) == fold
        density = fitter.density(network, index, binary_dilation(held_out, iterations=3))
        clicks_xy = ground.clicks_xy[ground.folds_of(ground.block_at(ground.clicks_xy)) == fold]
        for score in scores:
            counts = (towards_whole_plants(density) if score.whole_plants else density) * held_out
            sums = np.bincount(block_map[held_out], counts[held_out], len(ground.blocks)).tolist()
            score.counted |= {
                block: total for block, total in zip(ground.blocks, sums, strict=True) if block.fold == fold
            }
            score.local_errors[fold] = score.local_errors.get(fold, 0) + _local_error(ground, counts, clicks_xy)


def _local_error(ground: Ground, counts: np.ndarray, clicks_xy: np.ndarray) -> float:
    cell_px = ground.config.cell_px
    clicked, _ = np.histogramdd(clicks_xy[:, ::-1] / cell_px, counts.shape, [(0, side) for side in counts.shape])
    return float(np.abs(gaussian_filter(counts - clicked, LOCAL_PLANTS * ground.config.plant_px / cell_px)).sum())
