import os

import geopandas as gpd
import numpy as np
import pytest
from affine import Affine
from hypothesis import settings
from PIL import Image
from support import Field, dotted, lattice, on_map, shared, write_raster

from geocount.training.simulate.trial import simulate_trial

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def trial(tmp_path_factory):
    """A simulated trial of three plots."""
    files = simulate_trial(tmp_path_factory.mktemp("trial"), seed=1, plots_xy=(3, 1))
    return Field("tasselnetv4", files.ortho, gpd.read_file(files.plots), files.exemplars)


def wheat_mosaic(folder, across, down):
    """Real photographs of wheat side by side, as an orthomosaic with 1 mm pixels and two plots."""
    labels = shared("data/train/wheat/images.csv").read_text().splitlines()
    names = iter(sorted(line.split(",")[0] for line in labels if ",test,ethz_1," in line))
    images = shared("data/train/wheat/images")
    pixels = np.vstack([np.hstack([Image.open(images / next(names)) for _ in range(across)]) for _ in range(down)])
    height, width, _ = pixels.shape
    transform = Affine(0.001, 0, 500_000, 0, -0.001, 5_400_000)
    path = write_raster(folder / "wheat.tif", np.moveaxis(pixels, -1, 0), transform)
    plots = [(70, 60, width / 2, height - 66), (width / 2, 60, width - 70, height - 66)]
    return Field("lwdnet-wheat", path, on_map(plots, transform))


@pytest.fixture(scope="session")
def wheat(tmp_path_factory):
    return wheat_mosaic(tmp_path_factory.mktemp("wheat"), 2, 1)


@pytest.fixture(scope="session")
def wide_wheat(tmp_path_factory):
    """Plots of about 360 heads, as in a trial. Among a few dozen, one doubtful head is already 2%."""
    return wheat_mosaic(tmp_path_factory.mktemp("wheat"), 4, 3)


@pytest.fixture(scope="session", params=["trial", "wide_wheat"])
def wide_field(request):
    """One scene for each network, for rules that move the tile grid."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def lettuce():
    folder = shared("data/scenes/lettuce")
    plots = gpd.read_file(folder / "plots.geojson")
    return Field("tasselnetv4", folder / "ortho.tif", plots, folder / "exemplars.geojson")


@pytest.fixture(scope="session", params=["trial", "wheat"])
def field(request):
    """One scene for each network."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def clean():
    """The count of an untouched field, computed once."""
    results = {}

    def result_for(field, **options):
        key = (field.ortho, *options.items())
        if key not in results:
            results[key] = field.count(**options)
        return results[key]

    return result_for


@pytest.fixture
def dots(tmp_path):
    """A raster of 10 × 8 dots for the stand-in counter, 240 × 192 pixels."""
    return write_raster(tmp_path / "dots.tif", dotted((192, 240), lattice((192, 240))))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs QGIS, Chromium and R, so there a test that would skip for want of one fails."""
    report = yield
    if report.skipped and os.environ.get("GEOCOUNT_REQUIRE_PROGRAMS") and "is not installed" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report
