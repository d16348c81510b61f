"""A simulated variety trial with known counts, written as the files that a user would bring."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from geocount.outputs import check_destination
from geocount.raster.grid import apply
from geocount.training.simulate import forms, ground
from geocount.training.simulate.fields import photograph
from geocount.training.simulate.planting import Stand, plant

PIXEL_M = 0.01
CRS = "EPSG:32632"
TRANSFORM = Affine(PIXEL_M, 0, 500_000, 0, -PIXEL_M, 5_400_000)
PLANT_PX = 28
PLOT_WH = np.array([150, 300])
SEEDS_XY = (3, 8)
ALLEY_PX = 40
TRIAL_FILES = ("ortho.tif", "exemplars.geojson", "plots.geojson")


@dataclass(frozen=True)
class Trial:
    ortho: Path
    exemplars: Path
    plots: Path
    """Its `true_count` column holds the answer."""
    plants: gpd.GeoDataFrame
    """A point on each plant."""


def simulate_trial(
    folder: str | Path, seed: int = 0, plots_xy: tuple[int, int] = (4, 2), emerged: float = 1, overwrite: bool = False
) -> Trial:
    """Plots of a leafy crop that differ in emergence and vigour, on soil with straw and small weeds.

    `emerged` under 1 shows the same field on an earlier day, when that share of its plants is up.
    """
    rng, folder = np.random.default_rng(seed), Path(folder)
    check_destination(folder, TRIAL_FILES, overwrite, inputs=[])
    size_wh = tuple((np.array(plots_xy) * (PLOT_WH + ALLEY_PX) + ALLEY_PX).tolist())
    image = ground.soil(rng, size_wh, np.pi / 2, np.array([128, 100, 76], np.float32))
    ground.add_residue(image, rng, PLANT_PX / 2)

    corners = [ALLEY_PX + (PLOT_WH + ALLEY_PX) * (x, y) for y, x in product(*map(range, plots_xy[::-1]))]
    seeds = (np.array(list(product(*map(range, SEEDS_XY)))) + 0.5) * PLOT_WH / SEEDS_XY
    stands = [corner + seeds[rng.random(len(seeds)) < emerged * rng.uniform(0.55, 1)] for corner in corners]
    xy = np.vstack(stands)
    vigour = np.repeat(rng.normal(0, 0.1, len(corners)), [len(plot) for plot in stands])
    crop = Stand(
        forms.rosette(rng, np.array([96, 150, 58], np.float32)),
        xy + rng.normal(0, 2, xy.shape),
        PLANT_PX * np.exp(vigour + rng.normal(0, 0.1, len(xy))),
        height=0.15,
    )
    weeds_xy = rng.uniform(0, size_wh, (6 * len(corners), 2))
    weeds = Stand(forms.tuft(rng), weeds_xy, rng.uniform(5, 9, len(weeds_xy)))
    plants, _ = plant(image, [crop, weeds], rng)

    ortho, exemplars, plots = (folder / name for name in TRIAL_FILES)
    points = gpd.GeoDataFrame(geometry=shapely.points(apply(TRANSFORM, crop.xy)), crs=CRS)
    trial = Trial(ortho, exemplars, plots, points)
    folder.mkdir(parents=True, exist_ok=True)
    profile = {"width": size_wh[0], "height": size_wh[1], "count": 3, "dtype": "uint8", "compress": "deflate"}
    with rasterio.open(trial.ortho, "w", crs=CRS, transform=TRANSFORM, tiled=True, **profile) as file:
        file.write(np.moveaxis(np.asarray(photograph(image, rng, scale=1)), -1, 0))
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by geocount. Not a real field.")
    typical = np.argsort(np.abs(plants.sides - np.median(plants.sides)))[:3]
    _write_boxes(trial.exemplars, plants.boxes_xyxy[typical])
    _write_boxes(
        trial.plots,
        np.hstack([corners, corners + PLOT_WH]),
        plot_id=[f"P{number + 1:02}" for number in range(len(corners))],
        true_count=[len(plot) for plot in stands],
    )
    return trial


def _write_boxes(path: Path, boxes_xyxy: np.ndarray, **columns: list) -> None:
    shapes = shapely.transform(shapely.box(*boxes_xyxy.T), lambda xy: apply(TRANSFORM, xy))
    gpd.GeoDataFrame(columns, geometry=shapes, crs=CRS).to_file(path)
