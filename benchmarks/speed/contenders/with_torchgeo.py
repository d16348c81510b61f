"""torchgeo's grid sampler with a DataLoader, and the network as frozen, channels-last TorchScript."""

import rasterio
import torch
from task import TASK, Mosaic, timed
from torch.utils.data import DataLoader
from torchgeo.datasets import RasterDataset, stack_samples
from torchgeo.samplers import GridGeoSampler


class Orthomosaic(RasterDataset):
    all_bands = ("red", "green", "blue", "alpha")


with timed() as findings, torch.inference_mode(), rasterio.open(TASK.ortho) as source:
    network = torch.jit.load(TASK.script, map_location=TASK.device)
    dataset = Orthomosaic(TASK.ortho, bands=("red", "green", "blue"))
    sampler = GridGeoSampler(dataset, size=TASK.tile_px, stride=TASK.tile_px - TASK.overlap_px)
    loader = DataLoader(dataset, TASK.batch_size, sampler=sampler, num_workers=TASK.loaders, collate_fn=stack_samples)
    mosaic, places = Mosaic(source, TASK.cell_px), iter(sampler)
    for batch in loader:
        for density in network(batch["image"].to(TASK.device))[:, 0].cpu().numpy():
            x, y, _ = next(places)
            mosaic.put(density, *(~source.transform * (x.start, y.stop)))
    findings["total"] = mosaic.save()
