"""geocount with its defaults, writing all of its outputs."""

import numpy as np
from scipy.ndimage import gaussian_filter
from task import TASK, timed

import geocount
from geocount import count
from geocount.engine.job import Job

if TASK.zero_cost:
    cells = np.zeros((TASK.tile_px // TASK.cell_px,) * 2, np.float32)
    cells[3::7, 3::7] = 1
    plants = gaussian_filter(cells, 0.7)
    Job.run_network = lambda job, tiles: np.broadcast_to(plants, (len(tiles), 1, *plants.shape))

with timed() as findings:
    ortho = geocount.open_ortho(TASK.ortho).clip(max=254) if TASK.as_array else TASK.ortho
    options = {"exemplars": TASK.exemplars, "model": TASK.model, "device": TASK.device, "progress": False}
    result = count(ortho, out=TASK.out, overwrite=True, **options)
    findings |= {"total": result.total, "tiles": result.run["tiles"]["run"]}
