"""A region in memory at a network's scale, and the crops and tiles cut from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image

from geocount.engine.tiling import Tiling
from geocount.errors import LabelError
from geocount.nets.base import NODATA_COLOUR, NetworkConfig
from geocount.raster.resample import read_picture
from geocount.training.adapt.blocks import Block
from geocount.training.adapt.regions import ClickedFlight
from geocount.training.samples import Look, render_density
from geocount.training.scene import Plants

CROP_PX = 224
CONTEXT_PX = CROP_PX // 2
MOST_WORKING_PIXELS = 100_000_000
NEAR_A_PLANT_SHARE = 0.7
COLOUR_JITTER = 0.6
SCALE_JITTER = 0.15
ANY_ANGLE_SHARE = 0.3
UNLABELLED = -1


class Crop(NamedTuple):
    pixels: np.ndarray
    density: np.ndarray
    folds: np.ndarray
    """Per cell; `UNLABELLED` where it is not known what stands there."""


class Tile(NamedTuple):
    pixels: np.ndarray
    cells: tuple[slice, slice]
    """Its place on the ground's map."""
    weights: np.ndarray
    inner: tuple[slice, slice]
    """The part of it that is on the map."""


@dataclass(frozen=True)
class Ground:
    """Coordinates are the picture's pixels. It shows some imagery around the region too, as counting will."""

    config: NetworkConfig
    picture: Image.Image
    clicks_xy: np.ndarray
    """Those of its own region first."""
    blocks: list[Block]
    outlines: np.ndarray
    """The blocks'."""
    taught: shapely.Geometry

    @classmethod
    def read(cls, flight: ClickedFlight, blocks: list[Block], config: NetworkConfig) -> "Ground":
        grid, outline = flight.imagery.grid, shapely.union_all([block.outline for block in blocks])
        zoom_xy = grid.squaring_xy * config.plant_px / flight.plant_px
        near = np.maximum(outline.bounds[:2] - CONTEXT_PX / zoom_xy, 0)
        far = np.minimum(outline.bounds[2:] + CONTEXT_PX / zoom_xy, grid.size_xy)
        size_xy = np.maximum(1, np.rint((far - near) * zoom_xy / config.cell_px)).astype(int) * config.cell_px
        pixels, valid = read_picture(flight.imagery, np.hstack([near, far]), tuple(size_xy.tolist()), NODATA_COLOUR)

        def place(xy: np.ndarray) -> np.ndarray:
            return (xy - near) * size_xy / (far - near)

        # A plant just outside a region was not clicked, but part of its count falls inside.
        unclicked = shapely.box(0, 0, *grid.size_xy).difference(flight.outline.buffer(1)).buffer(flight.plant_px / 4)
        taught = shapely.transform(outline.difference(unclicked), place)
        outlines = shapely.transform([block.outline for block in blocks], place)
        shapely.prepare([taught, *outlines])
        own = shapely.contains_xy(outline, flight.clicks_xy)
        clicks_xy = place(np.vstack([flight.clicks_xy[own], flight.clicks_xy[~own]]))
        picture = Image.fromarray(np.dstack([pixels, valid * np.uint8(255)]))
        return cls(config, picture, clicks_xy, blocks, outlines, taught)

    @property
    def clicked(self) -> int:
        return sum(block.clicked for block in self.blocks)

    @property
    def shape_cells(self) -> tuple[int, int]:
        return self.picture.height // self.config.cell_px, self.picture.width // self.config.cell_px

    def block_at(self, xy: np.ndarray) -> np.ndarray:
        """Positions in `blocks`, or -1."""
        inside = shapely.intersects_xy(self.outlines, xy[..., :1], xy[..., 1:])
        return np.where(inside.any(axis=-1), inside.argmax(axis=-1), -1)

    def folds_of(self, block_at: np.ndarray) -> np.ndarray:
        return np.array([*(block.fold for block in self.blocks), UNLABELLED])[block_at]

    def block_map(self) -> np.ndarray:
        """Each cell's block, or -1 outside the region and the imagery."""
        cell_px = self.config.cell_px
        imaged = np.asarray(self.picture.getchannel("A").reduce(cell_px)) > 0
        return np.where(imaged, self.block_at(_cell_centres(self.shape_cells, cell_px)), -1)

    def tiles(self) -> Iterator[Tile]:
        config, pixels = self.config, self.picture
        tiling = Tiling.over(self.shape_cells, config.tile_px // config.cell_px, config.overlap_px // config.cell_px, 1)
        around = shapely.union_all(self.outlines).buffer(config.plant_px)
        for row, column in product(range(tiling.y.count), range(tiling.x.count)):
            top, left = tiling.y.start(row), tiling.x.start(column)
            box = np.array([left, top, left + tiling.x.tile, top + tiling.y.tile]) * config.cell_px
            if around.intersects(shapely.box(*box)):
                rows, columns = (
                    slice(max(0, start), min(axis.cells, start + axis.tile))
                    for start, axis in ((top, tiling.y), (left, tiling.x))
                )
                inner = slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)
                rgba = np.asarray(pixels.crop(tuple(box.tolist())))
                weights = np.outer(tiling.y.weights(row), tiling.x.weights(column))
                yield Tile(
                    np.where(rgba[..., 3:] > 0, rgba[..., :3], np.array(NODATA_COLOUR, np.uint8)),
                    (rows, columns),
                    weights,
                    inner,
                )

    def crop(self, centre_xy: np.ndarray, axes: np.ndarray, look: Look) -> Crop:
        """`axes` holds, as columns, the steps on the picture of one pixel across and one down the crop."""
        cell_px, size_xy = self.config.cell_px, np.array(self.picture.size)
        reach_px = 3 * cell_px
        side = CROP_PX + 2 * reach_px
        centre_xy = centre_xy.clip(
            np.minimum(0.35 * CROP_PX, size_xy / 2), np.maximum(size_xy - 0.35 * CROP_PX, size_xy / 2)
        )
        corner = centre_xy - axes @ (side / 2, side / 2)
        # Cut first: Pillow would premultiply the whole picture for every crop.
        radius = np.abs(axes).sum(axis=1) * side / 2 + 3
        near, far = np.floor(centre_xy - radius), np.ceil(centre_xy + radius)
        piece = self.picture.crop(tuple(np.hstack([near, far]).astype(int).tolist()))
        mapping = np.column_stack([axes, corner - near]).ravel().tolist()
        rgba = np.asarray(piece.transform((side, side), Image.Transform.AFFINE, mapping, Image.Resampling.BICUBIC))

        xy = (self.clicks_xy - corner) @ np.linalg.inv(axes).T - reach_px
        density = render_density(
            Plants(xy, np.full_like(xy, self.config.plant_px)), rgba[..., 3] >= 128, cell_px, reach_px
        )
        cells_xy = (_cell_centres(density.shape, cell_px) + reach_px) @ axes.T + corner
        is_taught = shapely.contains_xy(self.taught, cells_xy[..., 0], cells_xy[..., 1])
        folds = np.where(is_taught, self.folds_of(self.block_at(cells_xy)), UNLABELLED)
        return Crop(look.recolour(rgba[reach_px:-reach_px, reach_px:-reach_px]), density, folds)


def _cell_centres(shape_yx: tuple[int, ...], cell_px: int) -> np.ndarray:
    return (np.moveaxis(np.indices(shape_yx)[::-1], 0, -1) + 0.5) * cell_px


def read_grounds(flights: list[ClickedFlight], blocks: list[Block], config: NetworkConfig) -> list[Ground]:
    """One per region."""
    areas = {
        region.name: region.outline.envelope.area * (config.plant_px / flight.plant_px) ** 2
        for flight in flights
        for region in flight.regions
    }
    if (excess := sum(areas.values()) / MOST_WORKING_PIXELS) > 1:
        raise LabelError(
            f"The regions span {excess:.1f} times the area that adapt can hold. {max(areas, key=areas.__getitem__)} "
            "is the largest. Draw them only around the plants that you clicked, or use `geocount train`."
        )
    by_region: dict[int, list[Block]] = {}
    for block in blocks:
        by_region.setdefault(block.region, []).append(block)
    return [Ground.read(flights[own[0].flight], own, config) for own in by_region.values()]


def random_crops(grounds: list[Ground], count: int, rng: np.random.Generator) -> Iterator[Crop]:
    """Most are around a plant; the rest fall anywhere in the regions, bare ones too."""
    by_plants = np.array([ground.clicked for ground in grounds], float)
    by_area = np.sqrt([shapely.area(ground.outlines).sum() for ground in grounds])
    for _ in range(count):
        near_a_plant = rng.random() < NEAR_A_PLANT_SHARE
        weights = by_plants if near_a_plant else by_area
        ground = grounds[rng.choice(len(grounds), p=weights / weights.sum())]
        if near_a_plant:
            centre_xy = ground.clicks_xy[rng.integers(ground.clicked)] + rng.uniform(-0.4, 0.4, 2) * CROP_PX
        else:
            bounds = shapely.total_bounds(ground.outlines)
            anywhere = rng.uniform(bounds[:2], bounds[2:], (32, 2))
            centre_xy = anywhere[ground.block_at(anywhere).clip(max=0).argmax()]
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < ANY_ANGLE_SHARE else rng.integers(4) * np.pi / 2
        stretch = np.exp(rng.normal(0, SCALE_JITTER) + rng.normal(0, 0.04, 2)) * (rng.choice([-1, 1]), 1)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        yield ground.crop(centre_xy, turn * stretch, Look(rng, COLOUR_JITTER))
