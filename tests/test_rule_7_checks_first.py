"""Bad input is refused before any tile runs, with the file, the value and the fix."""

import numpy as np
import pytest
import shapely
import torch
from affine import Affine
from PIL import Image
from rasterio.control import GroundControlPoint
from safetensors.torch import load_file, save_file
from support import dotted, on_map, write_raster

import geocount
from geocount.engine import runners
from geocount.nets.weights import find_model

PLANT = (60, 60, 90, 90)


@pytest.fixture
def refuses(trial, tmp_path, monkeypatch):
    monkeypatch.setattr(runners.Runner, "run", lambda *_: pytest.fail("a tile ran"))

    def check(*expected, **options):
        with pytest.raises(geocount.GeocountError) as caught:
            trial.count(**{"out": tmp_path / "out"} | options)
        for text in expected:
            assert text in str(caught.value)
        assert len(str(caught.value)) < 500
        assert not (tmp_path / "out").exists()
        assert not list(tmp_path.glob(".geocount*"))

    return check


@pytest.mark.parametrize("model", ["tasselnetv4", "lwdnet-wheat"])
def test_unusable_rasters(refuses, tmp_path, model):
    refuses("gone.tif", "does not exist", ortho=tmp_path / "gone.tif", model=model)
    (tmp_path / "notes.tif").write_text("not a raster")
    refuses("notes.tif", "Cannot read", ortho=tmp_path / "notes.tif", model=model)
    heights = write_raster(tmp_path / "dem.tif", np.ones((1, 50, 50), np.float32))
    refuses("dem.tif", "1 band", "elevation", ortho=heights, model=model)
    empty = write_raster(tmp_path / "empty.tif", np.zeros((3, 50, 50), np.uint8), nodata=0)
    refuses("empty.tif", "no valid pixel", ortho=empty, model=model)
    stack = write_raster(tmp_path / "six.tif", np.tile(dotted((50, 50), []), (2, 1, 1)).astype(np.uint16))
    refuses("six.tif", "--bands", ortho=stack, model=model)
    points = [GroundControlPoint(row, column, 5e5 + column, 54e5 - row) for row, column in ((0, 0), (0, 9), (9, 0))]
    unwarped = write_raster(tmp_path / "gcps.tif", dotted((50, 50), []), None, gcps=points)
    refuses("gcps.tif", "gdalwarp", ortho=unwarped, model=model)
    refuses(
        "dimensions", ortho=geocount.open_ortho(write_raster(tmp_path / "a.tif", dotted((50, 50), [])))[0], model=model
    )


def test_sizes_past_the_limits(refuses, tmp_path, trial):
    bands = "".join(f'<VRTRasterBand dataType="Byte" band="{band}"/>' for band in (1, 2, 3))
    (tmp_path / "vast.vrt").write_text(f'<VRTDataset rasterXSize="2000000" rasterYSize="2000000">{bands}</VRTDataset>')
    refuses("terapixel", ortho=tmp_path / "vast.vrt")
    refuses("limit of 100", exemplars=on_map([PLANT] * 101))


def test_unusable_exemplars(refuses, tmp_path):
    refuses("needs exemplars", "--exemplars", exemplars=None)
    refuses("gone.gpkg", "does not exist", exemplars=tmp_path / "gone.gpkg")
    refuses("holds no shapes", exemplars=on_map([PLANT]).iloc[:0])
    refuses("None of the exemplars", "CRS", exemplars=on_map([(5000, 0, 5030, 30)]))
    refuses("Exemplar 2", "off the imagery", exemplars=on_map([PLANT, (5000, 0, 5030, 30)]))
    refuses("Point", "polygons", exemplars=on_map([shapely.Point(60, 60)]))
    refuses("3.0 × 3.0 pixels", exemplars=on_map([(60, 60, 63, 63)]))
    (tmp_path / "boxes.csv").write_text("xmin,ymin,xmax,ymax\n60,60,90,90\n100,100,30,30\n")
    refuses("boxes.csv, row 3", "far corner", exemplars=tmp_path / "boxes.csv")


def test_an_exemplar_on_nodata(refuses, trial):
    ortho = geocount.open_ortho(trial.ortho)
    refuses("off the imagery", ortho=ortho.where(ortho.x > ortho.x[120]), exemplars=on_map([PLANT]))


def test_pixel_boxes_on_a_photograph_with_an_exif_rotation(refuses, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.moveaxis(dotted((200, 300), []), 0, -1)).save(tmp_path / "phone.jpg", exif=exif)
    (tmp_path / "boxes.csv").write_text("xmin,ymin,xmax,ymax\n60,60,90,90\n")
    refuses("phone.jpg", "EXIF", ortho=tmp_path / "phone.jpg", exemplars=tmp_path / "boxes.csv", plots=None)


def test_unusable_plots(refuses):
    refuses("None of the plots", "505", plots=on_map([(500_000, 0, 500_100, 100)]))
    refuses("no column 'entry'", "plot_id", plot_id="entry")
    refuses("repeated", "A1", plots=on_map([PLANT, PLANT], name=["A1", "A1"]), plot_id="name")
    refuses("--plots", plots=None, plots_only=True)


def test_unusable_options(refuses):
    refuses("'fine'", "2cm", resolution="fine")
    refuses("200 cm", "Leave the resolution out", resolution="2")
    refuses("'1,2,9'", "from 1 to 3", bands="1,2,9")
    refuses("'tpu'", device="tpu")
    refuses("'int8'", precision="int8")
    refuses("no model 'yolo'", "lwdnet-wheat", model="yolo")
    if not torch.cuda.is_available():
        refuses("no CUDA GPU", device="cuda")


def test_pixels_too_coarse_for_wheat_heads(refuses):
    refuses("1 cm", "too coarse", "3.5 cm", model="lwdnet-wheat", exemplars=None)


@pytest.mark.parametrize("name", ["tasselnetv4", "lwdnet-wheat"])
def test_a_model_that_lacks_a_tensor_never_counts(refuses, tmp_path, name):
    model = find_model(name)
    tensors = load_file(model.path)
    tensors.pop(max(tensors))
    save_file(tensors, tmp_path / "part.safetensors", {"geocount_format": "1", "info": model.info.model_dump_json()})
    refuses("part.safetensors", "does not fit", model=tmp_path / "part.safetensors")


def test_impossible_coordinates(refuses, tmp_path):
    path = write_raster(tmp_path / "a.tif", dotted((200, 200), []), Affine(0.01, 0, 5e5, 0, -0.01, 54e5), "EPSG:4326")
    refuses("impossible", ortho=path, model="lwdnet-wheat", exemplars=None, plots=None)
