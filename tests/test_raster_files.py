"""Rasters as users' software writes them. Each is a variant of one scene, and must count like it."""

import subprocess
import sys

import numpy as np
import pyproj
import pytest
import rasterio.shutil
from affine import Affine
from rasterio.enums import ColorInterp, Resampling
from rasterio.warp import reproject
from support import REPOSITORY, SHARED, UTM, assert_same_plots, dotted, lattice, on_map, shared, stand_in, write_raster

import geocount
from geocount.errors import RasterError
from geocount.raster import files
from geocount.raster.ortho import as_imagery

RGBA = {"colorinterp": [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]}
COLLAR_PX = 40


def collared(pixels, transform, value):
    """The scene inside a border of one value, its alpha, and its transform."""
    border = ((0, 0), (COLLAR_PX,) * 2, (COLLAR_PX,) * 2)
    alpha = np.pad(np.full_like(pixels[:1], 255), border)
    moved = Affine(
        *tuple(transform)[:2],
        transform.c - COLLAR_PX * transform.a,
        *tuple(transform)[3:5],
        transform.f - COLLAR_PX * transform.e,
    )
    return np.pad(pixels, border, constant_values=value), alpha, moved


def collar_variants(pixels, transform):
    """Each kind of missing imagery: the bands, and the options to write them with."""
    black, alpha, _ = collared(pixels, transform, 0)
    white, green = np.where(alpha, black, 255), np.where(alpha, black, np.array([0, 200, 0], np.uint8)[:, None, None])
    floats, spare = green.astype(np.float32), black[:2] // 2
    six = {"descriptions": ("Red", "Green", "Blue", "Red edge", "NIR", "Alpha")}
    jpeg = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 95, "tiled": True}
    return {
        "pix4d": (np.vstack([green, alpha]), {"compress": "lzw", "blockysize": 1, "attributes": RGBA}),
        "odm": (np.vstack([green, alpha]), {"compress": "deflate", "tiled": True, "attributes": RGBA}),
        "alpha and nodata": (np.vstack([green, alpha]), {"nodata": 0, "attributes": RGBA}),
        "float alpha": (np.vstack([floats, alpha]), {"attributes": RGBA}),
        "untagged alpha": (np.vstack([green, alpha]).astype(np.uint16), {}),
        "six bands with alpha": (np.vstack([green, spare, alpha]), {"attributes": six}),
        "jpeg with a mask": (black, jpeg | {"mask": alpha[0]}),
        "nodata 0": (black, {"nodata": 0}),
        "nodata 255": (white, {"nodata": 255}),
        "nodata -10000": (np.where(alpha, floats, -10000), {"nodata": -10000}),
        "nan": (np.where(alpha, floats, np.nan), {}),
        "undeclared black": (black, {}),
        "undeclared white": (white, {}),
        "undeclared white with opaque alpha": (np.vstack([white, np.full_like(alpha, 255)]), {"attributes": RGBA}),
        "undeclared white with nodata 0": (white, {"nodata": 0}),
        "undeclared black with nodata 255": (black, {"nodata": 255}),
        "undeclared black in jpeg": (black, jpeg),
    }


@pytest.mark.parametrize("name", collar_variants(dotted((8, 8), []), Affine.identity()))
def test_missing_imagery_is_found(trial, tmp_path, name):
    pixels, transform, crs = trial.read()
    bands, options = collar_variants(pixels, transform)[name]
    _, alpha, moved = collared(pixels, transform, 0)
    imagery = as_imagery(write_raster(tmp_path / "a.tif", bands, moved, crs, **options))
    rgb, valid = imagery.read(*(slice(0, side) for side in alpha.shape[1:]))
    # Where only its colour marks a collar, pixels of that colour beside it go with it.
    by_colour = name in ("nodata 0", "nodata 255") or "undeclared" in name
    assert valid[alpha[0] > 0].mean() >= (0.999 if by_colour else 1)
    assert valid[alpha[0] == 0].mean() < (0.01 if "jpeg" in name else 1e-9)
    assert np.abs(imagery.levels.to_bytes(rgb)[:, alpha[0] > 0] - pixels.reshape(3, -1).astype(int)).mean() < 3


@pytest.mark.parametrize("name", ["pix4d", "jpeg with a mask", "undeclared white", "undeclared black in jpeg"])
def test_a_collar_loses_no_plant_and_invents_none(lettuce, clean, tmp_path, name):
    pixels, transform, crs = lettuce.read()
    bands, options = collar_variants(pixels, transform)[name]
    result = lettuce.count(write_raster(tmp_path / "a.tif", bands, collared(pixels, transform, 0)[2], crs, **options))
    # A collar moves the tile grid, and the model then half sees one more plant between two that touch.
    assert_same_plots(result, clean(lettuce), 0, plants=0.9)
    assert np.isclose(result.plots["count"], clean(lettuce).plots["count"], rtol=0.001).sum() >= 5
    assert result.total == pytest.approx(clean(lettuce).total, rel=0.03)


def near_infrared(pixels):
    return pixels[1:2] // 2 * (pixels[1:2] > pixels[:1])


ENCODINGS = {
    "8 bits in uint16": (lambda pixels: pixels.astype(np.uint16), {}),
    "12 bits": (lambda pixels: pixels.astype(np.uint16) * 16, {"bigtiff": "yes"}),
    "reflectance times 10000": (lambda pixels: pixels.astype(np.uint16) * 20, {}),
    "14 bits": (lambda pixels: pixels.astype(np.uint16) * 64, {}),
    "float 0 to 255": (lambda pixels: pixels.astype(np.float32), {}),
    "dark reflectance": (lambda pixels: pixels / np.float32(3000), {}),
    "narrow histogram": (lambda pixels: pixels.astype(np.uint16) * 6 + 7000, {}),
    "narrow bytes": (lambda pixels: pixels // 4 + 90, {}),
    "scale and offset": (
        lambda pixels: pixels.astype(np.uint16) * 40 + 1000,
        {"attributes": {"scales": (1 / 10200,) * 3, "offsets": (-1000 / 10200,) * 3}},
    ),
    "webp": (lambda pixels: pixels, {"compress": "webp", "webp_level": 90, "tiled": True}),
    "nir tagged as alpha": (lambda pixels: np.vstack([pixels, near_infrared(pixels)]), {"attributes": RGBA}),
    "multispectral": (
        lambda pixels: np.vstack([pixels[::-1], near_infrared(pixels), near_infrared(pixels)]),
        {"attributes": {"descriptions": ("Blue-475", "Green-560", "Red-668", "Red edge-717", "NIR-842")}},
    ),
    "nodata in single bands": (lambda pixels: np.where(pixels < 70, 0, pixels), {"nodata": 0}),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_an_encoding_counts_like_the_clean_file(lettuce, clean, tmp_path, name):
    (convert, options), (pixels, transform, crs) = ENCODINGS[name], lettuce.read()
    result = lettuce.count(write_raster(tmp_path / "a.tif", convert(pixels), transform, crs, **options))
    # Low contrast in bytes is left as it is, and brings out the same doubtful plant as a collar does.
    assert_same_plots(result, clean(lettuce), 0.03, plants=0.9 * (name == "narrow bytes"))
    assert (result.plots["coverage"] > 0.999).all()


@pytest.mark.parametrize("name", ["rotated", "south up", "oblong pixels"])
def test_another_pixel_grid_counts_like_the_clean_file(lettuce, clean, tmp_path, name):
    pixels, transform, crs = lettuce.read()
    x, y = transform.c, transform.f
    grid, shape = {
        "rotated": (Affine(0.008, 0.006, x - 1.7, 0.006, -0.008, y - 1.2), (560, 580)),
        "south up": (Affine(0.01, 0, x, 0, 0.01, y - 3.27), (327, 447)),
        "oblong pixels": (Affine(0.005, 0, x, 0, -0.0125, y), (262, 894)),
    }[name]
    warped = np.zeros((3, *shape), np.uint8)
    reproject(pixels, warped, transform, src_crs=crs, dst_transform=grid, dst_crs=crs, resampling=Resampling.cubic)
    path = write_raster(tmp_path / "a.tif", warped, grid, crs, nodata=0)
    assert_same_plots(lettuce.count(path, out=tmp_path / "out"), clean(lettuce), 0.03)
    assert_same_plots(lettuce.count(geocount.open_ortho(path)[:, 9:, 7:]), clean(lettuce), 0.03)


def assert_counts_dots(ortho, **options):
    result = geocount.count(ortho, model=stand_in(), plots=on_map([(0, 0, 120, 96)]), **options)
    assert (result.total, result.plots["count"][0]) == pytest.approx((80, 20), abs=0.05)
    return result


def test_a_vrt_a_world_file_an_external_mask_and_a_compound_crs(dots, tmp_path):
    pixels = dotted((192, 240), lattice((192, 240)))
    rasterio.shutil.copy(dots, tmp_path / "mosaic.vrt", driver="VRT")
    assert_counts_dots(tmp_path / "mosaic.vrt")
    write_raster(tmp_path / "world.png", pixels, driver="PNG", worldfile="yes")
    (tmp_path / "world.png.aux.xml").unlink()
    assert assert_counts_dots(tmp_path / "world.png").plots["area_m2"].isna().all()
    (tmp_path / "world.prj").write_text(pyproj.CRS(UTM).to_wkt("WKT1_ESRI"))
    assert assert_counts_dots(tmp_path / "world.png").plots["area_m2"][0] == pytest.approx(1.153, abs=0.001)
    assert_counts_dots(write_raster(tmp_path / "compound.tif", pixels, crs="EPSG:32632+5773"))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write_raster(tmp_path / "masked.tif", pixels, mask=np.indices((192, 240))[1] < 120)
    assert (tmp_path / "masked.tif.msk").exists()
    assert geocount.count(tmp_path / "masked.tif", model=stand_in()).total == pytest.approx(40, abs=0.05)


def test_one_file_per_band(tmp_path):
    red, green, blue = dotted((192, 240), lattice((192, 240)))[:, None]
    bands = {"blue": blue, "green": green, "nir": red // 2, "red edge": red // 3, "red": red}
    assert_counts_dots([write_raster(tmp_path / f"Green_Farm_{name}.tif", band) for name, band in bands.items()])
    numbered = [write_raster(tmp_path / f"B{number}.tif", band) for number, band in enumerate((green, blue, red), 2)]
    with pytest.raises(RasterError, match="--bands"):
        geocount.open_ortho(numbered)
    assert_counts_dots(numbered, bands="3,1,2")


def test_saturated_plants_are_not_nodata(tmp_path):
    pixels = dotted((192, 240), [])
    pixels[:, 50:60, 50:60] = 255
    assert as_imagery(write_raster(tmp_path / "a.tif", pixels, nodata=255)).read(slice(0, 192), slice(0, 240))[1].all()


def test_a_hole_of_zeros_is_a_gap_and_white_mulch_is_not(tmp_path):
    pixels = dotted((192, 240), [])
    pixels[:, 48:96, 48:96], pixels[:, :, 144:200] = 0, 255
    plots = on_map([(48, 48, 96, 96), (144, 0, 200, 192)])
    result = geocount.count(write_raster(tmp_path / "a.tif", pixels), model=stand_in(), plots=plots)
    assert result.plots["flags"].tolist() == ["no_imagery", ""]


def test_a_large_png_is_decoded_once(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_SEQUENTIAL_PIXELS", 1000)
    ortho = geocount.open_ortho(write_raster(tmp_path / "a.png", dotted((192, 240), lattice((192, 240))), driver="PNG"))
    (tmp_path / "a.png").unlink()
    assert_counts_dots(ortho)


def test_imagery_that_the_sample_misses_is_still_found(tmp_path):
    pixels = np.zeros((4, 1600, 1600), np.uint8)
    pixels[:3, 128:176, 128:176], pixels[3, 128:176, 128:176] = dotted((48, 48), [(20, 20)]), 255
    pixels[1, :64] = 200
    result = geocount.count(write_raster(tmp_path / "a.tif", pixels, attributes=RGBA), model=stand_in(256, 32))
    assert result.total == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("driver", ["GTiff", "JPEG", "PNG"])
def test_a_truncated_file_is_refused(tmp_path, driver):
    path = write_raster(tmp_path / "cut", dotted((400, 400), []), driver=driver)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(RasterError, match="Cannot read"):
        geocount.count(path, model=stand_in())


@pytest.fixture
def server(dots, tmp_path):
    (tmp_path / "bucket").mkdir()
    rasterio.shutil.copy(dots, tmp_path / "bucket/cog.tif", driver="COG")
    command = [sys.executable, REPOSITORY / "tests/range_server.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        yield f"127.0.0.1:{process.stdout.readline().strip()}"
        process.kill()


def test_a_cog_over_http_and_s3_without_leaking_its_signature(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    result = assert_counts_dots(f"http://{server}/bucket/cog.tif?signature=secret")
    assert "secret" not in str(result.run)
    with pytest.raises(RasterError, match=r"gone\.tif") as caught:
        geocount.open_ortho(f"http://user:a@secret@{server}/gone.tif?signature=secret")
    assert "secret" not in str(caught.value)
    settings = {"S3_ENDPOINT": server, "HTTPS": "NO", "VIRTUAL_HOSTING": "FALSE", "NO_SIGN_REQUEST": "YES"}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert_counts_dots("s3://bucket/cog.tif")


REFUSED = {
    "all-nodata.tif": "no valid pixel",
    "cog_gcps_ovr.tif": "control points",
    "elevation.tif": "elevation",
    "geomatrix.tif": "1 band",
    "test_multispectral.tif": "--bands",
}
# Bounds on the share without imagery, for files whose own mask hides real pixels.
MISSING = {"nir-tagged-alpha.tif": (0, 0), "nodata-255-in-bright-pixels.tif": (0, 0.001)}


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(SHARED.glob("data/scenes/*/*")) if path.suffix in (".tif", ".jpg")],
    ids=lambda path: path.name,
)
def test_every_real_scene_is_counted_or_refused_with_its_cause(path):
    if path.name in REFUSED:
        with pytest.raises(RasterError, match=REFUSED[path.name]):
            geocount.open_ortho(path)
        return
    result = geocount.count(path, model=stand_in(256, 32))
    imagery = as_imagery(path)
    rgb, valid = imagery.read(*(slice(0, side) for side in imagery.grid.shape_yx))
    assert np.isfinite(result.total)
    assert 40 < imagery.levels.to_bytes(rgb)[:, valid].mean() < 200
    low, high = MISSING.get(path.name, (0, 0.9))
    assert low <= 1 - valid.mean() <= high


def test_the_orchards_unmasked_collar_is_found():
    imagery = as_imagery(shared("data/scenes/orchard-mercator/ortho.tif"))
    rgb, valid = imagery.read(slice(0, 2048), slice(0, 2048))
    black = rgb.max(axis=0) == 0
    assert black.mean() > 0.01
    assert valid[black].mean() < 0.01
    assert valid[rgb.max(axis=0) > 30].all()
