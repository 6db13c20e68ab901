import numpy as np
import pytest
import torch

from enhancer.metrics.intrusive import si_sdr
from enhancer.networks import harmonic
from enhancer.networks.compact import CompactArchitecture, CompactNetwork
from enhancer.networks.two_stage import TwoStage
from enhancer.weights.checkpoint import load_checkpoint, save_checkpoint


def small_network():
    torch.manual_seed(0)
    sizes = {"blocks": 1, "width": 32, "inner": 32}
    generator = harmonic.HarmonicGenerator(harmonic.HarmonicArchitecture(**sizes, context=32))
    return TwoStage(CompactNetwork(CompactArchitecture(**sizes)), generator)


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_the_harmonics_above_a_dull_voice_lie_on_its_pitch(rate):
    pitch, time = 300, torch.arange(rate) / rate
    voice = sum(torch.sin(2 * torch.pi * pitch * n * time + n * n) / n for n in range(1, 5))[None]
    stft = harmonic.short_stft(rate)
    power = harmonic.harmonics(stft.analyse(voice), stft, rate)[0].abs().square().mean(dim=0)
    step = pitch // harmonic.BIN_HZ
    on, between = power[8 * step : 20 * step : step], power[8 * step + step // 2 : 20 * step : step]
    assert on.mean() > 1 and on.mean() > 5 * between.mean()


@pytest.mark.parametrize("rate", [8_000, 11_025, 22_050, 48_000, 96_000])
@pytest.mark.parametrize("seconds", [0.001, 0.51])
def test_an_untrained_generator_leaves_the_estimate_nearly_alone(rate, seconds):
    network, waveform = small_network(), torch.randn(1, int(seconds * rate))
    with torch.no_grad():
        estimate, final = network.regression(waveform, rate), network(waveform, rate)
    assert final.shape == waveform.shape
    assert (final - estimate).norm() < 0.06 * estimate.norm()


def test_a_checkpoint_gives_the_same_audio(tmp_path):
    network, waveform = small_network(), torch.randn(1, 4_000)
    torch.nn.init.normal_(network.generator.decoder.control_weight, std=0.3)
    save_checkpoint(network, tmp_path / "model.safetensors")
    with torch.no_grad():
        first = network.regression(waveform, 16_000)[0].numpy()
        before = network(waveform, 16_000)[0].numpy()
        after = load_checkpoint(tmp_path / "model.safetensors")(waveform, 16_000)[0].numpy()
    assert si_sdr(first, before, 16_000) < 20
    np.testing.assert_array_equal(before, after)
