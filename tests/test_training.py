import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from support import DOT_PX, REPOSITORY, dotted, lattice

import geocount
from geocount.errors import OutputError, RecipeError
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.weights import find_model
from geocount.training import loop
from geocount.training.catalog import catalog_entry
from geocount.training.recipe import read_recipe
from geocount.training.samples import draw_sample
from geocount.training.scene import Plants, Scene
from geocount.training.simulate import random_scene

QUICK = {"batch_size": 2, "steps_per_round": 4, "validation_crops": 4}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Four pictures of dots in the csv layout, each its own group."""
    folder = tmp_path_factory.mktemp("dots")
    labels, images = [], []
    for index, step in enumerate((16, 20, 26, 18)):
        corners = lattice((96, 96), step)
        Image.fromarray(np.moveaxis(dotted((96, 96), corners), 0, -1)).save(folder / f"{index}.png")
        labels += [(f"{index}.png", x - 1, y - 1, x + DOT_PX + 1, y + DOT_PX + 1) for x, y in corners]
        images.append((f"{index}.png", "train", index))
    pd.DataFrame(labels, columns=["image", "xmin", "ymin", "xmax", "ymax"]).to_csv(folder / "labels.csv", index=False)
    pd.DataFrame(images, columns=["image", "split", "group"]).to_csv(folder / "images.csv", index=False)
    return folder


def test_fine_tuning_learns_a_new_species_and_the_model_counts(labelled, tmp_path):
    recipe = QUICK | {"start_from": "lwdnet-wheat", "output": tmp_path / "dots.safetensors", "crops_px": [192]}
    recipe |= {"data": [{"path": labelled}], "steps": 100, "learning_rate": 1e-3, "mixed_precision": False}
    training = geocount.train(recipe, progress=False)
    assert training.history["loss"].iloc[-1] < 0.6 * training.history["loss"].iloc[0]
    assert {path.name for path in (tmp_path / "dots.run").iterdir()} == {"history.csv", "curves.png"}
    assert geocount.count(labelled / "1.png", model=training.model).total == pytest.approx(25, rel=0.2)
    with pytest.raises(OutputError, match="--overwrite"):
        geocount.train(recipe)


@pytest.fixture
def one_thread(monkeypatch):
    """With more, sums may be taken in another order."""
    threads = torch.get_num_threads()
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_a_killed_run_resumes_to_the_same_weights(labelled, tmp_path, one_thread):
    for name in ("killed", "whole"):
        (tmp_path / f"{name}.toml").write_text(
            f'network = "tasselnetv4"\noutput = "{name}.safetensors"\nsteps = 24\nbatch_size = 2\nsteps_per_round = 2\n'
            f'passes = 2\ncrops_px = [112]\nvalidations = 2\nvalidation_crops = 2\n[[data]]\npath = "{labelled}"\n'
        )
    with subprocess.Popen([sys.executable, "-m", "geocount", "train", "killed.toml"], cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "killed.run/checkpoint.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "killed.safetensors").exists()
    assert 0 < torch.load(tmp_path / "killed.run/checkpoint.pt")["step"] < 24

    resumed, whole = (geocount.train(tmp_path / f"{name}.toml", progress=False) for name in ("killed", "whole"))
    pd.testing.assert_frame_equal(resumed.history, whole.history)
    torch.testing.assert_close(load_file(resumed.model), load_file(whole.model), rtol=0, atol=0)
    assert not any(name.startswith("trunk.") for name in load_file(whole.model))


def test_the_processes_that_feed_a_gpu_draw_the_same_samples(labelled, tmp_path, one_thread, monkeypatch):
    recipe = QUICK | {"network": "lwdnet", "data": [{"path": labelled}], "simulated": 1, "crops_px": [128]}
    recipe |= {"steps": 6, "crops_per_scene": 2, "mixed_precision": False}
    alone = geocount.train(recipe | {"output": tmp_path / "a.safetensors"}, device="cpu", progress=False)
    monkeypatch.setattr(loop, "drawing_processes", lambda device: 2)
    forked = geocount.train(recipe | {"output": tmp_path / "b.safetensors"}, device="cpu", progress=False)
    torch.testing.assert_close(load_file(forked.model), load_file(alone.model), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "crop_px"), [("lwdnet", 128), ("tasselnetv4-vit-b", 128)])
def test_each_papers_recipe_runs(labelled, tmp_path, name, crop_px):
    recipe = read_recipe(REPOSITORY / f"models/paper-recipes/{name}.toml").model_dump() | QUICK
    sources = [{"path": labelled, "kind": kind} for kind in ("one", "another")]
    recipe |= {
        "data": sources,
        "steps": 2,
        "crops_px": [crop_px],
        "validation_crops": 1,
        "output": tmp_path / "a.safetensors",
    }
    training = geocount.train(recipe, progress=False)
    assert np.isfinite(training.history["loss"]).all()
    assert find_model(training.model).load_network().config.network in name
    training.model.unlink()


@pytest.mark.parametrize("name", ["tasselnetv4", "lwdnet-wheat"])
def test_bundled_recipes_use_only_training_sets(name):
    recipe = read_recipe(REPOSITORY / "models" / name / "recipe.toml")
    assert recipe.output == find_model(name).path
    assert all(catalog_entry(source.catalog).use == "training" and source.split is None for source in recipe.data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('network = "lwdnet"\nsimulated = 1\nstep = 3', "step: Extra inputs"),
        ("simulated = 1", "either network"),
        ('network = "lwdnet"', r"\[\[data\]\]"),
        ('network = "lwdnet"\nsimulated = 1\ncrops_px = [200]', "multiples of 16"),
        ("network = lwdnet", "line 2"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(f'output = "a.safetensors"\n{text}\n')
    with pytest.raises(RecipeError, match=message):
        geocount.train(tmp_path / "a.toml")


@given(seed=st.integers(0, 10_000))
def test_a_crops_target_lies_on_its_plants_however_it_is_turned(seed):
    corners = [(x, y) for x, y in lattice((96, 120), 19) if (x * 7 + y) % 3]
    image = Image.fromarray(np.moveaxis(dotted((96, 120), corners), 0, -1))
    scene = Scene(image, [Plants(np.array(corners) + DOT_PX / 2, np.full((len(corners), 2), 8.0))])
    sample = draw_sample(scene, TasselNetConfig(), 224, np.random.default_rng(seed))
    greenness = (sample.pixels @ [-0.5, 1, -0.5]).reshape(32, 7, 32, 7).mean(axis=(1, 3))
    density = sample.questions[0].density
    assert density.sum() < 1 or np.corrcoef(greenness.ravel(), density.ravel())[0, 1] > 0.35


@settings(max_examples=30)
@given(seed=st.integers(0, 10**6))
def test_simulated_fields_are_seeded_and_labelled_inside_their_picture(seed):
    scene, again = (random_scene(np.random.default_rng(seed)) for _ in range(2))
    assert scene.image.tobytes() == again.image.tobytes()
    for plants in scene.species:
        assert ((plants.xy >= 0) & (plants.xy <= scene.image.size) & (plants.sizes_wh > 0)).all()


def test_evaluate_scores_each_protocol_through_count(labelled, tmp_path):
    (labelled / "exemplars.csv").write_text(
        "draw,image,xmin,ymin,xmax,ymax\n" + "1,0.png,8,8,16,16\n" * 3 + "2,1.png,8,8,16,16\n"
    )
    rows = pd.read_csv(labelled / "images.csv").assign(split=["train", "train", "test", "train"])
    rows.to_csv(labelled / "images.csv", index=False)
    evaluation = geocount.evaluate(labelled)
    assert list(evaluation.metrics.index) == ["one-shot", "three-shot"]
    assert (
        evaluation.counts[["draw", "image", "true"]].to_numpy().tolist() == [["1", "2.png", 16], ["2", "2.png", 16]] * 2
    )
    (tmp_path / "boxes.csv").write_text(f"image,xmin,ymin,xmax,ymax\n{labelled}/1.png,8,8,16,16\n")
    direct = geocount.count(labelled / "2.png", exemplars=tmp_path / "boxes.csv").total
    assert evaluation.counts["counted"].iloc[-1] == pytest.approx(direct)
    evaluation.save_scatter(tmp_path / "scatter.png")
    assert Image.open(tmp_path / "scatter.png").width > 400


def test_evaluate_takes_labels_on_an_orthomosaic(lettuce):
    folder = lettuce.ortho.parent
    options = {"format": "vector", "images": lettuce.ortho, "regions": folder / "plots.geojson", "plant_px": 22}
    evaluation = geocount.evaluate(folder / "plants.geojson", shots=[3], **options)
    assert evaluation.counts["true"].sum() == 92
    assert evaluation.metrics["wca"].item() > 0.85
