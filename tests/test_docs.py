"""The documented examples run."""

import re
import shutil

from support import REPOSITORY, on_map


def test_the_counting_pages_examples_run(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trial.ortho, "ortho.tif")
    trial.plots.to_file("plots.gpkg")
    on_map([(51, 45, 79, 73)]).to_file("boxes.gpkg")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/counting.md").read_text(), re.DOTALL)), names)
    assert names["result"].density.sizes["x"] < 60
    assert (tmp_path / "out/plots.csv").exists()


def test_links_between_pages_resolve():
    pages = [page for pattern in ("*.md", "[!.]*/*.md", "models/*/*.md") for page in REPOSITORY.glob(pattern)]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []
