"""TasselNetV4 against the authors' outputs, and its normalisers and visualisers."""

import argparse
import json
import os
import zlib

import numpy as np
import pytest
import torch
from support import on_map, shared

import geocount
from geocount.errors import ModelError
from geocount.nets.counters import normalise_by_guide, normalise_evenly, window_sums
from geocount.nets.tasselnet import PAPER_CONFIG, TasselNetConfig
from geocount.nets.visualisers import density_view, detection_view, pixels_per_plant
from geocount.nets.weights import find_model


def noise(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.from_numpy(values.astype(np.float32))


def seeded_tensor(name, shape):
    if name.startswith("pos_embed"):
        return 0.5 * noise(name, shape)
    if len(shape) > 1:
        return noise(name, shape) / np.sqrt(np.prod(shape[1:]))
    return name.endswith("weight") + 0.1 * noise(name, shape)


@pytest.fixture(scope="module")
def golden():
    return json.loads(shared("reference/tasselnetv4-golden.json").read_text())


@pytest.fixture(scope="module")
def checkpoint(golden, tmp_path_factory):
    """A file laid out like the authors', with the seeded weights behind the golden outputs."""
    path = tmp_path_factory.mktemp("authors") / "checkpoint.pth"
    state = {name: seeded_tensor(name, shape) for name, shape in golden["tensors"].items()}
    torch.save({"model": state, "epoch": 200, "args": argparse.Namespace(lr=1e-4)}, path)
    yield path
    path.unlink()


@torch.no_grad()
def test_the_vit_b_configuration_matches_the_authors_network(golden, checkpoint):
    network = find_model(checkpoint).load_network()
    image, crops = noise("image", (1, 3, 384, 384)), noise("exemplars", (1, 3, 3, 64, 64))
    for case in golden["cases"].values():
        sizes_wh = torch.tensor([case["box_sizes_wh"]], dtype=torch.float32)
        exemplars = network.encode_exemplars(crops[:, : sizes_wh.shape[1]], sizes_wh)
        prediction = network.predict(network.encode(image), image, exemplars)
        assert network.config.block_px(exemplars.longest_side_px) == case["block"]
        np.testing.assert_allclose(prediction.redundant[0], case["redundant"], atol=1e-3)
        np.testing.assert_allclose(prediction.match[0], case["match"], rtol=1e-3)
        assert normalise_evenly(prediction.redundant, case["block"] // 16).sum() == pytest.approx(
            case["count"], abs=1e-3
        )


def test_the_authors_checkpoint_runs_through_count(trial, checkpoint):
    result = trial.count(
        geocount.open_ortho(trial.ortho)[:, :150, :150],
        model=checkpoint,
        plots=None,
        exemplars=on_map([(60, 60, 90, 90)]),
    )
    assert np.isfinite(result.total)
    # Overlapping by twice a window's reach makes each kept token's normaliser that of the whole raster.
    assert (result.run["settings"]["cell_px"], result.run["settings"]["overlap_px"]) == (16, 128)


def test_pickled_code_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Payload()}, tmp_path / "a.pth")
    with pytest.raises(ModelError, match="pickled code"):
        find_model(tmp_path / "a.pth").load_network()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("window", [2, 4, 8])
def test_the_guided_normaliser_puts_each_plant_back_and_the_papers_does_not(window):
    plants = torch.zeros(1, 24, 24)
    plants[0, [0, 3, 12, 12, 23], [0, 20, 12, 13, 9]] = 1
    redundant = window_sums(plants, window)
    torch.testing.assert_close(normalise_by_guide(redundant, plants + 1e-9, window), plants, atol=1e-4, rtol=0)
    plants[0, 1:] = 0
    assert normalise_evenly(window_sums(plants, window), window).sum() < 0.6


@torch.no_grad()
def test_repeating_exemplars_changes_nothing():
    network = find_model("tasselnetv4").load_network()
    image, crop = noise("image", (1, 3, 112, 112)), noise("crop", (1, 1, 3, 70, 70))
    once, thrice, often = (
        network(image, network.encode_exemplars(crop.repeat(1, shots, 1, 1, 1), torch.full((1, shots, 2), 30.0))).log()
        for shots in (1, 3, 20)
    )
    torch.testing.assert_close(once, thrice, atol=1e-3, rtol=0)
    torch.testing.assert_close(often, thrice, atol=1e-3, rtol=0)


def test_the_visualisers_mark_the_best_matches():
    match = np.array([[0.1, 0.9, np.nan], [0.8, 0.2, 0.3]])
    assert detection_view(match, 2).tolist() == [[False, True, False], [True, False, False]]
    assert detection_view(match, 99).sum() == 5
    assert density_view(np.full((2, 3), 0.5), match, 1).tolist() == [[0, 0.5, 0], [0, 0, 0]]
    assert pixels_per_plant(PAPER_CONFIG, np.array([[32.0, 32.0]])) == 4 * 16**2
    assert pixels_per_plant(TasselNetConfig(), np.array([[35.0, 35.0]])) == 14**2


@pytest.mark.parametrize("view", ["density", "detection-like", "density-like"])
def test_each_view_lights_up_the_plants(trial, clean, view):
    overlay = clean(trial).plot(view).axes[1].images[-1].get_array()[..., 3] > 0.5
    assert 0.01 < overlay.mean() < 0.5
    alley = len(overlay) * 25 // 380
    assert not overlay[:alley].any()
