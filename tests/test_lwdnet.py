import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geocount.nets.lwdnet import CoordinateAttention, Upsampler, reassemble
from geocount.nets.weights import find_model
from geocount.nets.winograd import WinogradConv


def test_it_is_the_size_of_the_papers_network():
    network = find_model("lwdnet-wheat").load_network()
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(2.38e6, rel=0.01)
    assert sum(isinstance(module, CoordinateAttention) for module in network.modules()) == 9


@torch.no_grad()
def test_folding_keeps_the_function():
    network = find_model("lwdnet-wheat").load_network()
    images = torch.randn(2, 3, 96, 128, generator=torch.Generator().manual_seed(0))
    assert network(images).shape == (2, 12, 16)
    torch.testing.assert_close(network.for_inference()(images), network(images), rtol=1e-3, atol=1e-7)


@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 9))
def test_winograds_convolution_is_the_plain_one(patches, inputs, outputs):
    torch.manual_seed(0)
    conv, features = torch.nn.Conv2d(inputs, outputs, 3, padding=1), torch.randn(1, inputs, 4 * patches, 4 * patches)
    winograd = WinogradConv(conv.weight, conv.bias, 4 * patches)
    torch.testing.assert_close(winograd(features), conv(features), rtol=0, atol=5e-5)


def test_training_through_the_fold_gives_the_same_gradients():
    torch.manual_seed(0)
    upsampler, features = Upsampler().double(), torch.randn(1, 96, 4, 5, dtype=torch.float64)
    folded, plain = (
        torch.autograd.grad(upsampler.train(mode)(features).square().sum(), list(upsampler.parameters()))
        for mode in (True, False)
    )
    torch.testing.assert_close(folded, plain)


def test_carafe_mixes_the_neighbours_that_its_kernels_choose():
    features = torch.arange(12.0).reshape(1, 1, 3, 4)
    logits = torch.full((1, 4, 9, 3, 4), -99.0)
    # The four outputs of a pixel take itself, then its right, lower and upper-left neighbours.
    logits[0, range(4), [4, 5, 7, 0]] = 0
    assert reassemble(features, logits.flatten(1, 2))[0, 0, 2:4, 2:4].round().tolist() == [[5, 6], [9, 0]]
