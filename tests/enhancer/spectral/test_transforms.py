"""The written-out gradients against finite differences."""

import pytest
import torch

from enhancer.spectral.transforms import framed_spectrum, zero_phase_filter


@pytest.mark.parametrize(
    ("shape", "size", "hop"), [((2, 37), 8, 4), ((30,), 10, 4), ((1, 2, 9), 9, 2)]
)
def test_the_gradient_of_a_framed_spectrum(shape, size, hop):
    waveform = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(framed_spectrum, (waveform, torch.rand(size).double(), hop))


@pytest.mark.parametrize("samples", [12, 13])
def test_the_gradient_of_a_zero_phase_filter(samples):
    waveform = torch.randn(2, 3, samples, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(zero_phase_filter, (waveform, torch.rand(3, 7).double()))
