"""Every decision about a raster, in words."""

from collections.abc import Iterator

import numpy as np

from geocount.plots.boxes import Box, read_boxes
from geocount.progress import in_words
from geocount.raster.bands import BandsOption
from geocount.raster.imagery import Imagery
from geocount.raster.ortho import as_imagery


def describe(
    ortho: list[str], exemplars: str | None, model: str, resolution: str | None, bands: BandsOption, device: str
) -> Iterator[tuple[str, str]]:
    imagery = as_imagery(ortho, bands)
    grid, stack = imagery.grid, imagery.stack
    height, width = grid.shape_yx
    yield "Raster", imagery.name
    yield "Size", f"{width:,} × {height:,} pixels, {len(stack.bands)} bands of {stack.dtype}"
    yield "Layout", ("strips" if stack.in_strips else "tiles") + (", rotated" if grid.is_rotated else "")
    yield "CRS", grid.crs.name if grid.crs else "none, so it is counted in pixels"
    if grid.pixel_size_m is not None:
        yield "Ground pixel", " × ".join(f"{100 * side:.4g}" for side in grid.pixel_size_m) + " cm"
        yield "Ground extent", " × ".join(f"{side:,.1f}" for side in grid.pixel_size_m * grid.size_xy) + " m"
    yield "Bands", "red {}, green {}, blue {} ({})".format(*np.add(imagery.rgb_bands, 1), imagery.band_evidence)
    yield "Mask", imagery.validity.describe(stack.has_mask)
    yield "Levels", f"black {imagery.levels.black:.5g}, white {imagery.levels.white:.5g}"
    yield from _cost(imagery, [] if exemplars is None else read_boxes(exemplars, imagery), model, resolution, device)


def _cost(
    imagery: Imagery, boxes: list[Box], model_name: str, resolution: str | None, device: str
) -> Iterator[tuple[str, str]]:
    # torch takes seconds to import, so the lines above are printed first.
    from geocount.engine.job import plan_job
    from geocount.engine.runners import RunnerSpec
    from geocount.engine.scale import parse_resolution
    from geocount.nets.weights import find_model

    spec = RunnerSpec(find_model(model_name), device)
    plant_px, assumption = spec.model.info.config.plant_px, ""
    if spec.model.needs_exemplars and not boxes:
        pixel_m = imagery.grid.pixel_size_m
        side = plant_px * (parse_resolution(resolution) / pixel_m.mean() if resolution and pixel_m is not None else 1)
        boxes = [Box(imagery, np.array([0, 0, side, side]), "A plant at this resolution")]
        assumption = "" if resolution else f", if plants are {plant_px:g} pixels across (--exemplars settles it)"
    job = plan_job(imagery, spec, boxes, resolution, batch_size=None)
    zoom = np.sqrt(job.scale.zoom_xy.prod())
    yield "Working scale", f"× {zoom:.3g}{assumption or f', from {job.scale.origin}'}"
    yield "Model", f"{spec.model.name} on {job.runtime}"

    duration = in_words(job.seconds_per_tile() * job.tiling.count)
    yield "Estimated time", f"about {duration} for {job.tiling.count:,} tiles, less where there is no imagery"
