"""The gradients of the fused CPU kernels against those of the plain reference."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from enhancer.kernels import backends, reference
from enhancer.kernels.cpu import distances, simd
from enhancer.networks.compact import CompactArchitecture, CompactNetwork
from enhancer.networks.mamba import BiMamba, Mamba, MambaShape, PreNorm, TimeFrequencyBlock
from tests.enhancer.kernels.layers import error, plainly, shaken

MIXERS = {
    "compact": lambda: PreNorm(96, BiMamba(MambaShape(96, 128, 4, 4))),
    "more states and ranks": lambda: PreNorm(32, BiMamba(MambaShape(32, 96, 12, 8))),
    "one direction": lambda: PreNorm(48, Mamba(MambaShape(48, 32, 4, 4))),
}


def value_and_gradients(function, module, x, d_out):
    out = function(x)
    return out.detach(), *torch.autograd.grad(out, [x, *module.parameters()], d_out)


def errors(kind, layout, bfloat16=False):
    mixer = shaken(MIXERS[kind]()).requires_grad_()
    x, d_out = torch.randn(2, *layout, len(mixer.norm.weight))
    operands = mixer, x.requires_grad_(), d_out
    expected = plainly(value_and_gradients, lambda x: x + mixer(x), *operands)

    def fused(x):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return backends.train_fused(mixer, x)

    # What the scratch holds cannot matter.
    value_and_gradients(fused, mixer, torch.full_like(x, torch.nan).requires_grad_(), d_out)
    results = value_and_gradients(fused, *operands)
    return torch.tensor([error(*pair) for pair in zip(results, expected, strict=True)])


@pytest.mark.parametrize("kind", MIXERS)
@pytest.mark.parametrize("layout", [(1, 2), (37, 3), (7, 31), (2, 67, 3), (1, 151, 9)])
def test_fused_gradients_match(kind, layout, two_threads):
    assert errors(kind, layout).max() < 2e-5


@pytest.mark.skipif(not simd.BFLOAT16, reason="this processor has no bfloat16 instructions")
@pytest.mark.parametrize("layout", [(7, 31), (1, 151, 9)])
def test_gradients_in_bfloat16_are_close(layout):
    found = errors("compact", layout, bfloat16=True)
    assert found.min() > 1e-4 and found.max() < 3e-2


def test_portable_gradients_match():
    """What processors without AVX-512 run."""
    script = f"""
from {__name__} import errors, simd
assert not simd.AVX512 and errors("one direction", (7, 31)).max() < 2e-5
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.check_call(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[3]
    )


@pytest.mark.parametrize("shape", [MambaShape(32, 32, 4, 4), MambaShape(32, 32, 3, 2)])
def test_a_block_trains_alike_whether_or_not_its_sizes_suit_the_kernels(shape):
    block = shaken(TimeFrequencyBlock(*(PreNorm(32, BiMamba(shape)) for _ in range(2))))
    x, d_out = torch.randn(2, 2, 9, 5, 32)
    operands = block, block.requires_grad_(), x.requires_grad_(), d_out
    results, expected = value_and_gradients(*operands), plainly(value_and_gradients, *operands)
    assert all(error(*pair) < 2e-5 for pair in zip(results, expected, strict=True))


@pytest.mark.parametrize("shape", [(1, 1, 32), (3, 17, 49), (4, 150, 257)])
@pytest.mark.parametrize("used", [[0], [1], [0, 1]])
def test_compressed_errors_match_in_value_and_gradient(shape, used, two_threads):
    levels = 10 ** torch.empty(2, *shape).uniform_(-6, 2)
    heard, wanted = torch.randn(2, *shape, dtype=torch.complex64) * levels
    heard[0, 0, :5] = wanted[0, 0, 3:9] = 0
    d_outs = [torch.randn(3, shape[-1]), torch.randn(shape)]

    def results(function):
        outs = function(heard.requires_grad_(), wanted)
        gradient = torch.autograd.grad([outs[i] for i in used], heard, [d_outs[i] for i in used])
        return *(out.detach() for out in outs), *gradient

    pairs = zip(
        *map(results, (distances.compressed_errors, reference.compressed_errors)), strict=True
    )
    assert all(error(*pair) < 1e-5 for pair in pairs)


def test_an_rms_norm_matches_in_value_and_gradient(two_threads):
    norm = shaken(torch.nn.RMSNorm(96, eps=1e-5)).requires_grad_()
    x, d_out = torch.randn(2, 3, 1001, 96) * torch.logspace(-4, 2, 1001)[:, None]
    operands = norm, x.requires_grad_(), d_out
    results = value_and_gradients(lambda x: backends.rms_norm(x, norm), *operands)
    pairs = zip(results, value_and_gradients(norm, *operands), strict=True)
    assert all(error(*pair) < 1e-5 for pair in pairs)


@pytest.mark.parametrize(
    ("rate", "frames", "hidden"),
    [(8000, 2, 16), (11_025, 13, 48), (16_000, 131, 16), (96_000, 9, 32)],
)
def test_a_compact_networks_ends_match_in_value_and_gradient(rate, frames, hidden, two_threads):
    architecture = CompactArchitecture(blocks=1, width=32, inner=32, hidden=hidden)
    network = shaken(CompactNetwork(architecture)).requires_grad_()
    waveform, guide, d_out = torch.randn(3, 2, (frames - 1) * (rate // 50))
    assert backends.fused_ends(network, waveform) is not None

    def results(waveform):
        out = network(waveform, rate, guide)
        gradients = torch.autograd.grad(out, [*network.parameters()], d_out, allow_unused=True)
        return [out.detach(), *(gradient for gradient in gradients if gradient is not None)]

    results(torch.full_like(waveform, torch.nan))  # What the scratch holds cannot matter.
    pairs = zip(results(waveform), plainly(results, waveform), strict=True)
    assert all(error(*pair) < 1e-4 for pair in pairs)


def test_a_gradient_still_reaches_a_compact_networks_input():
    network = shaken(CompactNetwork(CompactArchitecture(blocks=1, width=32, inner=32)))
    waveform, guide, d_out = torch.randn(3, 1, 800)

    def gradient():
        return torch.autograd.grad(network(waveform.requires_grad_(), 8000, guide), waveform, d_out)

    assert error(*gradient(), *plainly(gradient)) < 1e-4
