"""report.html in a real browser, and the other views of a result."""

import numpy as np
import pandas as pd
import pytest
from browser import browser  # noqa: F401
from PIL import Image
from support import dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.errors import OptionError

MARKUP = '</title></svg><img src=x onerror="window.ran=1"><script>window.ran=1</script>$x^$'
BOXES = [(0, 0, 24, 192), (24, 0, 72, 192), (72, 0, 144, 192), (144, 0, 216, 96), (216, 0, 260, 192), (300, 0, 320, 9)]


@pytest.fixture
def result(dots):
    plots = on_map([*BOXES], plot_id=[MARKUP, *"BCDEF"])
    by_hand = pd.DataFrame({"plot": [MARKUP, "B", "C"], "count": [8, 17, 24]})
    book = pd.DataFrame({"plot": ["B", "<b>stray</b>"], MARKUP: MARKUP})
    return geocount.count(dots, model=stand_in(), plots=plots, hand_counts=by_hand, fieldbook=book, progress=False)


@pytest.fixture
def opened(browser):  # noqa: F811
    def open_report(folder):
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        return page

    return open_report


def test_the_report_shows_the_result_offline_and_text_stays_text(result, opened, tmp_path):
    page = opened(result.save(tmp_path / "out"))
    headings = ["Map", "Heat map of the trial", "Distribution", "Extreme and flagged plots"]
    assert page.locator("h2").all_inner_texts() == [*headings, "Agreement with hand counts", "Settings"]
    assert page.locator("script, img, .warning b").count() == 0
    assert "<b>stray</b>" in page.locator(".warning").first.inner_text()
    assert page.locator(".heat title").all_text_contents()[::5] == [f"{MARKUP}: 8.2", "F: no count"]

    cards = page.locator("figure").all()
    assert [card.locator("b").inner_text() for card in cards] == [MARKUP, "D", "B", "C", "E"]
    assert [card.locator("circle").count() for card in cards] == [8, 12, 16, 24, 8]
    assert "partly_covered" in cards[-1].inner_text()
    assert page.locator("circle.marks").count() == 3
    assert page.locator(".density").is_visible()
    page.get_by_label("Show the density").uncheck()
    assert not page.locator(".density").is_visible()


def test_the_report_shows_the_exemplars(trial, clean, opened, tmp_path):
    page = opened(clean(trial).save(tmp_path / "out"))
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3


def test_ten_thousand_plots_make_a_small_report(tmp_path, opened):
    ortho = write_raster(tmp_path / "large.tif", dotted((2000, 2000), lattice((2000, 2000))))
    corners = np.indices((100, 100)).reshape(2, -1).T * 20
    plots = on_map(np.hstack([corners, corners + 18]))
    geocount.count(ortho, model=stand_in(256), plots=plots, out=tmp_path / "out", progress=False)
    assert (tmp_path / "out/report.html").stat().st_size < 2e6
    drawn = opened(tmp_path / "out").eval_on_selector_all(".heat path", "paths => paths.map(p => p.getAttribute('d'))")
    assert "".join(drawn).count("M") == 10_000


def test_the_overview_is_the_imagery_without_seams(tmp_path):
    ramp = np.linspace(120, 220, 3300).astype(np.uint8)
    pixels = np.stack(np.broadcast_arrays(ramp, ramp[:900, None], 90)).astype(np.uint8)
    result = geocount.count(write_raster(tmp_path / "ramp.tif", pixels), model=stand_in(128), progress=False)
    shown = result.plot().axes[0].images[0].get_array()
    expected = Image.fromarray(np.moveaxis(pixels, 0, -1)).resize(shown.shape[1::-1])
    assert np.abs(shown.astype(int) - expected).max() <= 5


def test_a_result_saves_after_its_imagery_is_gone(result, dots, tmp_path):
    dots.unlink()
    assert (result.save(tmp_path / "out") / "report.html").read_text().count("<figure>") == 5


def test_jupyter_shows_the_table_as_text(result):
    html = result._repr_html_()
    assert "3 hand counts correct each plot" in html
    assert "count_low" in html
    assert "<script" not in html
    assert "&lt;script" in html


def test_a_plot_of_another_field_stays_out_of_the_picture(dots):
    plots = on_map([BOXES[0], (2e7, 0, 2e7 + 50, 50)])
    figure = geocount.count(dots, model=stand_in(), plots=plots, progress=False).plot("plots")
    figure.canvas.draw()
    assert figure.axes[1].get_xlim()[1] < 50
    assert geocount.preview(dots, plots).axes[0].get_xlim()[1] < 50


def test_the_plot_map(result, dots):
    figure = result.plot("plots")
    figure.canvas.draw()
    coloured = figure.axes[1]
    assert [text.get_text() for text in coloured.texts] == [MARKUP, *"BCDEF"]
    assert len(np.unique(coloured.collections[0].get_facecolors()[[0, 1, 2, 5]], axis=0)) == 4
    with pytest.raises(OptionError, match="needs plots"):
        geocount.count(dots, model=stand_in(), progress=False).plot("plots")
