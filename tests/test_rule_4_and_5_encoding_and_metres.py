"""Encoding changes nothing, and metres are ground metres."""

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from support import assert_same_plots, dotted, lattice, on_map, shared, stand_in, write_raster

import geocount
from geocount.raster.ortho import as_imagery


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda pixels: pixels.astype(np.uint16) * 257, {"tiled": True}),
        (lambda pixels: pixels.astype(np.float32) / 255, {"blockysize": 1}),
        (lambda pixels: pixels[::-1], {"attributes": {"descriptions": ("Blue", "Green", "Red")}}),
    ],
    ids=["16 bits in tiles", "floats in strips", "BGR"],
)
def test_bit_depth_band_order_and_layout_change_no_count(field, clean, tmp_path, convert, options):
    pixels, transform, crs = field.read()
    result = field.count(write_raster(tmp_path / "a.tif", convert(pixels), transform, crs, **options))
    assert_same_plots(result, clean(field), 0.005)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "+proj=utm +zone=32 +datum=WGS84 +units=us-ft"])
def test_another_crs_gives_the_same_counts_and_areas(wide_field, clean, crs):
    ortho = geocount.open_ortho(wide_field.ortho).rio.reproject(crs, resampling=rasterio.enums.Resampling.cubic)
    result, reference = wide_field.count(ortho), clean(wide_field)
    assert_same_plots(result, reference, 0.03)
    np.testing.assert_allclose(result.plots["area_m2"], reference.plots["area_m2"], rtol=1e-4)


def test_clipping_moves_interior_plots_by_under_two_percent(wide_field, clean):
    clipped = geocount.open_ortho(wide_field.ortho).isel(x=slice(17, -11), y=slice(13, -19))
    assert_same_plots(wide_field.count(clipped), clean(wide_field), 0.02)


def test_a_bright_roof_moves_interior_plots_by_under_two_percent(field, tmp_path):
    pixels, transform, crs = field.read()
    reflectance = pixels / np.float32(2550)
    without = field.count(write_raster(tmp_path / "a.tif", reflectance, transform, crs))
    reflectance[:, :30, :110] = 0.9
    assert_same_plots(field.count(write_raster(tmp_path / "b.tif", reflectance, transform, crs)), without, 0.02)


def test_the_exposure_travels_with_a_clipped_array(tmp_path):
    pixels = dotted((192, 240), lattice((192, 240))).astype(np.uint16) * 16
    pixels[:, :, :48] //= 2
    ortho = geocount.open_ortho(write_raster(tmp_path / "a.tif", pixels))
    shaded = geocount.count(ortho.isel(x=slice(48)), model=stand_in())
    assert shaded.run["settings"]["white_level"] == ortho.attrs["white_level"] == 4095


@pytest.mark.parametrize(
    ("crs", "step"),
    [("EPSG:32632", 0.01), ("EPSG:4326", 1.2e-7), ("EPSG:3395", 0.02), ("EPSG:3857", 0.02), ("EPSG:2263", 0.03)],
)
def test_areas_and_densities_are_in_ground_metres(tmp_path, crs, step):
    longitude, latitude = (-74, 40.7) if crs == "EPSG:2263" else (9, 60)
    x, y = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(longitude, latitude)
    transform = Affine(step, 0, x, 0, -step, y)
    path = write_raster(tmp_path / "a.tif", dotted((192, 240), lattice((192, 240))), transform, crs)
    plots = on_map([(0, 0, 240, 192)], transform, crs)
    geodesic_m2 = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(plots.to_crs("EPSG:4326").geometry[0])[0])

    result = geocount.count(path, model=stand_in(), plots=plots)
    assert result.plots["area_m2"][0] == pytest.approx(geodesic_m2, rel=1e-3)
    assert result.plots["density_m2"][0] == pytest.approx(result.total / geodesic_m2, rel=1e-3)
    assert float(result.density_m2.mean()) == pytest.approx(result.total / geodesic_m2, rel=1e-3)


def test_a_real_mercator_orchard_has_smaller_pixels_than_its_map_says():
    grid = as_imagery(shared("data/scenes/orchard-mercator/ortho.tif")).grid
    assert grid.transform.a**2 / grid.pixel_size_m.prod() == pytest.approx(1.66, abs=0.01)


def test_a_photograph_has_no_square_metres(tmp_path):
    path = write_raster(tmp_path / "a.png", dotted((192, 240), lattice((192, 240))), None, None, driver="PNG")
    result = geocount.count(
        path, model=stand_in(), plots=on_map([(0, 0, 120, 96)], Affine.identity(), None), out=tmp_path / "out"
    )
    assert result.plots["count"][0] == pytest.approx(20, abs=0.01)
    assert result.density_m2 is None
    assert result.plots[["area_m2", "density_m2"]].isna().all(axis=None)
    with rasterio.open(tmp_path / "out/density.tif") as file:
        assert file.descriptions[0] == "plants per pixel"
