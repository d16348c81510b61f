"""Plants as a share of the seeds sown."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from geocount.tables import GROUPED_OR_DECIMAL, column_key, is_one_of

# Names such as seed_count are left out, because they also name what is harvested.
SEED_COLUMNS: tuple[str, ...] = (
    "seeds_sown",
    "sown_seeds",
    "seeds_planted",
    "planted_seeds",
    "seeds_per_plot",
    "seeds/plot",
)
SEED_COLUMNS += ("n_seeds", "no_of_seeds", "number_of_seeds", "seeds")
SOWN_AREA_COLUMNS = ("sown_m2", "sown_area_m2")


def _as_numbers(values: pd.Series) -> np.ndarray:
    """New fields in QGIS, and those joined from a CSV, are text. 1.200 could be two numbers, so it is none."""
    if not pd.api.types.is_any_real_numeric_dtype(values):
        texts = values.astype("string").str.strip()
        certain = ~texts.str.fullmatch(GROUPED_OR_DECIMAL.pattern, na=True)
        values = pd.to_numeric(texts.where(certain).str.replace(",", "."), errors="coerce")
    return values.to_numpy(float, na_value=np.nan)


def _numbers(plots: pd.DataFrame, names: Sequence[str]) -> np.ndarray | None:
    """The first such column with any positive numbers."""
    by_key = {column_key(str(name)): values for name, values in plots.items()}
    columns = (_as_numbers(by_key[key]) for key in map(column_key, names) if key in by_key)
    return next((np.where(values > 0, values, np.nan) for values in columns if (values > 0).any()), None)


def counted_share(plots: pd.DataFrame, area_m2: np.ndarray) -> np.ndarray:
    """How much of each sown plot its shape covers: less than all where it is buffered."""
    sown_m2 = _numbers(plots, SOWN_AREA_COLUMNS)
    if sown_m2 is None:
        # An area that is written like 7.500 must not pass for an unbuffered plot.
        given = plots.loc[:, [is_one_of(str(name), SOWN_AREA_COLUMNS) for name in plots]].to_numpy(object)
        doubtful = [any(GROUPED_OR_DECIMAL.fullmatch(str(cell).strip()) for cell in row) for row in given]
        return np.where(doubtful, np.nan, 1.0)
    # Coordinates are rounded in files, which must not move an unbuffered plot's emergence.
    return np.where(area_m2 > 0.999 * sown_m2, 1, area_m2 / sown_m2)


def emergence_pct(plots: pd.DataFrame, counts: np.ndarray, area_m2: np.ndarray) -> np.ndarray | None:
    seeds = _numbers(plots, SEED_COLUMNS)
    return None if seeds is None else 100 * counts / (seeds * counted_share(plots, area_m2))
