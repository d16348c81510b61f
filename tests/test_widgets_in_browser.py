"""The notebook widgets in a real Jupyter Notebook, worked with a real mouse."""

import json
import os
import re
import secrets
import subprocess
import sys
import time

import geopandas as gpd
import nbformat
import numpy as np
import pytest
from affine import Affine
from browser import browser  # noqa: F401
from playwright.sync_api import expect
from support import DOT_PX, REPOSITORY, dotted, lattice, write_raster

from geocount.raster.grid import apply
from geocount.views.sketch_pad import HINTS

SHAPE_YX = (720, 960)
ROTATED = Affine(0.008, 0.006, 500_000, 0.006, -0.008, 5_400_000)
PATIENCE_S = 90
JPEG = re.compile("^data:image/jpeg")
MARKUP = "<img src=x onerror=\"document.title='run'\"> $x$"
expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    write_raster(folder / "dots.tif", dotted(SHAPE_YX, lattice(SHAPE_YX, step=12, offset=3)), ROTATED)
    return folder


@pytest.fixture(scope="module")
def server(browser, folder):  # noqa: F811
    """The address and token of a Jupyter server that shares no settings with the user's own."""
    homes = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    private = {"IPYTHONDIR": str(folder / "ipython"), "JUPYTER_TOKEN": secrets.token_hex()}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    process = subprocess.Popen(
        [sys.executable, "-m", "notebook", *options],
        cwd=folder,
        env=os.environ | homes | private | {"PYTHONPATH": str(REPOSITORY / "tests")},
    )
    try:
        deadline = time.monotonic() + PATIENCE_S
        # The server writes this page after the file with its address.
        while not list(folder.glob("RUNTIME/jpserver-*-open.html")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        yield json.loads(next(folder.glob("RUNTIME/jpserver-*.json")).read_text())
    finally:
        process.terminate()
        process.wait()


class Notebook:
    def __init__(self, page):
        self.page = page
        self.backdrop, self.detail = (page.locator("img.leaflet-image-layer").nth(index) for index in (0, 1))

    def run(self, cell):
        """Jupyter ignores the command until it has restored its layout and its kernel is up."""
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        self.page.evaluate(
            """async cell => {
                await jupyterapp.restored;
                jupyterapp.shell.currentWidget.content.activeCellIndex = cell;
                jupyterapp.commands.execute("notebook:run-cell");
            }""",
            cell,
        )

    def show_map(self):
        self.run(0)
        traceback = self.page.locator(".jp-OutputArea-output", has_text="Traceback")
        expect(self.detail.or_(traceback)).to_be_attached()
        assert traceback.all_inner_texts() == []
        expect(self.detail).to_have_attribute("src", JPEG)
        self.page.locator(".leaflet-container").scroll_into_view_if_needed()

    def on_screen(self, xy):
        box = self.backdrop.bounding_box()
        return np.divide(xy, SHAPE_YX[::-1]) * (box["width"], box["height"]) + (box["x"], box["y"])

    def click(self, mode, *places):
        self.page.get_by_role("button", name=mode, exact=True).click()
        self.expect_text(HINTS[mode])
        for x, y in self.on_screen(np.reshape(places, (-1, 2))):
            self.page.mouse.click(x, y)

    def zoom_in(self, times):
        for _ in range(times):
            before = self.detail.get_attribute("src")
            self.page.get_by_role("button", name="Zoom in").click()
            expect(self.detail).not_to_have_attribute("src", before)

    def expect_text(self, text):
        expect(self.page.locator(".jp-OutputArea").get_by_text(text)).to_be_visible()


@pytest.fixture
def notebook(browser, server, folder, request):  # noqa: F811
    """Opens a notebook of the given cells, and checks afterwards that it asked no other host for anything."""
    page, elsewhere = browser.new_page(viewport={"width": 1200, "height": 1100}), []
    page.set_default_timeout(PATIENCE_S * 1000)
    page.route(
        re.compile(f"^(?!{re.escape(server['url'])})"),
        lambda route: (elsewhere.append(route.request.url), route.abort()),
    )

    def open_cells(*cells):
        kernel = {"name": "python3", "display_name": "Python 3"}
        content = nbformat.v4.new_notebook(
            cells=[*map(nbformat.v4.new_code_cell, cells)], metadata={"kernelspec": kernel}
        )
        nbformat.write(content, folder / f"{request.node.name}.ipynb")
        page.goto(f"{server['url']}notebooks/{request.node.name}.ipynb?token={server['token']}")
        return Notebook(page)

    yield open_cells
    page.screenshot(path=folder / f"{request.node.name}.png")
    page.close()
    assert elsewhere == []


def test_labelling(notebook, folder):
    book = notebook(
        "import geocount; labels = geocount.label('dots.tif'); labels", "print(labels.save('labels'), 'done')"
    )
    book.show_map()
    page = book.page
    corners = [(900, 60), (900, 660), (60, 660), (60, 60)]
    book.click("Corners", *corners)
    book.expect_text("4 of 4 corners")
    book.click("Erase", corners[2])
    book.expect_text("2 of 4 corners")
    page.get_by_role("button", name="Undo").click()
    book.zoom_in(2)

    book.click("Exemplars")
    expect(page.locator(".leaflet-container")).not_to_contain_class("leaflet-grab")
    box = np.array([(399, 303), (417, 321)])
    start, end = book.on_screen(box)
    # The first drag leaves the map, which cancels it.
    for release in ((start[0], 5), end):
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*release, steps=4)
        page.mouse.up()
    book.expect_text("1 exemplar,")

    region = [(432, 324), (552, 324), (552, 420), (432, 420)]
    book.click("Regions", *region, region[0])
    plants = np.array(lattice((96, 120), step=12, offset=3)) + region[0] + DOT_PX / 2
    book.click("Plants", *plants, (580, 360))
    book.expect_text("1 region, 81 plants (1 outside the regions)")
    page.get_by_role("button", name="Undo").click()
    book.click("Erase", plants[0])
    book.expect_text("79 plants,")

    # Dragging moves the map without adding a plant, and a double click adds only one.
    book.click("Plants")
    page.mouse.dblclick(*book.on_screen(plants[0]))
    before = book.detail.get_attribute("src")
    page.mouse.down()
    page.mouse.move(*book.on_screen(plants[0]) + 60, steps=4)
    page.mouse.up()
    expect(book.detail).not_to_have_attribute("src", before)
    book.expect_text("80 plants,")

    book.run(1)
    book.expect_text("labels done")
    saved = {
        file.stem: apply(~ROTATED, gpd.read_file(file).get_coordinates().to_numpy()) for file in folder.glob("labels/*")
    }
    # A screen pixel is 1.4 raster pixels in the first view, and 0.35 after zooming.
    assert saved["corners"] == pytest.approx(np.array(corners), abs=3)
    assert np.array([saved["exemplars"].min(0), saved["exemplars"].max(0)]) == pytest.approx(box, abs=0.7)
    assert saved["regions"][:-1] == pytest.approx(np.array(region), abs=0.7)
    assert saved["points"] == pytest.approx(np.roll(plants, -1, axis=0), abs=0.7)


def test_exploring(notebook):
    book = notebook(
        "import geocount, support; from affine import Affine\n"
        f"plots = support.on_map([(360, 300, 480, 420), (480, 300, 540, 420)], {ROTATED!r}, name=[{MARKUP!r}, 'b'])\n"
        "geocount.count('dots.tif', plots=plots, model=support.stand_in(256), progress=False).explore()"
    )
    book.show_map()
    page = book.page
    book.expect_text("Plants (zoom in)")
    book.zoom_in(2)
    expect(page.get_by_role("checkbox", name="Plants", exact=True)).to_be_checked()

    page.mouse.move(*book.on_screen((414, 354)), steps=3)
    card = page.locator(".leaflet-control table")
    expect(card.get_by_role("row", name="name").get_by_role("cell")).to_have_text(MARKUP)
    assert float(card.locator("th:text-is('count') + td").inner_text()) == pytest.approx(100, abs=1)

    page.get_by_role("checkbox", name="Density").uncheck()
    expect(page.locator("img.leaflet-image-layer").last).to_have_css("opacity", "0")
