"""What the bundled weights must keep doing. benchmarks/accuracy.py measures the full sets."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from PIL import Image
from support import lattice, on_map, shared, write_raster

import geocount
from geocount.bundled import bundled_folder
from geocount.training.simulate import forms, ground
from geocount.training.simulate.fields import photograph
from geocount.training.simulate.planting import Stand, plant


def test_every_lettuce_plot_is_within_one_plant(lettuce, clean):
    true = pd.read_csv(lettuce.ortho.with_name("counts.csv"), index_col="plot_id")["count"]
    counted = clean(lettuce).plots.set_index("plot_id")["count"]
    assert (counted - true).abs().max() <= 1
    assert counted.idxmin() == true.idxmin()


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_loose_and_tight_boxes_move_the_count_by_under_a_tenth(lettuce, clean, factor):
    boxes = gpd.read_file(lettuce.exemplars).scale(factor, factor)
    assert lettuce.count(exemplars=boxes).total == pytest.approx(clean(lettuce).total, rel=0.1)


def test_real_bare_soil_counts_almost_nothing(lettuce, clean):
    _, transform, crs = lettuce.read()
    alleys = on_map([(130, 0, 160, 327), (282, 0, 318, 327)], transform, crs)
    per_m2 = lettuce.count(plots=alleys).plots["density_m2"]
    assert per_m2.max() < 0.02 * clean(lettuce).plots["density_m2"].mean()


def test_the_citrus_mass_sits_on_the_trees():
    folder = shared("data/unseen/citrus")
    name = "database_batch_14.tif"
    boxes = pd.read_csv(folder / "labels.csv").query("image == @name")[["xmin", "ymin", "xmax", "ymax"]].to_numpy()
    exemplars = pd.read_csv(folder / "exemplars.csv").query("draw == 1").iloc[:, 2:].to_numpy()
    with rasterio.open(folder / "images" / name) as file:
        place = (file.transform, file.crs)
    crowns = shapely.union_all(shapely.box(*boxes.T))
    result = geocount.count(
        folder / "images" / name, exemplars=on_map(exemplars, *place), plots=on_map([crowns], *place)
    )
    assert result.plots["count"][0] > 0.93 * result.total
    assert result.total == pytest.approx(len(boxes), rel=0.15)


@pytest.mark.parametrize(
    ("seed", "pair"),
    [(0, (forms.rosette, forms.cereal)), (1, (forms.crown, forms.tuft)), (2, (forms.bush, forms.head))],
)
def test_boxing_one_of_two_simulated_species_counts_that_one(tmp_path, seed, pair):
    rng = np.random.default_rng(seed)
    image = ground.soil(rng, (400, 400), 0, np.array([130, 105, 80], np.float32))
    xy = rng.permutation(np.array(lattice((380, 380), 40, 25), float))
    stands = [
        Stand(form(rng), part, np.full(len(part), 32)) for form, part in zip(pair, (xy[:30], xy[30:]), strict=True)
    ]
    species = plant(image, stands, rng)
    path = write_raster(tmp_path / "a.tif", np.moveaxis(np.asarray(photograph(image, rng, 1)), -1, 0))
    for plants in species:
        assert geocount.count(path, exemplars=on_map(plants.boxes_xyxy[:3])).total == pytest.approx(
            len(plants), rel=0.2
        )


def test_wheat_heads_of_half_the_size_lose_under_a_fifth(wheat, clean, tmp_path):
    Image.fromarray(np.moveaxis(wheat.read()[0], 0, -1)).reduce(2).save(tmp_path / "high.png")
    assert wheat.count(tmp_path / "high.png", plots=None).total == pytest.approx(clean(wheat).total, rel=0.2)


def test_lwdnet_takes_its_scale_from_exemplars_before_the_ground(wheat, clean):
    _, transform, crs = wheat.read()
    assert clean(wheat).run["settings"]["resolution_m"] == pytest.approx(0.035 / 37, rel=0.02)
    boxed = wheat.count(exemplars=on_map([(100, 100, 164, 164)], transform, crs))
    assert boxed.run["settings"]["zoom_xy"] == pytest.approx([37 / 64] * 2, rel=0.02)


def test_the_bundled_weights_fit_in_30_megabytes():
    sizes = [path.stat().st_size for path in bundled_folder("models").glob("*/weights.safetensors")]
    assert len(sizes) == 3
    assert sum(sizes) < 30e6
