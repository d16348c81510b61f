"""The figures in the model cards. Set GEOCOUNT_DATA to the folder that holds train/, unseen/ and scenes/.

python benchmarks/accuracy.py [unseen] [exemplars] [wheat]
"""

import os
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from PIL import Image

import geocount
from geocount.training.formats import read_dataset
from geocount.training.recipe import DataSource
from geocount.training.simulate import forms, ground
from geocount.training.simulate.fields import photograph
from geocount.training.simulate.planting import Stand, plant

DATA = Path(os.environ["GEOCOUNT_DATA"])
UNSEEN = ("maize", "seedlings", "citrus", "sorghum")


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def write_boxes(path, boxes, image=""):
    pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"]).assign(image=str(image)).to_csv(path, index=False)
    return path


def unseen(_scratch):
    for shots in (3, 1):
        table = pd.concat({name: geocount.evaluate(name, shots=[shots]).metrics for name in UNSEEN})
        show(f"Unseen species, test split; mean WCA {table['wca'].mean():.3f}", table)


def exemplars(scratch):
    folder = DATA / "scenes/lettuce"
    boxes, true = gpd.read_file(folder / "exemplars.geojson"), pd.read_csv(folder / "counts.csv", index_col="plot_id")
    for factor in (1, 0.8, 1.2):
        drawn = boxes.scale(factor, factor)
        plots = geocount.count(folder / "ortho.tif", exemplars=drawn, plots=folder / "plots.geojson").plots
        true[f"boxes × {factor}"] = plots.set_index("plot_id")["count"]
    show("Lettuce, against model-labelled counts", true)

    ratios = {}
    for name in UNSEEN:
        table = pd.read_csv(DATA / "unseen" / name / "exemplars.csv").query("draw == 1")
        totals = dict.fromkeys((0.8, 1, 1.2), 0.0)
        for image in read_dataset(DataSource(catalog=name, split="adapt"), "adapt"):
            rows = table[table["image"] == image.path.name] if name == "sorghum" else table
            corners = rows[["xmin", "ymin", "xmax", "ymax"]].to_numpy()
            outwards = np.hstack([corners[:, :2] - corners[:, 2:], corners[:, 2:] - corners[:, :2]]) / 2
            for factor in totals:
                drawn = rows.assign(image=[image.path.with_name(file) for file in rows["image"]])
                drawn[["xmin", "ymin", "xmax", "ymax"]] = corners + (factor - 1) * outwards
                drawn.to_csv(scratch / "boxes.csv", index=False)
                totals[factor] += geocount.count(image.path, exemplars=scratch / "boxes.csv").total
        ratios[name] = {f"boxes × {factor}": totals[factor] / totals[1] for factor in (0.8, 1.2)}
    show("Counts with loose and tight boxes, over the count with true ones (adapt split)", pd.DataFrame(ratios).T)

    rows = []
    pairs = [
        (forms.rosette, forms.cereal),
        (forms.crown, forms.tuft),
        (forms.bush, forms.head),
        (forms.seedling, forms.crown),
    ]
    for seed, pair in enumerate(pairs * 5):
        rng = np.random.default_rng([7, seed])
        field = ground.soil(rng, (400, 400), 0)
        ground.add_residue(field, rng, 20)
        photograph(field, rng, 1).save(scratch / "bare.png")
        xy = 20 + rng.permutation(np.indices((9, 9)).reshape(2, -1).T) * 44.0 + rng.normal(0, 3, (81, 2))
        halves = zip(pair, (xy[:30], xy[30:]), strict=True)
        species = plant(field, [Stand(form(rng), at, rng.lognormal(3.5, 0.12, len(at))) for form, at in halves], rng)
        photograph(field, rng, 1).save(scratch / "field.png")
        for plants in species:
            boxes = write_boxes(scratch / "boxes.csv", plants.boxes_xyxy[:3], scratch / "field.png")
            planted, bare = (geocount.count(scratch / f"{n}.png", exemplars=boxes).total for n in ("field", "bare"))
            rows.append({"error": abs(planted / len(plants) - 1), "bare soil": bare / len(plants)})
    table = pd.DataFrame(rows)
    title = f"Simulated fields of two species: {(table['error'] <= 0.2).sum()} of {len(table)} within 20%"
    show(title, table.agg(["median", "mean", "max"]))


def wheat(scratch):
    splits = ("test", "test-new-site")
    evaluations = {split: geocount.evaluate("wheat", model="lwdnet-wheat", split=split) for split in splits}
    show("Wheat heads", pd.concat({split: evaluation.metrics for split, evaluation in evaluations.items()}))
    counts, halved = evaluations["test"].counts, []
    for name in counts["image"]:
        Image.open(DATA / "train/wheat/images" / name).reduce(2).save(scratch / "half.png")
        halved.append(geocount.count(scratch / "half.png", model="lwdnet-wheat").total)
    print(f"At half size: {sum(halved) / counts['counted'].sum():.3f} times the count")


with tempfile.TemporaryDirectory() as folder:
    for part in (unseen, exemplars, wheat):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(Path(folder))
