"""The numba kernels against the plain reference."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest
import torch
from numba.core import event

from enhancer.kernels import backends, notice, reference
from enhancer.kernels.checking import disagreement
from enhancer.kernels.cpu import bins, convolution, inference, launch, runtime, simd
from enhancer.kernels.dense import convolve_pieces
from enhancer.kernels.operands import ScanSizes
from enhancer.networks.compact import CompactArchitecture, CompactNetwork
from enhancer.networks.mamba import BiMamba, Mamba, MambaShape, PreNorm, TimeFrequencyBlock
from enhancer.networks.paper_units import (
    DenseBlock,
    Encoder,
    OneWayMixer,
    TwoWayMixer,
    Unit,
    UpUnit,
)
from tests.enhancer.kernels.layers import error, plainly, shaken

CPU = torch.device("cpu")
SHAPE = MambaShape(width=48, inner=96, state=5, rank=3)
MIXERS = {
    "one direction": lambda: Mamba(SHAPE),
    "compact": lambda: PreNorm(48, BiMamba(SHAPE)),
    "paper": lambda: TwoWayMixer(MambaShape(64, 256, 16, 4)),
    "paper, causal": lambda: OneWayMixer(SHAPE),
}
UNITS = {
    "entrance": lambda: Unit(torch.nn.Conv2d(2, 16, 1), 16, causal=False),
    "dense": lambda: DenseBlock(32, causal=False).units[2],
    "down": lambda: Encoder(48, time_stride=4, causal=False).down,
    "up, bins": lambda: UpUnit(64, 2, axis=2, causal=False),
    "up, frames": lambda: UpUnit(16, 4, axis=1, causal=False),
}


@pytest.fixture(autouse=True)
def _no_gradients_unless_asked():
    with torch.no_grad():
        yield


def fused(mixer, x, state=None, reverse=False, residual=False):
    result = inference.run(mixer, x, state, reverse, residual)
    assert result is not None
    return result


@pytest.mark.parametrize(
    ("sizes", "layout"),
    [
        ((128, 4, 4, 4), (3, 37, 20)),
        ((256, 4, 4, 16), (1, 70, 1)),
        ((20, 4, 1, 3), (2, 3, 2)),
        ((32, 4, 2, 1), (1, 1, 1)),
    ],
)
def test_scan_matches_in_value_and_gradient(sizes, layout, two_threads):
    assert disagreement(launch.gated_scan, ScanSizes(*sizes), CPU, layout=layout) < 1e-5


@pytest.mark.parametrize("kind", MIXERS)
@pytest.mark.parametrize("layout", [(1, 1), (50, 1), (7, 13), (2, 48), (2, 49, 3), (3, 101, 10)])
def test_fused_mixer_matches(kind, layout, two_threads):
    mixer = shaken(MIXERS[kind]())
    x = torch.randn(*layout, 64 if kind == "paper" else 48)
    expected = plainly(mixer, x)
    assert error(fused(mixer, x), expected) < 1e-5
    assert error(fused(mixer, x, residual=True), x + expected) < 1e-5


@pytest.mark.parametrize(("items", "work"), [(1, 10**9), (2, 10**9), (51, 10**6), (9999, 10**7)])
def test_shares_cover_each_item_once(items, work, two_threads):
    seen = []
    runtime.share_out(lambda *span: seen.extend(range(*span)), items, work)
    assert sorted(seen) == list(range(items))


def test_reverse_is_flip_run_flip():
    mamba, x = shaken(Mamba(SHAPE)), torch.randn(2, 60, 48)
    assert error(fused(mamba, x, reverse=True), plainly(mamba, x.flip(1)).flip(1)) < 1e-5


def test_block_runs_along_frames_and_then_along_bands():
    block = shaken(TimeFrequencyBlock(Mamba(SHAPE), PreNorm(48, BiMamba(SHAPE))))
    x = torch.randn(2, 9, 5, 48)
    y = x + torch.stack([plainly(block.time, band) for band in x.unbind(2)], dim=2)
    y = y + torch.stack([plainly(block.frequency, frame) for frame in y.unbind(1)], dim=1)
    assert error(block(x), y) < 1e-5


@pytest.mark.parametrize("shape", [SHAPE, MambaShape(10, 20, 3, 1, conv=3)])
def test_streamed_equals_whole(shape):
    mamba, x = shaken(Mamba(shape)), torch.randn(2, 70, 30, shape.width)
    state = mamba.initial_state(60)
    pieces = [mamba(piece, state=state) for piece in x.split([1, 2, 1, 53, 13], dim=1)]
    assert error(torch.cat(pieces, dim=1), plainly(mamba, x)) < 1e-5


def test_a_state_of_the_wrong_size_is_refused():
    mamba = Mamba(SHAPE)
    with pytest.raises(ValueError, match="needs a state shaped"):
        mamba(torch.randn(3, 1, 48), state=mamba.initial_state(2))


def test_huge_inputs_match_and_nan_stays_in_its_sequence():
    mamba, x = shaken(Mamba(SHAPE)), 300 * torch.randn(3, 10, 48)
    expected = plainly(mamba, x)
    x[1, 4] = torch.nan
    result = fused(mamba, x)
    assert result[1, 4:].isnan().all()
    assert error(result[::2], expected[::2]) < 1e-4


@pytest.mark.parametrize("frozen", [True, False])
def test_new_weights_are_noticed(frozen):
    mamba, x = Mamba(SHAPE).requires_grad_(not frozen), torch.randn(2, 5, 48)
    for assign in (False, True):
        before = fused(mamba, x)
        mamba.load_state_dict(Mamba(SHAPE).state_dict(), assign=assign)
        assert error(fused(mamba, x), plainly(mamba, x)) < 1e-5 < error(fused(mamba, x), before)


@pytest.mark.skipif(not simd.BFLOAT16, reason="this processor has no bfloat16 instructions")
def test_bfloat16_is_used_when_asked_for_and_is_close():
    mixer, x = shaken(MIXERS["paper"]()), torch.randn(3, 60, 64)
    exact = fused(mixer, x)
    with torch.autocast("cpu", torch.bfloat16):
        assert 1e-4 < error(fused(mixer, x), exact) < 3e-2


def test_instance_norm_keeps_its_digits_under_a_large_mean(two_threads):
    x, weights = torch.randn(2, 300, 200, 48) + 100, torch.randn(3, 48)
    expected = reference.instance_norm_prelu((x.double() - 100).float(), *weights)
    assert error(inference.instance_norm_prelu(x, *weights), expected) < 1e-5


def test_pieces_are_convolved_as_their_concatenation():
    conv, x = torch.nn.Conv2d(6, 2, 3, padding=(8, 1), dilation=(8, 1)), torch.randn(2, 21, 9, 6)
    expected = conv(x.movedim(-1, 1)).movedim(1, -1)
    assert error(convolve_pieces(conv, x.chunk(3, dim=-1)), expected) < 1e-5


@pytest.mark.parametrize("kind", UNITS)
@pytest.mark.parametrize("layout", [(1, 1, 3), (2, 19, 49), (1, 70, 163)])
def test_convolution_matches(kind, layout, two_threads):
    unit = shaken(UNITS[kind]())
    pieces = torch.randn(*layout, unit.conv.in_channels).chunk(unit.layer().pieces, dim=-1)
    assert error(convolution.convolve(unit, pieces), unit.convolve_plainly(*pieces)) < 1e-5


@pytest.mark.skipif(not simd.BFLOAT16, reason="this processor has no bfloat16 instructions")
def test_convolution_in_bfloat16_is_close():
    unit, pieces = shaken(UNITS["dense"]()), torch.randn(3, 1, 12, 60, 32).unbind()
    exact = unit.convolve(*pieces)
    with torch.autocast("cpu", torch.bfloat16):
        assert 1e-4 < error(unit.convolve(*pieces), exact) < 1e-2


def test_pieces_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="3 inputs of 32 channels"):
        UNITS["dense"]().convolve(torch.randn(1, 4, 4, 96))


@pytest.mark.parametrize(
    ("rate", "frames"), [(8000, 2), (11_025, 13), (16_000, 30), (44_100, 25), (96_000, 131)]
)
def test_a_compact_networks_ends_match(rate, frames, two_threads):
    """The frames end within a tile, one past a tile, and past the loop of noise."""
    network = shaken(CompactNetwork(CompactArchitecture(blocks=1, width=48, inner=32)))
    waveform, guide = torch.randn(2, 2, (frames - 1) * (rate // 50))
    assert backends.fused_ends(network, waveform) is not None
    expected = plainly(network, waveform, rate, guide)
    network(torch.full_like(waveform, torch.nan), rate, guide)  # What scratch holds cannot matter.
    result = network(waveform, rate, guide)
    assert error(result, expected) < 1e-5
    torch.set_num_threads(1)
    assert error(network(waveform[1:], rate, guide[1:]), result[1:]) < 1e-5


def test_ends_of_other_sizes_run_plainly():
    network = shaken(CompactNetwork(CompactArchitecture(blocks=1, width=48, inner=32, hidden=5)))
    waveform = torch.randn(1, 800)
    assert error(network(waveform, 8000), plainly(network, waveform, 8000)) < 1e-5


@pytest.mark.parametrize("terminal", [True, False])
def test_compiling_is_announced_once_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(os, "isatty", lambda descriptor: terminal)
    with event.install_listener("numba:compile", notice.CompileNotice()):
        monkeypatch.setattr(notice.announce_compiling(), "said", True)  # The process's own.
        numba.njit(lambda: 0)()
        assert not capsys.readouterr().err
        for _ in range(2):
            numba.njit(bins.spectrum_columns)(1)
    assert capsys.readouterr().err == (notice.NOTICE + "\n") * terminal


def test_portable_code_matches_and_is_cached(tmp_path):
    """What processors without AVX-512 run, Arm among them."""
    script = """
import torch
from enhancer.kernels.cpu import fused, simd
from tests.enhancer.kernels.layers import error, plainly, shaken
from enhancer.networks.paper_units import MambaShape, TwoWayMixer
mixer, x = shaken(TwoWayMixer(MambaShape(24, 48, 4, 2))), 30 * torch.randn(2, 55, 24)
with torch.no_grad():
    assert not simd.AVX512 and error(mixer(x), plainly(mixer, x)) < 1e-4
print(len(fused.mix.stats.cache_misses), len(fused.mix.stats.cache_hits))
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    options = {"env": environment, "cwd": Path(__file__).parents[3], "text": True}
    runs = [subprocess.check_output([sys.executable, "-c", script], **options) for _ in range(2)]
    assert runs == ["1 0\n", "0 1\n"]
