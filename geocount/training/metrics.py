"""Errors of counts per image."""

import numpy as np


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
