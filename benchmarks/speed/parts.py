"""The measurements. Each takes the workshop and the scorecard."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import rasters
import shapely
from dask.system import CPU_COUNT
from exactextract import exact_extract
from measuring import fastest, run_contender, run_process
from rasterio.windows import Window
from workshop import GIGAPIXEL, LARGE, SMALL

import geocount
from geocount.engine import graph, runners
from geocount.engine.job import plan_job
from geocount.nets.weights import find_model
from geocount.plots.boxes import read_boxes
from geocount.plots.zonal import plot_sums
from geocount.raster.cells import Layer
from geocount.raster.grid import apply
from geocount.raster.ortho import as_imagery
from geocount.views.report import write_report

PEERS_PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"


def ours(shop, label, model, side, *layout, **changes):
    return run_contender(f"geocount, {label}", "with_geocount", shop.task(model, side, *layout, **changes))


def job_for(shop, model, ortho):
    imagery = as_imagery(ortho)
    spec = runners.RunnerSpec(find_model(model), shop.device)
    return plan_job(imagery, spec, read_boxes(shop.exemplars, imagery), None, None)


def bare_tile_rate(shop, model):
    """Tiles per second through the runner alone, on the path that a large job takes."""
    job = job_for(shop, model, shop.mosaic(LARGE))
    side = job.spec.model.info.config.tile_px
    tiles = [np.moveaxis(shop.field[:, :side, :side], 0, -1)] * (64 if shop.device == "cuda" else 16)
    blocks = [tiles] * CPU_COUNT * (8 if shop.device == "cuda" else 1)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        rate = len(blocks) * len(tiles) / fastest(lambda: list(pool.map(job.run_network, blocks)), repeats=4)
    print(f"bare {job.spec.model.info.config.network} on {job.runtime}: {rate:.1f} tiles/s")
    return rate


def lwdnet(shop, card):
    tiles = ours(shop, "LWDNet, tiled DEFLATE", shop.lwdnet, LARGE)
    plain = run_contender("plain script", "plain_script", shop.task(shop.lwdnet, LARGE))
    batching = {"batch_size": 64, "loaders": CPU_COUNT} if shop.device == "cuda" else {"batch_size": 1, "loaders": 1}
    peers = [
        run_contender(
            "torchgeo", "with_torchgeo", shop.task(shop.lwdnet, LARGE, **shop.scripts, **batching), PEERS_PYTHON
        ),
        run_contender(
            "geo-inference", "with_geo_inference", shop.task(shop.lwdnet, SMALL, **shop.scripts), PEERS_PYTHON
        ),
    ]
    card.at_least("LWDNet over the plain script", tiles.rate / plain.rate, 4)
    card.at_least("LWDNet over the fastest peer", tiles.rate / max(peer.rate for peer in peers), 2)

    strips = ours(shop, "LWDNet, LZW strips", shop.lwdnet, LARGE, "lzw-strips")
    ours(shop, "LWDNet, JPEG COG", shop.lwdnet, LARGE, "jpeg-cog")
    holed = ours(shop, "LWDNet, 40% nodata", shop.lwdnet, LARGE, "deflate", 0.4)
    card.at_most("Time of strips over tiles", strips.seconds / tiles.seconds, 1.2)
    card.at_most("Time with 40% nodata over none", holed.seconds / tiles.seconds, 0.75)
    config = find_model(shop.lwdnet).info.config
    card.at_most("Pixels run over pixels in the raster", tiles.tiles * config.tile_px**2 / LARGE**2, 1.35)


def gigapixel(shop, card):
    tenth, whole = (ours(shop, "LWDNet, tiled JPEG", shop.lwdnet, side, "jpeg") for side in (LARGE, GIGAPIXEL))
    card.at_most("Peak GB on a gigapixel", whole.gigabytes, 2)
    card.at_most("Peak memory over that at a tenth", whole.gigabytes / tenth.gigabytes, 1.3)
    if shop.device == "cuda":
        card.at_least("LWDNet megapixels per second", whole.rate, 500)
    else:
        share = whole.tiles / whole.seconds / bare_tile_rate(shop, shop.lwdnet)
        card.at_least("LWDNet pipeline over its bare network", share, 0.85)


def tasselnet(shop, card):
    # Plants span as many 16-pixel tokens for the authors as they span 14-pixel tokens for the default model.
    zoom = find_model("tasselnetv4").info.config.plant_px * 16 / 14 / rasters.PLANT_PX
    task = shop.task(shop.vit_b, SMALL, zoom=zoom, overlap_px=48)
    authors = run_contender("ViT-B, the authors' way", "plain_script", task)
    default, light = ours(shop, "TasselNetV4", "tasselnetv4", SMALL), ours(shop, "LWDNet", shop.lwdnet, SMALL)
    large = ours(shop, "TasselNetV4", "tasselnetv4", LARGE)
    bare = bare_tile_rate(shop, "tasselnetv4")
    if shop.device == "cuda":
        authors_tiles = (SMALL * zoom / 336) ** 2 / authors.seconds
        for name, rate, target in (("Default", bare, 7000), ("ViT-B", bare_tile_rate(shop, shop.vit_b), 3000)):
            card.at_least(f"{name} TasselNetV4 tiles per second", rate, target)
            card.at_least(f"{name} TasselNetV4 tile rate over the authors' way", rate / authors_tiles, 5)
    else:
        card.at_least("Default TasselNetV4 over the authors' way", default.rate / authors.rate, 3)
        card.at_least("LWDNet over the authors' way", light.rate / authors.rate, 15)
        card.at_least("TasselNetV4 pipeline over its bare network", large.tiles / large.seconds / bare, 0.85)


def plumbing(shop, card):
    def decode(top):
        with rasterio.open(shop.mosaic(LARGE)) as file:
            file.read(window=Window(0, top, LARGE, min(512, LARGE - top)))

    free = ours(shop, "zero-cost network", shop.lwdnet, LARGE, zero_cost=True)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        seconds = fastest(lambda: list(pool.map(decode, range(0, LARGE, 512))))
    print(f"bare decoding on {CPU_COUNT} threads: {LARGE**2 / 1e6 / seconds:.0f} MP/s")
    card.at_least("Zero-cost network over bare decoding", seconds / free.seconds, 0.7)

    vast = f"vrt://{shop.mosaic(SMALL)}?srcwin=0,0,100000,100000&epo=false&eco=false"
    started = time.perf_counter()
    job = job_for(shop, shop.lwdnet, vast)
    wanted = graph.wanted_tiles(job, None)
    blocks = [wanted[block.slices] for block in job.tiling.blocks(graph.block_shape(job))]
    card.at_most(f"Seconds to plan 10 gigapixels, {len(blocks):,} blocks", time.perf_counter() - started, 5)


def plots(shop, card):
    corners = np.indices((400, 250)).reshape(2, -1).T * (25, 40) + 0.3
    table = shop.on_map(np.hstack([corners, np.add(corners, (22, 37))]))
    result = geocount.count(
        shop.mosaic(LARGE), model=shop.lwdnet, exemplars=shop.exemplars, plots=table, progress=False
    )
    print(f"100,000 plots with every column: {result.run['timings']['plots_s']:.1f} s")
    result.density.rio.to_raster(shop.folder / "cells.tif", tiled=True)
    imagery = as_imagery(shop.mosaic(LARGE))
    shapes = shapely.transform(table.geometry.to_numpy(), lambda xy: apply(~imagery.grid.transform, xy))
    extract = partial(exact_extract, str(shop.folder / "cells.tif"), table, "sum", output="pandas")
    alone = min(fastest(partial(extract, strategy=f"{order}-sequential"), 1) for order in ("raster", "feature"))
    sums = fastest(lambda: plot_sums(shapes, imagery, result._cells), 1)
    print(f"their sums and coverage: {sums:.1f} s; exactextract alone: {alone:.1f} s")
    card.at_most("Sums of 100,000 plots over exactextract alone", sums / alone, 1.5)


def start_up(shop, card):
    def seconds(*arguments):
        return min(run_process([sys.executable, *arguments])[0] for _ in range(2))

    print(f"--help: {seconds('-m', 'geocount', '--help'):.2f} s")
    rasters.write_mosaic(shop.folder / "plot.tif", shop.field, 480, "deflate")
    shop.on_map(np.array([[40, 40, 72, 72]] * 3)).to_file(shop.folder / "few.gpkg")
    files = [shop.folder / "plot.tif", "--exemplars", shop.folder / "few.gpkg", "--plots", shop.folder / "few.gpkg"]
    count = seconds("-m", "geocount", "count", *files, "-o", shop.folder / "few", "--overwrite")
    bare = seconds(
        "-c",
        "import dask.array, exactextract, geopandas, rioxarray, scipy.ndimage, timm, torch;"
        "from geocount.nets.weights import find_model; find_model('tasselnetv4').load_network()",
    )
    print(f"counting 0.2 megapixels: {count:.1f} s; imports and the model's load: {bare:.1f} s")
    card.at_most("A small count over imports and the model's load", count / bare, 1.5)


def other_commands(shop, card):
    """benchmarks/adapt.py times `adapt`."""
    for side in (SMALL, LARGE):
        ours(shop, "LWDNet, an altered DataArray", shop.lwdnet, side, as_array=True)
    for across, side in ((3, SMALL), (100, LARGE)):
        corners = shop.on_map(np.array([[0, 0, side, side]]))
        started, table = time.perf_counter(), geocount.grid(corners, ranges=across, rows=across)
        gridded = time.perf_counter() - started
        options = {"model": shop.lwdnet, "exemplars": shop.exemplars, "plots": table, "progress": False}
        result, path = geocount.count(shop.mosaic(side), **options), shop.folder / "report.html"
        density = result._scene.preview(Layer.PER_AREA)
        seconds = fastest(partial(write_report, result._scene, density, result.run, result.summary(), path))
        print(f"{len(table):,} plots: grid {gridded:.2f} s; report {seconds:.2f} s, {path.stat().st_size / 1e6:.1f} MB")
    for network, crop_px in (("tasselnetv4", 224), ("lwdnet", 256)):
        seconds = {}
        for steps in (24, 72):
            recipe = {"network": network, "simulated": 1, "steps": steps, "crops_px": [crop_px], "validations": 1}
            recipe |= {"validation_crops": 1, "output": shop.folder / "trained.safetensors"}
            seconds[steps] = fastest(lambda: geocount.train(recipe, overwrite=True, progress=False), 1)  # noqa: B023
        print(f"train {network}: {4 * 48 / (seconds[72] - seconds[24]):.1f} simulated {crop_px}-pixel crops per second")
    for count in (10, 100):
        folder = rasters.write_labelled_set(shop.folder / f"set-{count}", shop.field, count)
        for name, model in (("TasselNetV4", "tasselnetv4"), ("LWDNet", shop.lwdnet)):
            options = {"model": model, "shots": [3], "progress": False}
            seconds = fastest(lambda: geocount.evaluate(folder, **options), 1)  # noqa: B023
            print(f"evaluate {name}, {count} images of 512 pixels: {seconds:.1f} s")
