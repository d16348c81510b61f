"""The tile grid. It is anchored to the raster, so how tiles are grouped into blocks changes nothing.

Lengths are in cells, the unit in which a network counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TileAxis:
    cells: int
    tile: int
    overlap: int
    margin: int

    @property
    def step(self) -> int:
        return self.tile - self.overlap

    @property
    def count(self) -> int:
        return -(-self.cells // self.step)

    def start(self, index: int) -> int:
        """The first tile overhangs the raster, so the network sees that the imagery ends there."""
        return index * self.step - self.overlap // 2

    def weights(self, index: int) -> np.ndarray:
        """A cross-fade with each neighbour, which ignores the margin. The weights of a cell sum to 1."""
        rising = ((np.arange(self.overlap) + 0.5 - self.margin) / max(1, self.overlap - 2 * self.margin)).clip(0, 1)
        weights = np.ones(self.tile, np.float32)
        if index > 0:
            weights[: self.overlap] *= rising
        if index < self.count - 1:
            weights[self.step :] *= 1 - rising
        return weights


@dataclass(frozen=True)
class Block:
    """Tiles that are read together."""

    rows: range
    columns: range

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)


@dataclass(frozen=True)
class Tiling:
    y: TileAxis
    x: TileAxis

    @classmethod
    def over(cls, shape_yx: tuple[int, int], tile: int, overlap: int, margin: int) -> "Tiling":
        return cls(*(TileAxis(cells, tile, max(overlap, 2 * margin + 2), margin) for cells in shape_yx))

    @property
    def count(self) -> int:
        return self.y.count * self.x.count

    def box_xyxy(self, block: Block) -> np.ndarray:
        near = [self.x.start(block.columns[0]), self.y.start(block.rows[0])]
        return np.array(
            [*near, self.x.start(block.columns[-1]) + self.x.tile, self.y.start(block.rows[-1]) + self.y.tile]
        )

    def blocks(self, tiles_yx: tuple[int, int]) -> Iterator[Block]:
        """In reading order."""
        for row in range(0, self.y.count, tiles_yx[0]):
            for column in range(0, self.x.count, tiles_yx[1]):
                yield Block(
                    range(self.y.count)[row : row + tiles_yx[0]], range(self.x.count)[column : column + tiles_yx[1]]
                )


def tile_block(row: int, column: int) -> Block:
    return Block(range(row, row + 1), range(column, column + 1))
