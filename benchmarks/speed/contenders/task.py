"""What every contender is told, and how it reports. It imports nothing heavy, so the peers' environment can use it."""

import json
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import rasterio

TASK = SimpleNamespace(**json.loads(sys.argv[1]))


@contextmanager
def timed():
    """From after the imports to the closed output, with the model's load. Put findings in the dict."""
    started, findings = time.perf_counter(), {}
    yield findings
    print(json.dumps(findings | {"seconds": time.perf_counter() - started}))


class Mosaic:
    """Keeps the middle of each tile's density, and writes a GeoTIFF."""

    def __init__(self, source, pixels_per_cell):
        self.source, self.pixels_per_cell = source, pixels_per_cell
        self.cells = np.zeros([int(side / pixels_per_cell) + 2 * TASK.tile_px for side in source.shape], np.float32)

    def put(self, density, left_px, top_px):
        margin = round(len(density) * TASK.overlap_px / TASK.tile_px / 2)
        top, left = (round(start / self.pixels_per_cell) + margin for start in (top_px, left_px))
        middle = density[margin:-margin, margin:-margin]
        self.cells[max(0, top) : top + len(middle), max(0, left) : left + len(middle)] = middle[
            max(0, -top) :, max(0, -left) :
        ]

    def save(self):
        height, width = (int(side / self.pixels_per_cell) for side in self.source.shape)
        transform = self.source.transform * rasterio.Affine.scale(self.pixels_per_cell)
        profile = {
            "count": 1,
            "dtype": "float32",
            "crs": self.source.crs,
            "transform": transform,
            "compress": "deflate",
        }
        with rasterio.open(f"{TASK.out}/density.tif", "w", height=height, width=width, tiled=True, **profile) as file:
            file.write(self.cells[:height, :width], 1)
        return float(self.cells.sum())
