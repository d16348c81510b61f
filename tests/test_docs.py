"""The documented examples run."""

import re
import shutil

import pandas as pd
import shapely
from support import REPOSITORY, on_map


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (REPOSITORY / f"docs/{page}.md").read_text(), re.DOTALL)), names)
    return names


def test_the_counting_pages_examples_run(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trial.ortho, "ortho.tif")
    trial.plots.to_file("plots.gpkg")
    on_map([(51, 45, 79, 73)]).to_file("boxes.gpkg")
    assert run_examples("counting")["result"].density.sizes["x"] < 60
    assert (tmp_path / "out/plots.csv").exists()


def test_the_trials_pages_example_runs(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trial.ortho, "ortho.tif")
    on_map([(51, 45, 79, 73)]).to_file("boxes.gpkg")
    on_map(shapely.points([(0, 0), (600, 0), (600, 380), (0, 380)])).to_file("corners.gpkg")
    pd.DataFrame({"Plot": range(1, 49), "Seeds sown": 2}).to_excel("book.xlsx", index=False)
    assert run_examples("trials")["result"].plots["emergence_pct"].notna().sum() == 48


def test_links_between_pages_resolve():
    pages = [page for pattern in ("*.md", "[!.]*/*.md", "models/*/*.md") for page in REPOSITORY.glob(pattern)]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []
