"""Adapting, with short fits. benchmarks/adapt.py measures the full ones."""

import json
import shutil
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import CENTIMETRE, assert_same_plots, on_map, write_raster
from typer.testing import CliRunner

import geocount
from geocount.cli import app
from geocount.engine import runners
from geocount.errors import GeocountError
from geocount.nets.weights import find_model
from geocount.training.adapt.blocks import FOLDS, spatial_blocks
from geocount.training.adapt.candidates import choose
from geocount.training.adapt.fitting import Fitter
from geocount.training.adapt.regions import ClickedFlight, Region
from geocount.training.simulate import forms, ground
from geocount.training.simulate.fields import photograph
from geocount.training.simulate.planting import Stand, plant

SIZE_WH = (880, 440)
CLICKED = [(0, 0, 220, 330), (220, 0, 440, 330)]
BARE = (0, 345, 440, 440)
PLOTS = [*CLICKED, (440, 0, 660, 330), (660, 0, 880, 330)]
QUICK = {"effort": 0.03, "model": "tasselnetv4", "progress": False}


def simulated_flight(path, plant_px=32):
    """Two sizes of one rosette in turn, which three boxes cannot tell apart. Only the large ones are the crop."""
    rng = np.random.default_rng(3)
    image = ground.soil(rng, SIZE_WH, 0, np.array([130, 105, 80], np.float32))
    xy = rng.permutation(np.mgrid[22:880:44, 28:330:55].reshape(2, -1).T) + rng.normal(0, 1.5, (120, 2))
    form = forms.rosette(rng, np.array([96, 150, 58], np.float32))
    stands = [Stand(form, xy[:85], np.full(85, plant_px)), Stand(form, xy[85:], np.full(35, 0.65 * plant_px))]
    crop, _ = plant(image, stands, rng)
    return write_raster(path, np.moveaxis(np.asarray(photograph(image, rng, 1)), -1, 0)), crop


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    ortho, crop = simulated_flight(tmp_path_factory.mktemp("flight") / "ortho.tif")
    inputs = {
        "points": on_map(shapely.points(crop.xy[crop.xy[:, 0] < 440])),
        "regions": on_map([*CLICKED, BARE]),
        "exemplars": on_map(crop.boxes_xyxy[:3]),
    }
    true = np.array([shapely.contains_xy(shapely.box(*box), crop.xy).sum() for box in PLOTS])
    return ortho, inputs, true


@pytest.fixture(scope="module")
def adapted(flight):
    ortho, inputs, _ = flight
    with pytest.MonkeyPatch.context() as patch:
        # The fit is short already, and must be as long on every CPU.
        patch.setattr("geocount.training.adapt.candidates.FLOAT32_SHARE", 1)
        return geocount.adapt(ortho, out=ortho.with_name("crop.safetensors"), **inputs, **QUICK | {"effort": 0.15})


def count(ortho, adapted, **options):
    return geocount.count(ortho, plots=on_map(PLOTS), model=adapted.model, progress=False, **options)


def read(ortho):
    with rasterio.open(ortho) as file:
        return file.read()


def test_adapting_learns_what_was_clicked_and_says_by_how_much(flight, adapted):
    ortho, inputs, true = flight
    before = geocount.count(ortho, exemplars=inputs["exemplars"], plots=on_map(PLOTS), progress=False).plots["count"]
    after = count(ortho, adapted).plots
    assert np.abs(before - true)[2:].sum() > 8
    assert np.abs(after["count"] - true)[2:].sum() < 3
    assert adapted.errors["mae"].iloc[1] < adapted.errors["mae"].iloc[0] / 2
    assert "before adapting" in adapted.summary()
    assert adapted.model.stat().st_size < 15e6

    assert ((after["count_low"] <= true) & (true <= after["count_high"])).all()
    assert set(after["evidence"]) == {"cross_validation"}
    assert set(after["flags"]) == {""}
    assert after["label_next"].notna().tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("clicks_by_region", "fast_error", "is_fast_kept"),
    [([9, 9, 9], 10.4, True), ([9, 9, 9], 11, False), ([27], 9, False), ([14, 13, 0], 10, False), ([27], 7, True)],
)
def test_the_faster_network_wins_a_tie_only_across_regions(clicks_by_region, fast_error, is_fast_kept):
    blocks = [SimpleNamespace(region=region, clicked=clicked) for region, clicked in enumerate(clicks_by_region)]
    general, fast = (
        SimpleNamespace(fits=[None] * FOLDS, score=SimpleNamespace(local_error=error, counted=blocks))
        for error in (10, fast_error)
    )
    assert choose([general, fast]) is (fast if is_fast_kept else general)


def test_the_interval_follows_the_flight_through_another_encoding_and_a_clip(flight, adapted, tmp_path):
    deep = write_raster(tmp_path / "deep.tif", read(flight[0]).astype(np.uint16) * 257)
    lossy = write_raster(tmp_path / "lossy.tif", read(flight[0]), compress="jpeg", photometric="ycbcr", tiled=True)
    clip = geocount.open_ortho(flight[0]).isel(x=slice(443, None))
    for ortho in (deep, lossy, clip):
        assert "count_low" in count(ortho, adapted).plots


def test_a_later_flight_under_the_same_name_is_unchecked(flight, adapted, tmp_path):
    later, _ = simulated_flight(tmp_path / "ortho.tif", plant_px=37)
    result = count(later, adapted)
    assert "count_low" not in result.plots
    assert "unchecked" in result.summary()


def test_another_scale_has_no_interval_and_says_why(flight, adapted):
    result = count(flight[0], adapted, exemplars=flight[1]["exemplars"].scale(1.2, 1.2))
    assert "count_low" not in result.plots
    assert "another scale" in result.run["warnings"][0]
    assert "count_low" in count(flight[0], adapted, exemplars=flight[1]["exemplars"]).plots


def test_the_file_carries_its_ground_scale_to_other_pixels(flight, adapted, tmp_path):
    finer = Image.fromarray(np.moveaxis(read(flight[0]), 0, -1)).resize((1760, 880), Image.Resampling.BICUBIC)
    path = write_raster(tmp_path / "fine.tif", np.moveaxis(np.asarray(finer), -1, 0), CENTIMETRE * Affine.scale(0.5))
    assert_same_plots(count(path, adapted), count(flight[0], adapted), 0.02, plants=0.5)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_plot_of_something_else_is_flagged(flight, adapted, tmp_path, monkeypatch, compiled):
    monkeypatch.setattr(runners, "COMPILE_FROM_TILES", 1 if compiled else 10**9)
    rng = np.random.default_rng(0)
    other = ground.soil(rng, (220, 330), 0, np.array([130, 105, 80], np.float32))
    plant(other, [Stand(forms.cereal(rng), rng.uniform(0, (220, 330), (90, 2)), np.full(90, 45))], rng)
    pixels = read(flight[0])
    pixels[:, :330, 660:] = np.moveaxis(np.asarray(photograph(other, rng, 1)), -1, 0)
    flags = count(write_raster(tmp_path / "weedy.tif", pixels), adapted).plots["flags"]
    assert flags.tolist() == ["", "", "", "unfamiliar"]


def test_the_command_adapts_on_two_flights_without_exemplars(flight, tmp_path):
    ortho, inputs, true = flight
    later, _ = simulated_flight(tmp_path / "later.tif", plant_px=42)
    for name in ("points", "regions"):
        inputs[name].to_crs("EPSG:4326").to_file(tmp_path / f"{name}.gpkg")
    model = tmp_path / "new" / "crop.safetensors"
    arguments = [ortho, later, *["--points", tmp_path / "points.gpkg"] * 2, "--regions", tmp_path / "regions.gpkg"]
    arguments = ["adapt", *arguments, "--effort", "0.03", "-o", model]
    output = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    for line in ("tasselnetv4, before adapting", "tasselnetv4, adapted", "lwdnet-base, adapted", "Kept"):
        assert line in output
    sizes = [record.plant_size for record in find_model(model).adaptation.flights]
    assert sizes == pytest.approx([0.32, 0.42], rel=0.45)
    for each, size in zip((ortho, later), sizes, strict=True):
        result = geocount.count(each, plots=on_map(PLOTS), model=model)
        assert result.run["settings"]["plant_px"] == pytest.approx(100 * size, rel=0.01)
        assert "count_low" in result.plots
        assert result.total == pytest.approx(true.sum(), rel=0.3)


def test_a_labelled_set_adapts_lwdnet_and_is_evaluated_with_intervals(flight, tmp_path):
    _, crop = simulated_flight(tmp_path / "a.tif")
    (tmp_path / "set/images").mkdir(parents=True)
    picture, labels = Image.fromarray(np.moveaxis(read(flight[0]), 0, -1)), []
    for index, left in enumerate((0, 440)):
        picture.crop((left, 0, left + 440, 440)).save(tmp_path / f"set/images/{index}.png")
        labels += [(f"{index}.png", x - left, y) for x, y in crop.xy if left <= x < left + 440]
    pd.DataFrame(labels, columns=["image", "x", "y"]).to_csv(tmp_path / "set/labels.csv", index=False)
    (tmp_path / "set/images.csv").write_text("image,split\n0.png,adapt\n1.png,test\n")
    x, y = labels[0][1:]
    (tmp_path / "set/exemplars.csv").write_text(f"image,xmin,ymin,xmax,ymax\n0.png,{x - 16},{y - 16},{x + 16},{y + 16}")

    result = geocount.adapt(tmp_path / "set", out=tmp_path / "m.safetensors", model="lwdnet-base", effort=0.08)
    metrics = geocount.evaluate(tmp_path / "set", model=result.model).metrics.loc["adapted"]
    assert metrics["f1"] > 0.9
    assert metrics["interval_width"] > 1
    assert geocount.count(tmp_path / "set/images/0.png", model=result.model).run["evidence"]["source"] != "unchecked"
    assert geocount.count(tmp_path / "set/images/1.png", model=result.model).run["evidence"]["source"] == "unchecked"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda inputs: {"points": inputs["points"][:12]}, "too few clicks: 12"),
        (lambda inputs: {"regions": on_map(CLICKED[:1])}, r"\d+ of the \d+ clicks .* lie outside every region"),
        (lambda inputs: {"regions": on_map(PLOTS[:3])}, "Region 3 of the regions table has no clicks, but about"),
        (lambda inputs: {"regions": on_map(PLOTS[:3]), "model": "lwdnet-wheat"}, "Region 3 .* has no clicks"),
        (lambda inputs: {"regions": None}, "needs --points, .* and --regions"),
        (lambda inputs: {"regions": inputs["points"]}, "Draw the regions as polygons"),
        (lambda inputs: {"points": [inputs["points"]] * 2}, "1 flights, 2 sets of points"),
        (lambda inputs: {"effort": 0}, "effort"),
    ],
)
def test_bad_clicks_are_refused_before_any_fit(flight, tmp_path, monkeypatch, change, message):
    monkeypatch.setattr(Fitter, "fit", lambda *_: pytest.fail("a fit ran"))
    with pytest.raises(GeocountError, match=message):
        geocount.adapt(flight[0], out=tmp_path / "m.safetensors", **QUICK | flight[1] | change(flight[1]))
    assert not list(tmp_path.iterdir())


def test_stray_double_and_forgotten_clicks_are_reported(flight, tmp_path, caplog):
    ortho, inputs, _ = flight
    extra = on_map(shapely.points([(700, 400), (500, 28)]))
    points = gpd.GeoDataFrame(pd.concat([inputs["points"], inputs["points"][:2], extra]))
    changed = {"points": points, "regions": on_map(PLOTS[:3])}
    result = geocount.adapt(ortho, out=tmp_path / "m.safetensors", **inputs | changed, **QUICK)
    assert "1 of the" in caplog.text
    assert "2 clicks in the points table are on top of another" in caplog.text
    assert result.errors["plants"].iloc[0] == len(inputs["points"]) + 1
    assert "Region 3" in result.warnings[0]


def test_earlier_files_are_safe_and_adapted_models_are_no_start(flight, adapted, tmp_path):
    ortho, inputs, _ = flight
    with pytest.raises(GeocountError, match="--overwrite"):
        geocount.adapt(ortho, out=adapted.model, **inputs, **QUICK)
    with pytest.raises(GeocountError, match="is an input"):
        geocount.adapt(ortho, out=ortho, overwrite=True, **inputs, **QUICK)
    with pytest.raises(GeocountError, match="adapted already"):
        geocount.adapt(ortho, out=tmp_path / "m.safetensors", **inputs, model=adapted.model)
    with pytest.raises(GeocountError, match="only a starting point"):
        geocount.count(ortho, model="lwdnet-base")


def test_the_file_needs_nothing_else_and_holds_no_folder_names(flight, adapted, tmp_path):
    moved = shutil.copy(adapted.model, tmp_path / "renamed.safetensors")
    assert geocount.count(flight[0], model=moved).total == pytest.approx(count(flight[0], adapted).total)
    assert json.dumps(str(flight[0].parent))[1:-1].encode() not in moved.read_bytes()


@given(st.integers(30, 400), st.integers(1, 4), st.integers(0, 10**6))
def test_blocks_share_out_every_click_and_all_the_ground(clicks, region_count, seed):
    xy = np.random.default_rng(seed).uniform(0, (500 * region_count, 300), (clicks, 2))
    regions = [Region("", shapely.box(500 * index, 0, 500 * index + 500, 300)) for index in range(region_count)]
    blocks = spatial_blocks([ClickedFlight(None, regions, xy, [])], folds_per_flight=True)
    assert [shapely.contains_xy(block.outline, xy).sum() for block in blocks] == [block.clicked for block in blocks]
    assert sum(block.clicked for block in blocks) == clicks
    assert sum(block.outline.area for block in blocks) == pytest.approx(150_000 * region_count)
    assert min(sum(block.clicked for block in blocks if block.fold == fold) for fold in range(FOLDS)) > clicks / 10
