"""geo-inference. It fixes the overlap at half a tile and writes a byte mask, so only its time is of use."""

import torch
from geo_inference.geo_inference import GeoInference
from task import TASK, timed

with timed():
    # One dask thread per core is faster for it than one thread with every core.
    torch.set_num_threads(1)
    device = "gpu" if TASK.device == "cuda" else "cpu"
    inference = GeoInference(model=TASK.full_size_script, work_dir=TASK.out, device=device, num_classes=1)
    inference(TASK.ortho, bands_requested=["1", "2", "3"], patch_size=TASK.tile_px, workers=TASK.cores)
