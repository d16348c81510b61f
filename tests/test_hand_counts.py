import json

import numpy as np
import pandas as pd
import pytest
from support import on_map, stand_in

import geocount
from geocount.engine.job import Job
from geocount.errors import GeocountError
from geocount.plots.intervals import from_blocks, from_hand_counts

IDS = ["001", "002", "003", "004", "005"]
CLEAN = "plot_id,count\n001,9\n002,19\n003,26\n004,36\n"


@pytest.fixture
def count(dots, tmp_path):
    """Plots of 8, 16, 24 and 32 dots, and one that is half off the raster."""
    boxes = [(0, 0, 24, 192), (24, 0, 72, 192), (72, 0, 144, 192), (144, 0, 240, 192), (216, 0, 264, 192)]

    def run(hand_counts, columns=None, **options):
        if isinstance(hand_counts, str):
            (tmp_path / "hand.csv").write_text(hand_counts)
            hand_counts = tmp_path / "hand.csv"
        plots = on_map(boxes, **columns or {"plot_id": IDS})
        return geocount.count(dots, plots=plots, hand_counts=hand_counts, model=stand_in(), progress=False, **options)

    return run


def test_without_evidence_there_is_no_interval_and_every_output_says_so(count, tmp_path):
    result = count(None, out=tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/plots.csv")
    assert not {"count_low", "count_high", "count_raw"} & set(table)
    assert set(table["evidence"]) == {"unchecked"}
    assert json.loads((tmp_path / "out/run.json").read_text())["evidence"] == {"source": "unchecked"}
    assert "unchecked" in result.summary()


def test_an_earlier_runs_interval_cannot_pass_for_this_ones(count):
    plots = count(None, {"Count_Low": [1] * 5, "evidence": ["hand_counts"] * 5}).plots
    assert {"Count_Low_input", "evidence_input"} < set(plots)
    assert set(plots["evidence"]) == {"unchecked"}


def test_hand_counts_correct_the_bias_and_keep_the_raw_count(count, tmp_path):
    result = count(CLEAN, out=tmp_path / "out")
    plots = result.plots
    np.testing.assert_allclose(plots["count_raw"], [8, 16, 24, 32, 8], atol=0.02)
    np.testing.assert_allclose(plots["count"], plots["count_raw"] * 90 / 80, rtol=1e-3)
    np.testing.assert_allclose(plots["density_m2"], plots["count"] / plots["area_m2"] / plots["coverage"])
    assert plots["hand_count"][:4].between(plots["count_low"][:4], plots["count_high"][:4]).all()
    assert result.total == pytest.approx(80, abs=0.05)

    left_out = np.array([8 * 81 / 72, 16 * 71 / 64, 24 * 64 / 56, 32 * 54 / 48]) - [9, 19, 26, 36]
    agreement = json.loads((tmp_path / "out/run.json").read_text())["evidence"]["agreement"]
    assert [agreement["bias"], agreement["mae"]] == pytest.approx([left_out.mean(), np.abs(left_out).mean()], abs=0.02)
    assert "left out" in result.summary()


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeffStand counts, May\n\nPlot;Hand count;Notes\n1;9;\n2;19,0;lodged\n\n3;26;\n4;36;\n5;NA;\n",
        "ID\tPlants\n4.0\t36\n'003\t26\n002\t19\n001\t9\n",
        "plot_id,count,density_m2,coverage,hand_count\n001,8,1,1,9\n002,16,1,1,19\n003,24,1,1,26\n004,32,1,1,36\n005,8,1,1,\n",
        pd.DataFrame({"count": [9, 19, 26, 36, None]}, index=pd.Index([1, 2, 3, 4, 5], name="plot_id")),
    ],
)
def test_tables_as_people_keep_them(count, typed):
    pd.testing.assert_frame_equal(count(typed).plots, count(CLEAN).plots)


@pytest.mark.parametrize(
    ("typed", "columns", "message"),
    [
        (CLEAN + "009,3\n", None, "row 6: there is no plot '009'"),
        (CLEAN + "1,3\n", None, "row 6: the plot '1' is in row 2 too"),
        (CLEAN + "005,-3\n", None, "0 or more"),
        (CLEAN + "005,many\n", None, "'many'"),
        ("plot_id,count\n001,9\n002,19\n", None, "at least 3"),
        ("plot_id,count\n", None, "at least 3"),
        ("plot_id,height\n001,9\n", None, "no header row"),
        ("plot_id,count,plants\n001,9,8\n", None, "count and plants"),
        ("plot_id,count,density_m2,coverage\n001,9,1,1\n", None, "geocount's own results"),
        ("plot_id,count\n1,9\n", {"plot_id": ["01", "001", "a", "b", "c"]}, "could be 01 or 001"),
        ("plot,count\n1,9\n", {"entry": [1, 2, 3, 4, 5], "place": [5, 4, 3, 2, 1]}, "--plot-id"),
        ("plot,count\n1,9\n", {"id": [1, 2, 3, 4, 5], "Plot": [1, 1, 2, 3, 4]}, "1 is repeated"),
        (CLEAN, {"block": [1] * 5}, "names each plot once"),
    ],
)
def test_doubtful_tables_are_refused_before_counting(count, monkeypatch, typed, columns, message):
    monkeypatch.setattr(Job, "count_block", lambda *_: pytest.fail("a tile ran"))
    with pytest.raises(GeocountError, match=message):
        count(typed, columns)


def test_a_column_that_numbers_the_rows_is_not_taken_for_the_plot(count):
    plots = count("ID,Plot,count\n1,2,19\n2,3,26\n3,4,36\n", {"id": [5, 4, 3, 2, 1], "plot_id": IDS}).plots
    np.testing.assert_array_equal(plots["hand_count"], [np.nan, 19, 26, 36, np.nan])


def test_a_partly_covered_plot_does_not_bend_the_correction(count):
    result = count(CLEAN + "005,20\n")
    assert result.run["evidence"]["factor"] == pytest.approx(90 / 80, rel=1e-3)
    assert "does not wholly cover" in result.run["warnings"][-1]


def test_hand_counts_that_cannot_be_used_leave_the_counts_unchecked(count):
    result = count("plot_id,count\n001,9\n002,19\n005,20\n")
    assert set(result.plots["evidence"]) == {"unchecked"}
    assert "were not used" in result.run["warnings"][-1]


@pytest.mark.parametrize("hand_counted", [4, 10, 40])
@pytest.mark.parametrize(("per_plant", "relative"), [(0.1, 0), (0, 0.06)])
def test_intervals_from_hand_counts_hold_nine_in_ten_simulated_plots(hand_counted, per_plant, relative):
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        true = rng.integers(30, 90, 140).astype(float)
        raw = 0.85 * true + rng.normal(0, np.sqrt(per_plant * true + (relative * true) ** 2))
        evidence = from_hand_counts(true[:hand_counted], raw[:hand_counted])
        low, high = evidence.interval(raw[40:] * evidence.factor)
        held.append((low <= true[40:]) & (true[40:] <= high))
    assert 0.87 <= np.mean(held) <= 0.94


def test_an_error_that_whole_regions_share_widens_the_intervals_of_large_plots():
    clicked, region = np.full(12, 25), np.repeat([0, 1, 2], 4)
    scattered = from_blocks(clicked, clicked + np.tile([2, -2], 6), region)
    shared = from_blocks(clicked, clicked + np.repeat([2, -2, 2], 4), region)
    assert np.diff(shared.interval(np.array(500)))[0] > 1.5 * np.diff(scattered.interval(np.array(500)))[0]
