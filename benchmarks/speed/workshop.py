"""The files that the measurements share, each made when it is first needed."""

from functools import cached_property

import geopandas as gpd
import numpy as np
import rasters
import shapely
import torch
from dask.system import CPU_COUNT

from geocount.nets.base import normalise
from geocount.nets.tasselnet import PAPER_CONFIG, TasselNetV4
from geocount.nets.weights import BASE_MODEL, ModelInfo, find_model, save_model
from geocount.raster.grid import apply
from geocount.training.simulate import trial

# The sides of the mosaics. None is a whole number of cells or tiles, so every tile is resampled.
SMALL, LARGE, GIGAPIXEL = 3_203, 10_003, 31_627


class BytesToDensity(torch.nn.Module):
    """The network as the paper gives it, for the peers."""

    def __init__(self, network, full_size):
        super().__init__()
        self.network, self.full_size = network.to(memory_format=torch.channels_last), full_size

    def forward(self, pixels):
        images = normalise(pixels.float().permute(0, 2, 3, 1)).contiguous(memory_format=torch.channels_last)
        density = self.network(images)[:, None]
        return torch.nn.functional.interpolate(density, scale_factor=8.0) if self.full_size else density


class Workshop:
    def __init__(self, folder, device):
        self.folder, self.device = folder, device
        self.field = rasters.field(folder)
        (folder / "out").mkdir()

    def mosaic(self, side, layout="deflate", nodata_share=0.0):
        path = self.folder / f"{side}-{layout}-{nodata_share}.tif"
        if not path.exists() and layout == "jpeg-cog":
            rasters.write_jpeg_cog(path, f"vrt://{self.mosaic(side)}?bands=1,2,3")
        elif not path.exists():
            rasters.write_mosaic(path, self.field, side, layout, nodata_share)
        return path

    @cached_property
    def boxes(self):
        """Three plants, in pixels."""
        centres = gpd.read_file(self.folder / "trial/exemplars.geojson").centroid.get_coordinates().to_numpy()
        corners = np.rint(apply(~trial.TRANSFORM, centres) * rasters.PLANT_PX / trial.PLANT_PX - rasters.PLANT_PX / 2)
        return np.hstack([corners, corners + rasters.PLANT_PX]).astype(int)

    def on_map(self, boxes_xyxy):
        shapes = shapely.transform(shapely.box(*boxes_xyxy.T), lambda xy: apply(trial.TRANSFORM, xy))
        return gpd.GeoDataFrame(geometry=shapes, crs=trial.CRS)

    @cached_property
    def exemplars(self):
        self.on_map(self.boxes).to_file(self.folder / "boxes.gpkg")
        return self.folder / "boxes.gpkg"

    @cached_property
    def lwdnet(self):
        """What `adapt` starts from, which costs what an adapted LWDNet costs and finds these plants."""
        return find_model(BASE_MODEL).path

    @cached_property
    def vit_b(self):
        """Random weights cost as much as the authors'."""
        save_model(TasselNetV4(PAPER_CONFIG), ModelInfo(config=PAPER_CONFIG), self.folder / "vit-b.safetensors")
        return self.folder / "vit-b.safetensors"

    @cached_property
    def scripts(self):
        paths = {}
        for name, full_size in (("script", False), ("full_size_script", True)):
            module = BytesToDensity(find_model(self.lwdnet).load_network(), full_size).eval().to(self.device)
            with torch.no_grad():
                traced = torch.jit.trace(module, torch.zeros(1, 3, 384, 384, device=self.device), check_trace=False)
            paths[name] = self.folder / f"{name}.pt"
            torch.jit.freeze(traced).save(paths[name])
        return paths

    def task(self, model, side, layout="deflate", nodata_share=0.0, **changes):
        config = find_model(model).info.config
        return {
            "ortho": self.mosaic(side, layout, nodata_share),
            "side": side,
            "out": self.folder / "out",
            "model": model,
            "exemplars": self.exemplars,
            "boxes": self.boxes.tolist(),
            "zoom": config.plant_px / rasters.PLANT_PX,
            "tile_px": config.tile_px,
            "overlap_px": config.overlap_px,
            "cell_px": config.cell_px,
            "device": self.device,
            "cores": CPU_COUNT,
            "zero_cost": False,
            "as_array": False,
        } | changes
