"""Seasons on a cluster of one-core worker processes."""

import shutil

import numpy as np
import rasters
from distributed import Client
from measuring import fastest
from workshop import LARGE, SMALL

import geocount


def one_core_workers(count):
    return Client(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def two_workers(shop, card):
    seconds = {}
    for workers in (1, 2):
        with one_core_workers(workers):
            options = {"model": "tasselnetv4", "exemplars": shop.exemplars, "progress": False}
            # The first count starts the workers' imports and compiles on each.
            geocount.count(shop.mosaic(SMALL + 400), **options)
            seconds[workers] = fastest(lambda: geocount.count(shop.mosaic(LARGE * 2 // 3), **options), 1)  # noqa: B023
    print(f"TasselNetV4 on one worker: {seconds[1]:.1f} s; on two: {seconds[2]:.1f} s")
    card.at_least("Two one-core workers over one", seconds[1] / seconds[2], 1.8)


def small_flights(shop, card):
    flight = rasters.write_mosaic(shop.folder / "flight.tif", shop.field, 600, "deflate")
    shop.on_map(np.array([[40, 40, 280, 560], [320, 40, 560, 560]])).assign(id=[1, 2]).to_file(shop.folder / "two.gpkg")
    each = {}
    with one_core_workers(2):
        for count in (4, 20, 200):
            flights = [{"path": flight, "date": str(np.datetime64("2026-01-01") + day)} for day in range(count)]
            season = {
                "model": shop.lwdnet,
                "plots": shop.folder / "two.gpkg",
                "site": [{"name": "A", "flight": flights}],
            }
            shutil.rmtree(shop.folder / "season", ignore_errors=True)
            run = lambda: geocount.season(season, out=shop.folder / "season", progress=False)  # noqa: B023, E731
            each[count] = fastest(run, 1) / count
    print(
        f"per small flight: {each[20]:.2f} s of 20, {each[200]:.2f} s of 200, {fastest(run, 1) / 200:.2f} s unchanged"
    )
    card.at_most("Time per flight of 200 over that of 20", each[200] / each[20], 1.2)
