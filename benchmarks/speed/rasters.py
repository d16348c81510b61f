"""Simulated mosaics of any size, in the layouts that photogrammetry software writes."""

import numpy as np
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.windows import Window

from geocount.training.simulate import trial

PLANT_PX = 32
ROWS_AT_ONCE = 512
LAYOUTS = {
    "deflate": {
        "tiled": True,
        "blockxsize": 256,
        "blockysize": 256,
        "compress": "deflate",
        "predictor": 2,
        "zlevel": 1,
    },
    "lzw-strips": {"blockysize": 1, "compress": "lzw", "predictor": 2},
    "jpeg": {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "jpeg", "photometric": "ycbcr"},
}


def field(folder):
    """A simulated trial's pixels (band, y, x), with plants of PLANT_PX. It compresses about as real imagery does."""
    with rasterio.open(trial.simulate_trial(folder / "trial", plots_xy=(6, 3)).ortho) as file:
        image = Image.fromarray(np.moveaxis(file.read(), 0, -1))
    size = [round(side * PLANT_PX / trial.PLANT_PX) for side in image.size]
    return np.moveaxis(np.asarray(image.resize(size, Image.Resampling.BICUBIC)), -1, 0)


def write_mosaic(path, unit, side, layout, nodata_share=0.0):
    """A square that repeats `unit`. Nodata is the two corners beside a field that runs diagonally."""
    alpha = layout != "jpeg"
    profile = {"width": side, "height": side, "count": 3 + alpha, "dtype": "uint8", "photometric": "rgb"}
    profile |= {"alpha": "yes"} if alpha else {}
    profile |= {"crs": trial.CRS, "transform": trial.TRANSFORM, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    wide = np.tile(unit, -(-side // unit.shape[2]))[:, :, :side]
    with rasterio.open(path, "w", **profile | LAYOUTS[layout]) as file:
        for top in range(0, side, ROWS_AT_ONCE):
            rows = np.arange(top, min(side, top + ROWS_AT_ONCE))
            pixels = wide[:, rows % unit.shape[1]]
            if alpha:
                valid = np.abs(np.arange(side) - rows[:, None]) < side * (1 - np.sqrt(nodata_share))
                pixels = np.vstack([pixels, np.full_like(pixels[:1], 255)]) * valid
            file.write(pixels, window=Window(0, top, side, len(rows)))
    return path


def write_jpeg_cog(path, source):
    rasterio.shutil.copy(source, path, driver="COG", compress="jpeg", quality=90, num_threads="all_cpus")
    return path


def write_labelled_set(folder, unit, count):
    """Only its time is of use: each image has one made-up label."""
    (folder / "images").mkdir(parents=True)
    for index in range(count):
        Image.fromarray(np.moveaxis(unit[:, index : index + 512, :512], 0, -1)).save(folder / f"images/{index}.jpg")
    rows = [f"{index}.jpg,100,100,{100 + PLANT_PX},{100 + PLANT_PX}" for index in range(count)]
    (folder / "labels.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax", *rows]))
    return folder
