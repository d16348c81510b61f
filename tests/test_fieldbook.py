"""Field books as spreadsheets save them, emergence, and the table that goes to R."""

import datetime
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from support import dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.engine.job import Job
from geocount.errors import FieldBookError, OptionError

# 24, 32 and 24 dots.
PLOTS = on_map([(0, 0, 72, 192), (72, 0, 168, 192), (168, 0, 240, 192)], plot_id=["007", "008", "010"])
ROWS = [
    ["Plot", "Variety", "Seeds sown", "Dose"],
    [7, "Öland", 30, 0.5],
    [8, "=1+1", 40, 1.25],
    [10, "B, early", 24, 2],
]


def count(ortho, fieldbook, plots=PLOTS, **options):
    options |= {"model": stand_in(), "resolution": "1cm", "progress": False}
    return geocount.count(ortho, plots=plots, fieldbook=fieldbook, **options)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


def typed(tmp_path, text):
    (tmp_path / "book.csv").write_bytes(text.encode())
    return tmp_path / "book.csv"


BOOKS = {
    "clean": lambda folder: typed(
        folder, 'plot_id,Variety,Seeds sown,Dose\n007,Öland,30,0.5\n008,=1+1,40,1.25\n010,"B, early",24,2\n'
    ),
    "european": lambda folder: typed(
        folder,
        "\ufeffName;Trial 7;;\r\n;;;\r\nPLOT ID;Variety;Seeds sown;Dose\r\n10;B, early;24;2\r\n;;;\r\n"
        "7;Öland;30,0;0,5\r\n8; =1+1 ;40;1,25\r\n",
    ),
    "xlsx": lambda folder: workbook(
        folder / "Book.XLSX", Notes=[["Sown in May"]], Plots=[["Trial 7"], [], *([None, *row] for row in ROWS), []]
    ),
    "named sheet": lambda folder: f"{workbook(folder / 'book.xlsx', A=ROWS[:2], B=ROWS)}|layername=B",
    "DataFrame": lambda _: pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index("Plot"),
}


@pytest.mark.parametrize("kind", BOOKS)
def test_every_way_of_saving_gives_the_same_table(dots, tmp_path, kind):
    result = count(dots, BOOKS[kind](tmp_path))
    assert result.plots[["plot_id", *ROWS[0][1:]]].to_numpy().tolist() == [
        [f"{row[0]:03}", *row[1:]] for row in ROWS[1:]
    ]
    assert result.plots["emergence_pct"].to_numpy() == pytest.approx([80, 80, 100], rel=0.02)
    assert result.run["warnings"] == []


def test_merged_cells_and_dates(dots, tmp_path):
    day = datetime.date(2026, 5, 4)
    path = workbook(tmp_path / "book.xlsx", Plots=[["plot", "rep", "sown"], [7, 1, day], [8, None, day], [10, 2, None]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B2:B3")
    book.save(path)
    plots = count(dots, path).plots
    assert plots["rep"].tolist() == [1, 1, 2]
    assert plots["sown"].fillna("").tolist() == ["2026-05-04", "2026-05-04", ""]


def test_unmatched_ids_are_named_and_keep_their_counts(dots, tmp_path):
    result = count(dots, typed(tmp_path, "plot,seeds\n7,12\n9,30\n10,NA\n"))
    strays, missing = result.run["warnings"]
    assert strays.endswith("that the plots table lacks: 9.")
    assert missing.endswith("no row for the plots: 008.")
    assert result.plots["count"].notna().all()
    assert result.plots["emergence_pct"].isna().tolist() == [False, True, True]
    assert result.plots["flags"].tolist() == ["more_than_sown", "", ""]


def test_a_grid_numbered_otherwise_than_the_book_is_noticed(dots):
    corners = on_map(shapely.points([(0, 0), (240, 0), (240, 192), (0, 192)]))
    book = geocount.grid(corners, ranges=2, rows=3, serpentine=True)[["plot_id", "range", "row"]]
    for names in ({}, {"range": "ROW", "row": "Column"}):
        plots = geocount.grid(corners, ranges=2, rows=3)
        (warning,) = count(dots, book.rename(columns=names), plots).run["warnings"]
        assert "otherwise than the plot layer does: 4, 6." in warning
        assert count(dots, book.rename(columns=names), plots.assign(row=book["row"])).run["warnings"] == []


@pytest.mark.parametrize("header", ["ID,Plot No.", "id,Plot #", "Name,Plot Nr", "plot_id,plot_number"])
def test_the_plots_number_is_told_from_other_ids(dots, tmp_path, header):
    first = (9001, 9002, 9003) if header.startswith("plot_id") else (7, 8, 10)
    book = typed(tmp_path, f"{header},variety\n{first[0]},10,C\n{first[1]},7,A\n{first[2]},8,B")
    assert count(dots, book).plots["variety"].tolist() == ["A", "B", "C"]


def test_the_books_seeds_outrank_the_plots_own(dots, tmp_path):
    plots = count(dots, typed(tmp_path, "plot,Seeds/plot\n7,48"), PLOTS.assign(seeds_sown=100)).plots
    assert plots["emergence_pct"][0] == pytest.approx(50, rel=0.02)
    assert plots["seeds_sown_input"].tolist() == [100] * 3


def test_no_column_is_lost_or_misread(dots, tmp_path):
    result = count(dots, typed(tmp_path, "plot;;yield;line;seeds m2\n7;x;5;12.1;9\n8;;5,0;12.10;9\n10;;1E-05;3;9"))
    assert result.plots["column_2"][0] == "x"
    assert result.plots["yield"].tolist() == [5, 5, 1e-5]
    assert result.plots["line"].tolist() == ["12.1", "12.10", "3"]
    assert "call it seeds_sown" in result.run["warnings"][0]


@pytest.mark.parametrize(
    ("book", "message"),
    [
        ("plot,seeds\n7,1\n8,1\n007,2\n8,3", r"'7' \(rows 2 and 4\), '8' \(rows 3 and 5\)"),
        ("plot,seeds\nA,1\nB,1", "the book begins A, B, and the plots 007"),
        ("plot,seeds\n7,many", "row 2: seeds is 'many'"),
        ("plot,seeds\n7,-3", "Give 0 or more"),
        ("plot;seeds\n7;1.200", "thousands or decimals"),
        ("plot,seeds\n", "no rows"),
        ("id,Parcelle\n7,8\n8,10\n10,7", "could each be the plot's ID"),
        ("entry,seeds\n7,1", "no header row"),
        (lambda folder: workbook(folder / "book.xlsx", A=ROWS, B=ROWS), "Say which to read"),
        (lambda folder: typed(folder, "plot\n7").rename(folder / "book.xlsx"), "Cannot read"),
        (lambda folder: folder / "absent.xlsx", "Cannot read"),
    ],
)
def test_a_bad_book_is_refused_before_counting(dots, tmp_path, monkeypatch, book, message):
    monkeypatch.setattr(Job, "count_block", lambda *_: pytest.fail("a tile ran"))
    with pytest.raises(FieldBookError, match=message):
        count(dots, book(tmp_path) if callable(book) else typed(tmp_path, book))


def test_a_book_needs_plots(dots):
    with pytest.raises(OptionError, match="--fieldbook needs plots"):
        count(dots, "book.csv", plots=None)


def test_seeds_and_sown_area_in_text_fields_of_the_plots_give_emergence(dots):
    plots = on_map([(0, 0, 240, 192)] * 4, seeds=["400", " 800", "1.200", None], sown_m2="9,22")
    emergence = geocount.count(dots, model=stand_in(), plots=plots).plots["emergence_pct"]
    assert emergence.to_numpy() == pytest.approx([40, 20, np.nan, np.nan], rel=0.01, nan_ok=True)


def test_a_sown_area_that_could_be_two_numbers_gives_no_emergence(dots):
    plots = on_map([(0, 0, 240, 192)], seeds=[400], sown_m2=["9.220"])
    assert geocount.count(dots, model=stand_in(), plots=plots).plots["emergence_pct"].isna().all()


def test_emergence_follows_the_area_counted(tmp_path):
    mask = np.ones((192, 240), bool)
    mask[:60, 200:] = False
    ortho = write_raster(tmp_path / "dots.tif", dotted((192, 240), lattice((192, 240))), mask=mask)
    corners = on_map(shapely.points([(0, 0), (240, 0), (240, 192), (0, 192)]))
    geocount.grid(corners, ranges=1, rows=2, buffer=(0.24, 0), out=tmp_path / "plots.geojson")
    book = pd.DataFrame({"plot": [1, 2], "seeds": 50})
    whole, part = count(ortho, book, tmp_path / "plots.geojson").plots.itertuples()
    assert (whole.count, whole.emergence_pct) == pytest.approx((30, 80), rel=0.02)
    assert part.count > 20
    assert np.isnan(part.emergence_pct)


def test_hand_counts_that_include_the_buffer_are_noticed(dots):
    corners = on_map(shapely.points([(0, 0), (240, 0), (240, 192), (0, 192)]))
    plots = geocount.grid(corners, ranges=1, rows=5, buffer=(0.24, 0))
    for by_hand, is_noticed in ((12, False), (16, True)):
        result = count(dots, None, plots, hand_counts=pd.DataFrame({"plot": [1, 2, 3], "count": by_hand}))
        assert any("buffered to 75%" in warning for warning in result.run["warnings"]) == is_noticed


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_reads_the_table_as_it_is(dots, tmp_path):
    count(
        dots,
        typed(tmp_path, 'plot;variety;seeds;dose\n7;O\'Neil #2, "late";30;0,5\n8;=1+1;NA;1,5'),
        out=tmp_path / "out",
    )
    script = """d <- read.csv("plots.csv")
    stopifnot(nrow(d) == 3, sapply(d[c("count", "emergence_pct", "seeds", "dose")], is.numeric))
    cat(d$variety[1:2], sum(d$dose, na.rm = TRUE), sum(is.na(d$emergence_pct)), sep = "|")"""
    run = subprocess.run(["Rscript", "-"], input=script, cwd=tmp_path / "out", capture_output=True, text=True)
    assert run.stdout == "O'Neil #2, \"late\"|'=1+1|2|2", run.stderr
