"""`open_ortho`, and counting arrays that the user has clipped or altered."""

import numpy as np
import pytest
import rioxarray
import xarray as xr
from rasterio.enums import ColorInterp
from support import CENTIMETRE, UTM, dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.errors import RasterError

LEFT_HALF = on_map([(0, 0, 120, 192)])


def test_open_ortho_is_lazy_and_georeferenced(dots):
    ortho = geocount.open_ortho(dots, chunks=100)
    assert ortho.chunks == ((3,), (100, 92), (100, 100, 40))
    assert ortho.rio.crs == UTM
    assert ortho.rio.transform().almost_equals(CENTIMETRE)
    expected = dotted((192, 240), lattice((192, 240)))
    np.testing.assert_array_equal(ortho.values, expected)
    np.testing.assert_array_equal(ortho.sel(band="green")[::-3, 7].values, expected[1, ::-3, 7])


@pytest.mark.parametrize(
    ("alter", "expected"),
    [
        (lambda ortho: ortho, 80),
        (lambda ortho: ortho.compute(), 80),
        (lambda ortho: ortho.isel(x=slice(120)), 40),
        (lambda ortho: ortho.rio.clip(LEFT_HALF.geometry, drop=False), 40),
        (lambda ortho: ortho.where(ortho.x < ortho.x[120]), 40),
        (lambda ortho: ortho / 255, 80),
        (lambda ortho: ortho.where(ortho.x < ortho.x[120]) + 5, 40),
        (lambda ortho: ortho.where(ortho.x < ortho.x[120], 0).astype("uint8"), 40),
        (lambda ortho: ortho.astype("uint16") * 257, 80),
        (lambda ortho: ortho.transpose("y", "x", "band"), 80),
        (lambda ortho: ortho.sel(band=["blue", "red", "green"]), 80),
        (lambda ortho: ortho.sortby("y"), 80),
    ],
)
def test_an_altered_array_is_counted_as_altered(dots, alter, expected):
    result = geocount.count(alter(geocount.open_ortho(dots)), model=stand_in(), plots=LEFT_HALF)
    assert result.total == pytest.approx(expected, abs=0.05)
    assert result.plots["count"][0] == pytest.approx(40, abs=0.05)


def test_edits_in_place_are_seen(dots):
    ortho = geocount.open_ortho(dots)
    ortho[:, :, 120:] = 0
    assert geocount.count(ortho, model=stand_in()).total == pytest.approx(40, abs=0.05)
    shifted = geocount.open_ortho(dots)
    shifted["x"] = shifted.x + 0.24
    assert geocount.count(shifted, model=stand_in(), plots=LEFT_HALF).plots["count"][0] == pytest.approx(32, abs=0.05)


def test_an_array_from_rioxarray_keeps_its_files_band_order(tmp_path):
    pixels = dotted((192, 240), lattice((192, 240)))[[1, 2, 0]]
    colours = {"colorinterp": [ColorInterp.green, ColorInterp.blue, ColorInterp.red]}
    array = rioxarray.open_rasterio(write_raster(tmp_path / "a.tif", pixels, attributes=colours))
    assert geocount.count(array, model=stand_in()).total == pytest.approx(80, abs=0.05)


def test_bands_picked_from_a_rioxarray_array_keep_their_meaning(tmp_path):
    red, green, blue = dotted((192, 240), lattice((192, 240)))
    names = {"descriptions": ("green", "blue", "red", "nir")}
    array = rioxarray.open_rasterio(
        write_raster(tmp_path / "a.tif", np.stack([green, blue, red, red]), attributes=names)
    )
    for picked in (array.sel(band=[3, 1, 2]), array[:3]):
        assert geocount.count(picked, model=stand_in()).total == pytest.approx(80, abs=0.05)


def test_rioxarrays_mask_of_single_bands_hides_no_plant(tmp_path):
    pixels = dotted((192, 240), lattice((192, 240)))
    pixels[2, pixels[1] > 200] = 0
    path = write_raster(tmp_path / "a.tif", pixels, nodata=0)
    masked, direct = (
        geocount.count(ortho, model=stand_in()) for ortho in (rioxarray.open_rasterio(path, masked=True), path)
    )
    assert masked.total == pytest.approx(direct.total)


def test_a_mosaic_clipped_to_a_plot_covers_it_and_not_its_neighbour(dots):
    plots = on_map([(27, 27, 75, 123), (75, 27, 123, 123)])
    table = geocount.count(
        geocount.open_ortho(dots).rio.clip(plots.geometry[:1], drop=False), model=stand_in(), plots=plots
    ).plots
    assert table["coverage"].tolist() == [1, 0]
    assert table["count"].isna().tolist() == [False, True]


def test_a_bare_array_is_a_photograph():
    array = xr.DataArray(dotted((192, 240), lattice((192, 240))), dims=("band", "y", "x"))
    assert geocount.count(array, model=stand_in()).total == pytest.approx(80, abs=0.05)


def test_an_array_with_columns_cut_out_is_refused(dots):
    with pytest.raises(RasterError, match="unevenly spaced"):
        geocount.count(geocount.open_ortho(dots).isel(x=np.r_[:50, 100:240]), model=stand_in())


def test_tiles_without_imagery_are_skipped_and_are_nan(dots):
    ortho = geocount.open_ortho(dots)
    result = geocount.count(ortho.where(ortho.x < ortho.x[48]), model=stand_in())
    assert result.run["tiles"] == {"in_grid": 48, "run": 12, "reused": 0}
    assert result.density[:, 6:].isnull().all()
    assert result.density[:, :6].notnull().all()


def test_plots_only_skips_tiles_and_changes_no_plot(dots):
    plots = on_map([(24, 24, 72, 72)])
    whole, part = (geocount.count(dots, model=stand_in(), plots=plots, plots_only=only) for only in (False, True))
    assert part.run["tiles"]["run"] <= 9 < whole.run["tiles"]["run"]
    assert part.plots["count"][0] == pytest.approx(whole.plots["count"][0])
    np.testing.assert_allclose(part.density, whole.density.where(part.density.notnull()), atol=1e-6)
