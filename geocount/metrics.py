"""Errors of counts and of plant positions."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import cKDTree


def count_metrics(true: np.ndarray, counted: np.ndarray) -> dict[str, float]:
    """MAE, RMSE, WCA, R² and MPE. A metric that the true counts leave undefined is NaN."""
    errors, planted = counted - true, true > 0
    spread = np.sum((true - true.mean()) ** 2)
    return {
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "wca": float(1 - np.abs(errors).sum() / true.sum()) if planted.any() else np.nan,
        "r2": float(1 - np.sum(errors**2) / spread) if spread else np.nan,
        "mpe": float(np.mean(errors[planted] / true[planted])) if planted.any() else np.nan,
    }


def matched_points(found_xy: np.ndarray, true_xy: np.ndarray, radius: float) -> int:
    """The most pairs within the radius in which no point is used twice."""
    near = cKDTree(found_xy).sparse_distance_matrix(cKDTree(true_xy), radius, output_type="ndarray")
    graph = csr_array((np.ones(len(near)), (near["i"], near["j"])), (len(found_xy), len(true_xy)))
    return int(np.count_nonzero(maximum_bipartite_matching(graph) >= 0))
