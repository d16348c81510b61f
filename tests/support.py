"""Helpers that the tests share, above all a stand-in counter whose right answer is known."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from torch.nn import functional as F

import geocount
from geocount.nets.base import IMAGENET_MEAN, IMAGENET_STD, NODATA_COLOUR, Network
from geocount.nets.lwdnet import LWDNetConfig
from geocount.nets.weights import Model, ModelInfo
from geocount.raster.grid import apply

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared"
UTM = "EPSG:32632"
CENTIMETRE = Affine(0.01, 0, 500_000, 0, -0.01, 5_400_000)
DOT_PX = 6
DOT_GREEN = 100


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"{path} is not beside the checkout")
    return SHARED / path


class GreenCounter(Network):
    """Counts green linearly, so each dot is exactly one plant. The rim of every tile is junk that must go unused."""

    def __init__(self, config):
        super().__init__()
        self.config = config

    def encode(self, images):
        return images

    def decode(self, features, images, exemplars):
        red, green, blue = ((images[:, band] * IMAGENET_STD[band] + IMAGENET_MEAN[band]) * 255 for band in range(3))
        greenness = (green - (red + blue) / 2 - 2)[:, None]
        cells = F.avg_pool2d(greenness, 8)[:, 0] * 64 / (DOT_GREEN * DOT_PX**2)
        return F.pad(cells[:, 1:-1, 1:-1], (1, 1, 1, 1), value=5.0)


class StandIn(Model):
    def load_network(self):
        return GreenCounter(self.info.config)


def stand_in(tile_px=64, overlap_px=32):
    config = LWDNetConfig(
        tile_px=tile_px, overlap_px=overlap_px, plant_px=DOT_PX, plant_px_range=(1, 30), whole_plants=False
    )
    return StandIn("stand-in", Path("stand-in"), "0", ModelInfo(config=config))


def dotted(shape_yx, corners_xy):
    """Soil that the stand-in ignores, with a square dot at each corner."""
    pixels = np.empty((3, *shape_yx), np.uint8)
    pixels[:] = np.array(NODATA_COLOUR, np.uint8)[:, None, None]
    pixels += np.random.default_rng(0).integers(0, 20, shape_yx, dtype=np.uint8)
    for x, y in corners_xy:
        pixels[1, y : y + DOT_PX, x : x + DOT_PX] += DOT_GREEN
    return pixels


def lattice(shape_yx, step=24, offset=9):
    height, width = shape_yx
    return [(x, y) for y in range(offset, height - DOT_PX, step) for x in range(offset, width - DOT_PX, step)]


def write_raster(path, pixels, transform=CENTIMETRE, crs=UTM, *, mask=None, attributes=None, **options):
    count, height, width = pixels.shape
    options = {"driver": "GTiff", "dtype": pixels.dtype, "crs": crs, "transform": transform} | options
    with rasterio.open(path, "w", count=count, height=height, width=width, **options) as file:
        for name, value in (attributes or {}).items():
            setattr(file, name, value)
        file.write(pixels)
        if mask is not None:
            file.write_mask(mask)
    return path


def on_map(shapes, transform=CENTIMETRE, crs=UTM, **columns):
    """Shapes, or boxes as xmin, ymin, xmax, ymax, from pixels to a GeoDataFrame."""
    shapes = [shape if isinstance(shape, shapely.Geometry) else shapely.box(*shape) for shape in shapes]
    return gpd.GeoDataFrame(columns, geometry=shapely.transform(shapes, lambda xy: apply(transform, xy)), crs=crs)


@dataclass(frozen=True)
class Field:
    """A scene for a real network."""

    model: str
    ortho: Path
    plots: gpd.GeoDataFrame
    exemplars: object = None

    def count(self, ortho=None, **options):
        options = {"exemplars": self.exemplars, "plots": self.plots, "model": self.model} | options
        return geocount.count(self.ortho if ortho is None else ortho, progress=False, **options)

    def read(self):
        with rasterio.open(self.ortho) as file:
            return file.read(), file.transform, file.crs


def assert_same_plots(result, reference, share, plants=0.0):
    counted, expected = result.plots["count"].to_numpy(), reference.plots["count"].to_numpy()
    assert (np.abs(counted - expected) <= np.maximum(share * expected, plants)).all(), (counted, expected)
