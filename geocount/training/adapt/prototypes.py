"""A summary of what the regions look like to a network, for flagging plots that look otherwise."""

import numpy as np
import torch
from scipy.cluster.vq import kmeans2

from geocount.nets.base import Network
from geocount.nets.familiarity import distance_to_nearest, neighbourhoods
from geocount.training.adapt.blocks import FOLDS
from geocount.training.adapt.fitting import Fitter
from geocount.training.adapt.ground import UNLABELLED

PROTOTYPES = 48
MOST_SAMPLES = 6000
USUAL_SHARE = 0.92


@torch.no_grad()
def summarise(fitter: Fitter, network: Network) -> tuple[np.ndarray, float]:
    """Prototypes, and the distance from them that ground which they have not seen seldom exceeds."""
    rng, features, folds = np.random.default_rng(0), [], []
    per_tile = max(8, MOST_SAMPLES // sum(map(len, fitter.tiles)))
    for index, (ground, tiles) in enumerate(zip(fitter.grounds, fitter.tiles, strict=True)):
        fold_map = ground.folds_of(fitter.block_maps[index])
        for number, tile in enumerate(tiles):
            cell_folds = np.full(tile.weights.shape, UNLABELLED)
            cell_folds[tile.inner] = fold_map[tile.cells]
            cells = np.argwhere((cell_folds != UNLABELLED) & (tile.weights > 0.5))
            rows, columns = rng.permutation(cells)[:per_tile].T
            grid = neighbourhoods(network.as_grid(fitter.encode(network, {(index, number): tile.pixels})[0]))[0]
            cells_per_feature = len(cell_folds) // len(grid)
            features.append(grid.cpu().numpy()[rows // cells_per_feature, columns // cells_per_feature])
            folds.append(cell_folds[rows, columns])
    samples, fold_of = np.vstack(features), np.hstack(folds)
    distances = [
        distance_to_nearest(*map(torch.from_numpy, (samples[fold_of == fold], _centres(samples[fold_of != fold]))))
        for fold in range(FOLDS)
    ]
    # The median ignores a fold that holds the only region of its kind.
    limit = np.median([np.quantile(held_out, USUAL_SHARE) for held_out in distances])
    return _centres(samples).astype(np.float16), float(limit)


def _centres(samples: np.ndarray) -> np.ndarray:
    distinct = np.unique(samples, axis=0)
    return kmeans2(samples, np.random.default_rng(0).permutation(distinct)[:PROTOTYPES], minit="matrix")[0]
