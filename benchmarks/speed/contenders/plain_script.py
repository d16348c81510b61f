"""rasterio windows and the eager network, one tile at a time. With the ViT-B it is how its authors run it."""

import numpy as np
import rasterio
import torch
from rasterio.windows import Window
from task import TASK, Mosaic, timed

from geocount.nets.base import normalise
from geocount.nets.tasselnet import TasselNetV4
from geocount.nets.weights import find_model

with timed() as findings, torch.inference_mode(), rasterio.open(TASK.ortho) as source:
    network = find_model(TASK.model).load_network().to(TASK.device)
    side, step = round(TASK.tile_px / TASK.zoom), round((TASK.tile_px - TASK.overlap_px) / TASK.zoom)
    mosaic = Mosaic(source, network.config.cell_px / TASK.zoom)

    def picture(left, top, side, size):
        """Boundless reads are slow, so the window is clipped and padded."""
        window = Window(left, top, side, side).intersection(Window(0, 0, source.width, source.height))
        pixels = np.zeros((3, side, side), np.uint8)
        pixels[:, : window.height, : window.width] = source.read((1, 2, 3), window=window)
        image = normalise(torch.from_numpy(pixels).to(TASK.device).permute(1, 2, 0))[None].contiguous()
        return image if side == size else torch.nn.functional.interpolate(image, size, mode="bilinear")

    is_boxed = isinstance(network, TasselNetV4)
    if is_boxed:
        crops = torch.cat([picture(left, top, right - left, 64) for left, top, right, _ in TASK.boxes])[None]
        sizes_wh = torch.full((1, len(TASK.boxes), 2), TASK.zoom * (TASK.boxes[0][2] - TASK.boxes[0][0])).to(
            TASK.device
        )
    for top in range(0, source.height, step):
        for left in range(0, source.width, step):
            exemplars = network.encode_exemplars(crops, sizes_wh) if is_boxed else None
            mosaic.put(network(picture(left, top, side, TASK.tile_px), exemplars)[0].cpu().numpy(), left, top)
    findings["total"] = mosaic.save()
