"""The geometry and numbering of a grid of plots.

A quad is four corners (..., 4, 2) in order around it. Its first side runs along a range, across the crop rows.
"""

import numpy as np

from geocount.errors import OptionError

COMPASS = {"nw": (-1, 1), "ne": (1, 1), "sw": (-1, -1), "se": (1, -1)}
# Where each corner lies along the ranges and along the rows.
UNIT_QUAD = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def points_in(quad: np.ndarray, across: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Points at shares of the way across the crop rows and along them."""
    across, along = across[..., None], along[..., None]
    return (1 - along) * (quad[0] + across * (quad[1] - quad[0])) + along * (quad[3] + across * (quad[2] - quad[3]))


def _sides(quads: np.ndarray) -> np.ndarray:
    """From each corner to its neighbour along the crop rows, and to that across them: (2, ..., 4, 2)."""
    return np.stack([quads[..., [3, 2, 1, 0], :] - quads, quads[..., [1, 0, 3, 2], :] - quads])


def sizes(quads: np.ndarray) -> np.ndarray:
    """The length and width at each corner: (2, corners)."""
    return np.linalg.norm(_sides(quads), axis=-1).reshape(2, -1)


def inset(quads: np.ndarray, ends_and_sides: np.ndarray, option: str) -> np.ndarray:
    length, width = smallest = sizes(quads).min(axis=1)
    if (2 * ends_and_sides >= smallest).any():
        raise OptionError(f"{option} leaves nothing of plots {length:.2f} m long and {width:.2f} m wide. Give less.")
    sides = _sides(quads)
    return quads + np.tensordot(ends_and_sides, sides / np.linalg.norm(sides, axis=-1, keepdims=True), 1)


def rectangle(corner: np.ndarray, bearing: float, length: float, width: float) -> np.ndarray:
    """Seen from the corner along the bearing, it lies ahead and to the right."""
    sine, cosine = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
    return corner + UNIT_QUAD * (width, length) @ np.array([[cosine, -sine], [sine, cosine]])


def starting_at(quad: np.ndarray, start: str, is_y_down: bool) -> np.ndarray:
    """The same quad with the same ranges, from the corner that a compass point names."""
    if start == "first":
        return quad
    if start not in COMPASS:
        raise OptionError(f"There is no start '{start}'. Give first, {', '.join(COMPASS)}.")
    sides = np.stack([quad[1] + quad[2] - quad[0] - quad[3], quad[2] + quad[3] - quad[0] - quad[1]])
    leaning = sides * (1, -1 if is_y_down else 1) @ COMPASS[start] / np.linalg.norm(sides, axis=1) / np.sqrt(2)
    if np.abs(leaning).min() < np.sin(np.radians(10)):
        raise OptionError(
            f"The trial lies diagonally, so two corners could be {start}. Draw plot 1's corner first, and leave out "
            "--start."
        )
    return points_in(quad, *np.abs((leaning > 0) - UNIT_QUAD).T)


def numbering(ranges: int, rows: int, direction: str, serpentine: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each plot's range and row from 0, in the order of its number, and which pass over the field reaches it."""
    if direction not in ("range", "row"):
        raise OptionError(f"There is no direction '{direction}'. Give range or row.")
    per_pass = rows if direction == "range" else ranges
    passes, steps = np.divmod(np.arange(ranges * rows), per_pass)
    steps = np.where(serpentine & (passes % 2 == 1), per_pass - 1 - steps, steps)
    return (passes, steps, passes) if direction == "range" else (steps, passes, passes)


def cells(quad: np.ndarray, range_of: np.ndarray, row_of: np.ndarray) -> np.ndarray:
    """Quads that partition the field."""
    across, along = (
        (place[:, None] + corner) / (place.max() + 1)
        for place, corner in zip((row_of, range_of), UNIT_QUAD.T, strict=True)
    )
    return points_in(quad, across, along)
