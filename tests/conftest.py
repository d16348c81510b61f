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


@pytest.fixture(scope="session")
def wheat(tmp_path_factory):
    """Two real photographs of wheat side by side, as an orthomosaic with 1 mm pixels."""
    labels = shared("data/train/wheat/images.csv").read_text().splitlines()
    names = sorted(line.split(",")[0] for line in labels if ",test,ethz_1," in line)[:2]
    pixels = np.hstack([np.asarray(Image.open(shared(f"data/train/wheat/images/{name}"))) for name in names])
    transform = Affine(0.001, 0, 500_000, 0, -0.001, 5_400_000)
    path = write_raster(tmp_path_factory.mktemp("wheat") / "wheat.tif", np.moveaxis(pixels, -1, 0), transform)
    return Field("lwdnet-wheat", path, on_map([(70, 60, 512, 452), (512, 60, 954, 452)], transform))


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
