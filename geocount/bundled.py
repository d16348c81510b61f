"""Files that ship with geocount."""

from pathlib import Path


def bundled_folder(name: str) -> Path:
    """`models` and `data_catalog` lie inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name
