import numpy as np
import pytest
import torch

from catalogs.audio.resample import resample
from enhancer.metrics.intrusive import si_sdr
from enhancer.simulation import degradations
from enhancer.spectral.bandwidth import measure_bandwidth
from enhancer.spectral.patching import guess_missing
from enhancer.spectral.stft import Stft
from tests.support.speech import clean_clips

RATES = [8_000, 11_025, 16_000, 22_050, 44_100, 48_000, 96_000]


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize(("hop_ms", "root_window"), [(20, True), (5, False), (10, False)])
def test_the_inverse_gives_back_every_sample(rate, hop_ms, root_window):
    stft = Stft(rate, hop_ms, root_window)
    for samples in (1, stft.size - 1, stft.size, stft.size + 1, 7 * stft.hop + 3):
        waveform = torch.randn(2, samples)
        restored = stft.synthesise(stft.analyse(waveform), samples)
        torch.testing.assert_close(restored, waveform, atol=1e-4, rtol=0)


@pytest.mark.parametrize("rate", RATES)
def test_a_tone_has_the_same_bin_and_size_at_every_rate(rate):
    tone = torch.sin(2 * torch.pi * 1000 * torch.arange(rate) / rate)
    frame = Stft(rate).analyse(tone[None])[0, 20].abs()
    assert frame.argmax() == 40
    assert frame.max() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("cutoff", [3_500, 7_000])
@pytest.mark.parametrize("dither", [0, 1 / 32768])
def test_bandwidth_finds_a_cutoff_whatever_the_rate(cutoff, dither):
    waveform, rate, _ = clean_clips()[0]
    narrow = resample(degradations.band_limit(waveform, rate, cutoff), rate, 48_000)
    narrow += np.float32(dither) * np.random.default_rng(0).standard_normal(len(narrow), np.float32)
    assert measure_bandwidth(narrow, 48_000) == pytest.approx(cutoff, abs=300)


def test_bandwidth_of_white_noise_and_of_silence():
    noise = np.random.default_rng(0).standard_normal(48_000, np.float32)
    assert measure_bandwidth(noise, 48_000) == 24_000
    assert measure_bandwidth(np.zeros(10, np.float32), 48_000) == 0


def test_nothing_is_guessed_where_nothing_is_missing():
    noise = np.random.default_rng(0).standard_normal(16_000, np.float32)
    assert not guess_missing(np.pad(noise, 1_000), 16_000).any()


def test_a_dropout_in_a_vowel_is_bridged_in_phase():
    phase = 2 * np.pi * 160 * np.arange(8_000) / 16_000
    vowel = (np.sin(phase) * np.linspace(1, 1.2, 8_000) + 0.5 * np.sin(3 * phase + 1)).astype("f")
    broken = vowel.copy()
    broken[4_000:4_320] = 0
    repaired = broken + guess_missing(broken, 16_000)
    assert np.abs(repaired - vowel).max() < 0.1


def test_clipped_peaks_are_brought_closer():
    waveform, rate, _ = clean_clips()[1]
    clipped = degradations.clip(waveform, 0.03, 0.97)
    repaired = clipped + guess_missing(clipped, rate)
    assert si_sdr(waveform, repaired, rate) > si_sdr(waveform, clipped, rate) + 2
