import datetime
import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pystac
import pytest
import xarray as xr
from support import REPOSITORY, dotted, lattice, on_map, shared, stand_in, write_raster
from typer.testing import CliRunner

import geocount
from geocount.cli import app
from geocount.engine.job import Job
from geocount.errors import OutputError, SeasonError
from geocount.seasons import plan
from geocount.seasons.dates import dates_in_name, parse_dates
from geocount.seasons.folder import SeasonFolder

SEASON = """
model = "stand-in"
align = false

[[site]]
name = "North"
plots = "plots.gpkg"
fieldbook = "book.csv"

[[site.flight]]
glob = "north_*.tif"
"""
DATES = ["2026-05-01", "2026-05-08", "2026-05-15"]


def fly(path, rows):
    """Two plots, each with five dots per row."""
    return write_raster(path, dotted((192, 240), lattice((24 * rows, 240))))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "find_model", lambda name: stand_in() if "stand-in" in name else real_model(name))
    folder = tmp_path / "trials [2026]"
    folder.mkdir()
    for date, rows in zip(DATES, (2, 5, 8), strict=True):
        fly(folder / f"north_{date.replace('-', '')}.tif", rows)
    on_map([(0, 0, 120, 192), (120, 0, 240, 192)], plot_id=["01", "02"]).to_file(folder / "plots.gpkg")
    (folder / "book.csv").write_text("Spring trial\nPlot;Variety;Code;Rate\n2;=Bo;007;1,5\n1;Al;010;2\n")
    (folder / "season.toml").write_text(SEASON)
    return folder


real_model = plan.find_model


def run(folder, text=None, **options):
    if text is not None:
        (folder / "season.toml").write_text(text)
    return geocount.season(folder / "season.toml", out=folder / "out", progress=False, **options)


def forbid_tiles(monkeypatch):
    monkeypatch.setattr(Job, "count_block", lambda *_: pytest.fail("a tile ran"))


def test_every_output_holds_the_same_long_table(folder):
    result, out = run(folder), folder / "out"
    table = pd.read_parquet(out / "counts.parquet")
    assert table.columns[:10].tolist() == [
        *("site", "date", "plot", "Variety", "Code", "Rate"),
        *("count", "density_m2", "count_low", "count_high"),
    ]
    assert table["date"].astype(str).tolist() == np.repeat(DATES, 2).tolist()
    assert table.iloc[:2, 2:6].to_numpy().tolist() == [["01", "Al", "010", 2], ["02", "=Bo", "007", 1.5]]
    expected = [[10, 25, 40]] * 2
    np.testing.assert_allclose(table["count"], np.ravel(expected, "F"), atol=0.05)
    np.testing.assert_allclose(pd.read_csv(out / "counts.csv")["count"], table["count"])
    assert "'=Bo" in (out / "counts.csv").read_text()

    with xr.open_dataset(out / "counts.nc") as dataset:
        np.testing.assert_allclose(dataset["count"], expected, atol=0.05)
        assert dataset.sel(plot="02", date="2026-05-08")["count"] == result.dataset["count"][1, 1]
    layer = gpd.read_file(out / "plots.gpkg")
    assert layer["until"][:4].tolist() == layer["date"][2:].tolist()
    assert json.loads((out / "season.json").read_text())["failed"] == 0
    assert pd.read_csv(out / "flights/North/2026-05-08/plots.csv")["Variety"][0] == "Al"
    assert len(result.plot().axes[0].lines) == 3


def test_a_rerun_skips_what_is_unchanged_and_redoes_the_rest(folder):
    first = run(folder)
    assert run(folder).flights["status"].tolist() == ["unchanged"] * 3
    pd.testing.assert_frame_equal(run(folder).table, first.table)

    fly(folder / "north_20260508.tif", 3)
    (folder / "out/flights/North/2026-05-15/density.tif").unlink()
    again = run(folder)
    assert again.flights["status"].tolist() == ["unchanged", "counted", "counted"]
    assert (again.flights["tiles"] > 0).tolist() == [False, True, False]
    assert again.table["count"][2] == pytest.approx(15, abs=0.05)
    assert len(list((folder / "out/.work/North/2026-05-08").iterdir())) == 2
    assert run(folder, 'resolution = "11mm"' + SEASON).flights["tiles"].all()


def test_new_plots_or_a_new_field_book_run_no_network(folder, monkeypatch):
    run(folder)
    forbid_tiles(monkeypatch)
    (folder / "book.csv").write_text("plot_id,Variety\n01,Cy\n02,Di\n")
    assert run(folder).table["Variety"][:2].tolist() == ["Cy", "Di"]
    on_map([(0, 0, 48, 192), (48, 0, 240, 192)], plot_id=["01", "02"]).to_file(folder / "plots.gpkg")
    np.testing.assert_allclose(run(folder).table["count"][-2:], [16, 64], atol=0.05)


def test_a_damaged_block_is_counted_again(folder):
    expected = run(folder).table
    shutil.rmtree(folder / "out/flights")
    block = next((folder / "out/.work/North/2026-05-01").glob("*/0-0.npz"))
    block.write_bytes(block.read_bytes()[:100])
    result = run(folder)
    assert 0 < result.flights["tiles"].sum() <= 16
    pd.testing.assert_frame_equal(result.table, expected)


@pytest.mark.parametrize("bad", [["20260508"], ["20260501", "20260508", "20260515"]])
def test_a_bad_flight_is_reported_and_has_no_rows(folder, bad):
    run(folder)
    for date in bad:
        (folder / f"north_{date}.tif").write_text("cut short")
    outcome = CliRunner().invoke(app, ["season", str(folder / "season.toml"), "-o", str(folder / "out")])
    assert outcome.exit_code == 1
    assert "North 2026-05-08: Cannot read" in outcome.output
    table = pd.read_csv(folder / "out/counts.csv")
    assert len(table) == 6 - 2 * len(bad)
    assert not (folder / "out/flights/North/2026-05-08/run.json").exists()
    assert "2026-05-08" not in set(table["date"])
    assert json.loads((folder / "out/season.json").read_text())["failed"] == len(bad)


def test_a_dry_run_shows_the_cost_and_writes_nothing(folder):
    arguments = ["season", str(folder / "season.toml"), "-o", str(folder / "out"), "--dry-run"]
    assert "144 tiles to run: about" in CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert not (folder / "out").exists()
    run(folder)
    assert "0 tiles to run" in CliRunner().invoke(app, arguments).output


def test_a_folder_in_use_or_of_other_files_is_refused(folder):
    (folder / "out").mkdir()
    (folder / "out/counts.csv").write_text("mine")
    with pytest.raises(OutputError, match=r"already holds counts\.csv"):
        run(folder)
    with pytest.raises(OutputError, match="is an input"):
        geocount.season(folder / "season.toml", out=folder, overwrite=True)
    assert (folder / "out/counts.csv").read_text() == "mine"
    with SeasonFolder(folder / "out").claimed(), pytest.raises(OutputError, match="Another geocount run"):
        run(folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("align", "alignn", "alignn: Extra inputs"),
        ("north_*", "south_*", "No file matches"),
        ("plots.gpkg", "gone.gpkg", "gone.gpkg does not exist"),
        ('plots = "plots.gpkg"', "", "has no plots"),
        ('"stand-in"', '"tasselnetv4"', "needs exemplars"),
        ('name = "North"', 'name = "North"\nreference = 2026-06-01', "no flight has that date"),
        ('.tif"', '.tif"\ndate = 2026-05-01', "two flights on 2026-05-01"),
        ('.tif"', '.tif"\nhand_counts = "book.csv"', "belong to one"),
        ('glob = "north_*.tif"', 'path = "a.tif"', "no date like"),
        ('glob = "north_*.tif"', 'path = "a.tif"\ndate = "01/05/2026"', "day or the month first"),
        ('name = "North"', 'name = "North"\nexemplars = "plots.gpkg"', "Give exemplars_date"),
        ('.tif"', '.tif"\nexemplars = "plots.gpkg"', "Give exemplars_date"),
        ('"plots.gpkg"', '"https://me:secret@example.invalid/p.gpkg?sig=secret"', "^(?!.*secret).*does not exist"),
        ('name = "North"', 'name = "North"\nresolution = "fine"', "resolution is 'fine'"),
        ("[[site.flight]]", '[[site]]\nname = "north"\n[[site.flight]]', "its own name"),
    ],
)
def test_mistakes_are_named_before_any_work(folder, monkeypatch, old, new, message):
    forbid_tiles(monkeypatch)
    with pytest.raises(SeasonError, match=message):
        run(folder, SEASON.replace(old, new))
    assert not (folder / "out").exists()


def test_one_flight_of_a_glob_can_have_hand_counts_and_its_own_plots(folder):
    on_map([(x, 0, x + 48, 192) for x in (0, 48, 96)], plot_id=["01", "02", "03"]).to_file(folder / "own.gpkg")
    (folder / "hand.csv").write_text("plot,count\n1,20\n2,21\n3,19\n")
    extra = '[[site.flight]]\npath = "north_20260515.tif"\nplots = "own.gpkg"\nhand_counts = "hand.csv"'
    table = run(folder, SEASON + extra).table
    assert table["evidence"].tolist() == ["unchecked"] * 4 + ["hand_counts"] * 3
    assert table["count_low"].notna().tolist() == [False] * 4 + [True] * 3
    assert table["count"][4] == pytest.approx(20, abs=0.05)


def test_a_flight_list_and_a_stac_catalog_give_the_same_season(folder):
    expected = run(folder).table
    (folder / "flights.csv").write_text(
        "Flights 2026\n\nSite;Date;Path;Plots;Field book;Model;Align\n"
        + "".join(
            f"North;{int(day)}/5/2026;north_202605{day}.tif;plots.gpkg;book.csv;stand-in;no\n"
            for day in ("15", "01", "08")
        )
    )
    pd.testing.assert_frame_equal(geocount.season(folder / "flights.csv", out=folder / "listed").table, expected)

    catalog = pystac.Catalog("north", "Flights")
    for date in DATES:
        item = pystac.Item(date, None, None, datetime.datetime.fromisoformat(f"{date}T10:00Z"), {})
        item.add_asset("dsm", pystac.Asset("dsm.tif", media_type=pystac.MediaType.COG))
        item.add_asset("rgb", pystac.Asset(f"../../north_{date.replace('-', '')}.tif", roles=["visual"]))
        catalog.add_item(item)
    catalog.normalize_and_save(str(folder / "stac"), pystac.CatalogType.SELF_CONTAINED)
    from_stac = run(folder, SEASON.replace('glob = "north_*.tif"', 'stac = "stac/catalog.json"'))
    pd.testing.assert_frame_equal(from_stac.table, expected)


def test_sites_share_a_table_whatever_their_names_and_columns(folder):
    on_map([(0, 0, 240, 192)], ID=[7], date=["sown 1 April"], variety=[12]).to_crs(4326).to_file(folder / "b.gpkg")
    second = '[[site]]\nname = "../South"\nplots = "b.gpkg"\n[[site.flight]]\npath = "north_20260501.tif"'
    result = run(folder, SEASON + second)
    assert result.table.iloc[-1][["site", "plot", "date_input", "Variety"]].tolist() == [
        "../South",
        "7",
        "sown 1 April",
        "12",
    ]
    assert result.dataset["plot"].values.tolist() == ["North/01", "North/02", "../South/7"]
    assert len(list((folder / "out/flights").iterdir())) == 2


@pytest.mark.parametrize(
    "texts",
    [["2026-05-04"], ["2026/5/4"], ["20260504"], ["4.5.2026"], ["4 May 2026"], ["May 4, 2026"], ["4-May-26"],
     ["2026-05-04 10:30"], ["04/05/2026", "13/05/2026"], ["5/4/26", "5/13/26"]],
)  # fmt: skip
def test_date_spellings(texts):
    assert parse_dates(texts)[0] == datetime.date(2026, 5, 4)


@pytest.mark.parametrize("texts", [["04/05/2026"], ["13/05/2026", "05/13/2026"], ["May 2026"], ["46146"], ["26-05-04"]])
def test_unclear_dates(texts):
    with pytest.raises(ValueError, match="2026-05-14"):
        parse_dates(texts)


def test_dates_in_file_names():
    for name in ("a_20260504_b.tif", "2026-05-04.tif", "DJI_202605041030.tif", "plot12_2026_5_4.tif"):
        assert dates_in_name(name) == {datetime.date(2026, 5, 4)}
    assert not dates_in_name("04052026_120260504.tif")


def test_the_worked_example_borrows_its_exemplars_across_pixel_grids(tmp_path):
    shutil.copytree(shared("data/scenes/soy-season"), tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    shutil.copy(REPOSITORY / "data_catalog/examples/soy-season.toml", tmp_path)
    gpd.read_file(tmp_path / "plots.geojson").centroid[:3].buffer(0.5).envelope.to_file(tmp_path / "boxes.gpkg")
    table = geocount.season(tmp_path / "soy-season.toml", out=tmp_path / "out").table
    assert len(table) == 80
    assert table["flags"].str.contains("borrowed_exemplars").tolist() == [False] * 40 + [True] * 40
    assert set(table["evidence"]) == {"unchecked"}
    first, later = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("out/flights/*/*/run.json")))
    assert later["inputs"]["exemplar_boxes_px"] == first["inputs"]["exemplar_boxes_px"]


def test_a_field_book_joins_on_its_own_column_and_keeps_codes_apart(folder):
    boxes = [(x, 0, x + 48, 192) for x in (0, 48, 96)]
    on_map(boxes, id=[1, 2, 3], Plot=pd.array([None, 1, 2], "Int64")).to_file(folder / "plots.gpkg")
    (folder / "book.csv").write_text("Plot;Line;Yield\n1;12.1;1,234\n2;12.10;2,345\n")
    table = run(folder).table
    assert table["Line"][:3].tolist() == [pd.NA, "12.1", "12.10"]
    assert table["Yield"][1] == "1,234"


def test_only_the_references_plots_are_moved(folder):
    shutil.copy(folder / "plots.gpkg", folder / "own.gpkg")
    rows = [
        f"{date},north_{date.replace('-', '')}.tif,{name}.gpkg,stand-in"
        for date, name in zip(DATES, ("plots", "plots", "own"), strict=True)
    ]
    (folder / "flights.csv").write_text("\n".join(["date,path,plots,model", *rows]))
    assert [flight.reference is not None for flight in plan.plan_season(folder / "flights.csv")] == [False, True, False]
