"""Label formats. Each reader takes a label file or folder and returns its labelled images."""

from pathlib import Path

from geocount.errors import LabelError
from geocount.training.catalog import located
from geocount.training.formats import json_files, per_image, tables, vector
from geocount.training.labels import LabelledImage, checked
from geocount.training.recipe import DataSource

READERS = {
    "csv": tables.read_csv_layout,
    "via": tables.read_via,
    "gwhd": tables.read_gwhd,
    "coco": json_files.read_coco,
    "fsc147": json_files.read_fsc147,
    "yolo": per_image.read_yolo,
    "voc": per_image.read_voc,
    "qnrf": per_image.read_qnrf,
    "vector": vector.read_vector,
}


def read_dataset(source: DataSource, default_split: str) -> list[LabelledImage]:
    """The images of one split. A set that has no splits is taken whole."""
    source = located(source)
    path = source.path
    assert path is not None
    if not Path(str(path).partition("|")[0]).exists():
        raise LabelError(f"The labelled data {path} does not exist. Check the path.")
    has_csv_layout = path.name == "labels.csv" or (path / "labels.csv").exists()
    name = (source.format or ("csv" if has_csv_layout else "")).lower()
    if name not in READERS:
        problem = f"There is no label format '{name}'" if name else f"{path} has no labels.csv"
        raise LabelError(f"{problem}. Give its format: {', '.join(READERS)}.")
    if source.labels and name not in ("coco", "yolo", "voc"):
        raise LabelError(f"The {name} format has no classes to choose {source.labels} from. Keep only those in {path}.")
    images = READERS[name](path, source)

    split, splits = (source.split or default_split).lower(), sorted({image.split for image in images} - {""})
    if split != "all" and (splits or source.split not in (None, default_split)):
        if split not in splits:
            raise LabelError(f"{path} has no split '{split}'. Give one of: {', '.join([*splits, 'all'])}.")
        images = [image for image in images if image.split == split]
    return checked(images, path)
