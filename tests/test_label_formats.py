"""One small set of labels, written in each format."""

import csv
import json

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy.io import savemat
from support import SHARED, lattice, on_map, shared

from geocount.errors import LabelError, RecipeError
from geocount.training.catalog import catalog_entry, catalog_names
from geocount.training.formats import READERS, read_dataset
from geocount.training.recipe import DataSource

BOXES = {"a": [(10, 20, 30, 50), (60, 10, 80, 30)], "b": [(40, 40, 50, 60)]}
ROWS = [(name, *box) for name, boxes in BOXES.items() for box in boxes]


def write_csv(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def own(folder):
    write_csv(
        folder / "labels.csv", [["image", "xmin", "ymin", "xmax", "ymax"], *[(f"{n}.png", *box) for n, *box in ROWS]]
    )
    return folder


def coco(folder):
    images = [{"id": name, "file_name": f"C:\\field\\{name}.png"} for name in BOXES]
    annotations = [{"image_id": n, "category_id": 1, "bbox": [x, y, r - x, b - y]} for n, x, y, r, b in ROWS]
    return write_json(folder / "annotations/a.json", {"images": images, "annotations": annotations})


def yolo(folder):
    (folder / "labels").mkdir()
    (folder / "labels/classes.txt").write_text("plant\n")
    for name, boxes in BOXES.items():
        lines = [f"0 {(x + r) / 200} {(y + b) / 160} {(r - x) / 100} {(b - y) / 80}\n" for x, y, r, b in boxes]
        (folder / f"labels/{name}.txt").write_text("".join(lines))
    return folder


def voc(folder):
    template = "<object><name>plant</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    template += "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    for name, boxes in BOXES.items():
        (folder / f"{name}.xml").write_text(
            f"<annotation>{''.join(template.format(*box) for box in boxes)}</annotation>"
        )
    return folder


def via(folder):
    points = [
        (f"{n}.png", json.dumps({"name": "point", "cx": (x + r) / 2, "cy": (y + b) / 2})) for n, x, y, r, b in ROWS
    ]
    exemplar = ("a.png", json.dumps({"name": "rect", "x": 10, "y": 20, "width": 20, "height": 30}))
    write_csv(folder / "labels/plant.csv", [("filename", "region_shape_attributes"), exemplar, *points])
    write_csv(folder / "dataset.csv", [("species",)])
    return folder


def fsc147(folder):
    corners = [[[10, 20], [10, 50], [30, 50], [30, 20]]]
    images = {
        f"{name}.png": {
            "points": [[(x + r) / 2, (y + b) / 2] for x, y, r, b in boxes],
            "box_examples_coordinates": corners,
        }
        for name, boxes in BOXES.items()
    }
    return write_json(folder / "annotations/all.json", images)


def gwhd_2020(folder):
    rows = [(n, json.dumps([x, y, r - x, b - y]), "site") for n, x, y, r, b in ROWS]
    return write_csv(folder / "train.csv", [("image_id", "bbox", "source"), *rows])


def gwhd_2021(folder):
    rows = [
        (f"{name}.png", ";".join("{} {} {} {}".format(*box) for box in boxes), "site") for name, boxes in BOXES.items()
    ]
    return write_csv(folder / "train.csv", [("image_name", "BoxesString", "domain"), *rows])


def qnrf(folder):
    for name, boxes in BOXES.items():
        savemat(
            folder / f"images/{name}_ann.mat",
            {"annPoints": [((x + r + 1) / 2, (y + b + 1) / 2) for x, y, r, b in boxes]},
        )
    return folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in BOXES:
        Image.new("RGB", (100, 80), "sienna").save(tmp_path / f"images/{name}.png")
    return tmp_path


def read(path, **fields):
    return read_dataset(DataSource(path=path, **fields), default_split="train")


@pytest.mark.parametrize("write", [own, coco, yolo, voc, via, fsc147, gwhd_2020, gwhd_2021, qnrf])
def test_each_format_gives_the_same_plants(folder, write):
    images = read(write(folder), format=write.__name__.split("_")[0].replace("own", "csv"))
    assert [image.path.stem for image in images] == ["a", "b"]
    np.testing.assert_allclose(np.vstack([image.xy for image in images]), [(20, 35), (70, 20), (45, 50)])
    if write in (via, fsc147):
        assert images[0].exemplars_xyxy.tolist() == [[10, 20, 30, 50]]
    elif write is not qnrf:
        np.testing.assert_allclose(images[0].boxes_xyxy, BOXES["a"])


@pytest.mark.parametrize(
    ("write", "name", "file", "old", "new", "place"),
    [
        (own, "csv", "labels.csv", "60,10", "sixty,10", "labels.csv, row 3"),
        (own, "csv", "labels.csv", "b.png", "c.png", "labels.csv, row 4"),
        (coco, "coco", "annotations/a.json", "[60, 10,", "[60,", "a.json, at annotations.1.bbox"),
        (yolo, "yolo", "labels/a.txt", "0.7 ", "70 ", "a.txt, row 2"),
        (voc, "voc", "a.xml", ">60<", "><", "a.xml, object 2"),
        (via, "via", "labels/plant.csv", "cx", "x", "plant.csv, row 3"),
        (fsc147, "fsc147", "annotations/all.json", "[45.0, 50.0]", "[45.0]", "all.json, at b.png.points.0"),
        (gwhd_2021, "gwhd", "train.csv", "40 40 ", "40 ", "train.csv, row 3"),
    ],
)
def test_a_malformed_file_is_named_with_its_row(folder, write, name, file, old, new, place):
    path = write(folder)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(LabelError, match=place):
        read(path, format=name)


def test_labels_outside_an_image_and_empty_images_are_reported(folder, caplog):
    write_csv(folder / "labels.csv", [("image", "x", "y"), ("a.png", 5, 5), ("a.png", 500, 5)])
    write_csv(folder / "images.csv", [("image",), ("a.png",), ("b.png",)])
    assert [len(image.xy) for image in read(folder)] == [1, 0]
    assert "1 labels that lie outside their image: a.png" in caplog.text
    assert "count as empty: b.png" in caplog.text


def test_several_classes_need_a_choice(folder):
    yolo(folder)
    (folder / "labels/b.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    with pytest.raises(LabelError, match="classes"):
        read(folder, format="yolo")
    assert [len(image.xy) for image in read(folder, format="yolo", labels=[0])] == [2, 0]


def test_tpc_268s_split_lists(folder):
    (folder / "splits").mkdir()
    (folder / "splits/tpc268_train.txt").write_text("Zea_mays\\seed\\a.png\n")
    (folder / "splits/tpc268_test.txt").write_text("Zea_mays\\fruit\\b.png\n")
    assert [(image.path.name, image.group) for image in read(fsc147(folder), catalog="tpc-268")] == [
        ("a.png", "Zea_mays/seed")
    ]


def test_points_on_an_orthomosaic_are_cut_into_labelled_windows(dots, tmp_path, caplog):
    points = shapely.points(np.array(lattice((192, 240))) + 3)
    on_map(points).to_crs("EPSG:4326").to_file(tmp_path / "clicks.gpkg")
    on_map([shapely.Polygon([(0, 0), (130, 0), (0, 130)]), (144, 96, 240, 192)]).to_file(tmp_path / "regions.shp")
    images = read(tmp_path / "clicks.gpkg", format="vector", images=dots, regions=tmp_path / "regions.shp", plant_px=6)
    assert sorted(len(image.xy) for image in images) == [15, 16]
    assert "left out 49 labels" in caplog.text
    for image in images:
        pixels = np.asarray(image.read_pixels().convert("RGBA"))
        assert (pixels[image.xy[:, 1].astype(int), image.xy[:, 0].astype(int), 1] > 200).all()
        assert (pixels[..., 3] > 0).sum() == pytest.approx(image.outline.area, rel=0.02)


def test_the_catalog_covers_the_public_sets_and_the_shared_ones():
    local = {path.name for path in SHARED.glob("data/*/*") if path.is_dir()}
    assert local | {"pac-105", "pac-somalia", "tpc-268", "fsc-147", "gwhd"} <= set(catalog_names())
    assert all(entry.use == "scene" or entry.format in READERS for entry in map(catalog_entry, catalog_names()))


def test_a_catalog_name_finds_a_local_copy(monkeypatch):
    monkeypatch.delenv("GEOCOUNT_DATA", raising=False)
    with pytest.raises(RecipeError, match="GEOCOUNT_DATA"):
        read(None, catalog="sugar-beet")
    monkeypatch.setenv("GEOCOUNT_DATA", str(shared("data")))
    assert sum(len(image.xy) for image in read(None, catalog="sugar-beet")) == 456
