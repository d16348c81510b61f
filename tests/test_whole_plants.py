import numpy as np
import pytest

from geocount.engine import finishing
from geocount.engine.whole_plants import towards_whole_plants


@pytest.mark.parametrize(("mass", "counted"), [(0.1, 0), (0.5, 0.5), (0.8, 1), (1.15, 1), (2.1, 2)])
def test_a_peak_is_pulled_towards_a_whole_plant(mass, counted):
    along = np.exp(-((np.arange(15) - 7.2) ** 2))
    peak = np.outer(along, along) / along.sum() ** 2
    np.testing.assert_allclose(towards_whole_plants(mass * peak), counted * peak, atol=2e-3)


def test_a_plant_split_between_two_peaks_still_counts_once():
    cells = np.zeros((15, 15))
    cells[7, [5, 8]] = 0.58, 0.42
    assert towards_whole_plants(cells).sum() == pytest.approx(1, abs=0.01)


def test_its_blocks_leave_no_seams(trial, clean, monkeypatch):
    expected = clean(trial).density
    monkeypatch.setattr(finishing, "BLOCK_CELLS", 17)
    np.testing.assert_allclose(trial.count().density, expected, atol=1e-6)
