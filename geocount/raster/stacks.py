"""Bands as they are stored, in files or in a DataArray, behind one interface. A stack pickles as a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocount.raster.grid import Grid, Slices


@dataclass(frozen=True)
class Band:
    description: str = ""
    colour: str = ""
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Stack:
    name: str
    grid: Grid
    bands: tuple[Band, ...]
    dtype: np.dtype
    nodata: float | None
    has_mask: bool
    in_strips: bool

    def read(self, bands: Sequence[int], windows: Sequence[Slices]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """For each window, the values (band, y, x) of bands numbered from 0, and the stored mask if there is one."""
        raise NotImplementedError

    @property
    def stamp(self) -> tuple[tuple[int, int], ...]:
        """The size and time of each of its files when it was opened."""
        return ()

    def is_unchanged(self) -> bool:
        """Whether this process finds the files that were opened, perhaps on another machine."""
        return True
