"""Nothing is as large as the raster."""

import tracemalloc

import dask
import numpy as np
import pytest
from support import dotted, lattice, on_map, stand_in, write_raster

import geocount
from geocount.engine import finishing, graph
from geocount.raster import resample
from geocount.raster.files import FileStack


def peak_bytes(work):
    """Counts numpy's arrays, which is where pixels and density would pile up."""
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        result = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


@pytest.mark.parametrize("layout", [{"tiled": True}, {"blockysize": 1}], ids=["tiles", "strips"])
@pytest.mark.parametrize("resolution", [None, "12cm"])
def test_memory_stays_flat_as_the_raster_grows(tmp_path, monkeypatch, layout, resolution):
    monkeypatch.setattr(finishing, "BLOCK_CELLS", 100)
    monkeypatch.setattr(graph, "BLOCKS_PER_THREAD", 1000)
    monkeypatch.setattr(graph, "BLOCK_TILES", 4)
    monkeypatch.setattr(resample, "STRIP_PIXELS", 2**19)
    unit, peaks = dotted((960, 1920), lattice((960, 1920), 96)), []
    for repeats in (1, 6, 18):
        path = write_raster(tmp_path / f"{repeats}.tif", np.tile(unit, (1, repeats, 1)), **layout)
        options = {"model": stand_in(128, 32), "resolution": resolution, "out": tmp_path / f"out{repeats}"}
        peak, result = peak_bytes(lambda: geocount.count(path, plots=on_map([(0, 0, 960, 960)]), **options))  # noqa: B023
        peaks.append(peak)
        assert result.total == pytest.approx(200 * repeats / (144 if resolution else 1), rel=0.1)
    assert peaks[2] < 1.5 * peaks[1]
    assert peaks[2] < 18 * unit.nbytes / 3


def test_a_real_network_reads_one_block_at_a_time(field, monkeypatch):
    read, largest = FileStack.read, []

    def recording(stack, bands, windows):
        largest.extend(columns.stop - columns.start for _, columns in windows)
        return read(stack, bands, windows)

    monkeypatch.setattr(FileStack, "read", recording)
    monkeypatch.setattr(graph, "block_shape", lambda job: (1, 1))
    result = field.count()
    assert max(largest) < 1.4 * result.run["settings"]["tile_px"] / result.run["settings"]["zoom_xy"][0]
    assert result.density.chunks is not None


def test_opening_a_vast_raster_reads_only_a_sample(dots, tmp_path):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource><SourceFilename>{dots}</SourceFilename>'
        f"<SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    (tmp_path / "vast.vrt").write_text(f'<VRTDataset rasterXSize="100000" rasterYSize="100000">{bands}</VRTDataset>')
    peak, ortho = peak_bytes(lambda: geocount.open_ortho(tmp_path / "vast.vrt"))
    assert ortho.shape == (3, 100_000, 100_000)
    assert peak < 100e6
