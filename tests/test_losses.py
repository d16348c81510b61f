import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geocount.metrics import count_metrics
from geocount.nets.counters import window_sums
from geocount.training import losses
from geocount.training.samples import render_density
from geocount.training.scene import Plants


@given(seed=st.integers(0, 999), regularisation=st.sampled_from([10.0, 60.0]))
def test_sinkhorn_agrees_with_pot(seed, regularisation):
    source, target = np.random.default_rng(seed).dirichlet(np.ones(36), 2)
    xy = 4.0 * np.indices((6, 6)).reshape(2, -1).T
    cost = ot.dist(xy, xy)
    expected = ot.sinkhorn(source, target, cost, regularisation, method="sinkhorn_log", stopThr=1e-12)
    grids = (torch.tensor(shares).reshape(1, 6, 6) for shares in (source, target))
    alpha, beta = (
        potential.numpy().ravel() for potential in losses.sinkhorn_potentials(*grids, 4, regularisation, 400)
    )
    np.testing.assert_allclose(np.exp((alpha[:, None] + beta - cost) / regularisation), expected, atol=1e-7)


def test_optimal_transport_moves_mass_towards_the_plant():
    predicted, target = torch.full((1, 8, 8), 0.1, requires_grad=True), torch.zeros(1, 8, 8)
    target[0, 1, 6] = 1
    losses.optimal_transport(predicted, target, 8).sum().backward()
    assert divmod(int(predicted.grad.argmin()), 8) == (1, 6)
    assert divmod(int(predicted.grad.argmax()), 8) == (7, 0)


def test_losses_by_hand():
    target, predicted = torch.zeros(2, 1, 8, 8)
    target[0, 3, 3], predicted[0, 3, 3], predicted[0, 4, 4] = 2, 2, 1
    assert losses.count(predicted, target) == 1
    assert losses.total_variation(predicted, target) == pytest.approx(2 / 3)
    assert losses.window_l1(window_sums(predicted, 2), target) == pytest.approx(1)
    assert losses.poisson(predicted, target) == pytest.approx(1)
    assert losses.optimal_transport(predicted, 0 * target, 8) == 0


def test_kernels_widen_with_the_plant_and_keep_their_mass_on_imagery():
    valid = np.ones((112, 112), bool)
    valid[:, 56:] = False
    small, large, off = (
        render_density(Plants(np.array([[x, 30.0]]), np.full((1, 2), side)), valid, 8, 24)
        for x, side in ((30.0, 20.0), (30.0, 60.0), (40.0, 20.0))
    )
    assert (small.sum(), large.sum(), off.sum()) == pytest.approx((1, 1, 0), abs=1e-3)
    assert small.max() > 2 * large.max()
    assert not large[:, 4:].any()


def test_metrics_by_hand():
    metrics = count_metrics(np.array([10, 20, 0]), np.array([12.0, 15, 1]))
    assert metrics == pytest.approx({"mae": 8 / 3, "rmse": 10**0.5, "wca": 22 / 30, "r2": 0.85, "mpe": -0.025})
