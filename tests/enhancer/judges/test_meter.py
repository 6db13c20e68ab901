"""The shipped meter, on synthetic voices that it has never heard."""

from dataclasses import astuple

import numpy as np
import pytest

from catalogs.audio.resample import resample
from enhancer.judges.meter import ClipMeter, Measurements
from enhancer.simulation.degradations import add_noise
from enhancer.simulation.filtering import convolve
from enhancer.training.meter.music import ensemble
from tests.support.speech import clean_clips

RATE = 16_000


@pytest.fixture(scope="module")
def measure():
    meter = ClipMeter()
    return lambda waveform, rate=RATE: meter.measure(waveform.astype(np.float32), rate)


@pytest.fixture(scope="module")
def voices():
    return [resample(waveform, rate, RATE) for waveform, rate, _ in clean_clips()]


def hiss(samples):
    return np.random.default_rng(0).standard_normal(samples, np.float32)


def test_one_clean_voice_has_exactly_no_music_and_no_overlap(measure, voices):
    for found in map(measure, [*voices, np.concatenate(voices)]):
        assert (found.music, found.overlap) == (0, 0)
        assert found.snr > 30 and found.c50 > 20 and found.mos > 3


def test_noise_is_measured_and_lowers_the_score(measure, voices):
    speech, ratios = voices[0], (0, 10, 20, 30)
    found = [measure(add_noise(speech, hiss(len(speech)), snr)) for snr in ratios]
    assert [one.snr for one in found] == pytest.approx(ratios, abs=4)
    assert [one.mos for one in found] == sorted(one.mos for one in found)
    assert not any(one.music for one in found)


def test_a_larger_room_is_less_clear(measure, voices):
    def room(seconds):
        tail = 0.05 * hiss(RATE) * 10 ** (-3 * np.arange(RATE) / RATE / seconds)
        return np.append(1, tail)

    small, large = (measure(convolve(voices[1], room(seconds))).c50 for seconds in (0.25, 1))
    assert large + 5 < small < measure(voices[1]).c50 - 5


def test_music_and_a_second_voice_in_half_a_clip_are_found(measure, voices):
    first, second = np.concatenate(voices[0:6:2]), np.concatenate(voices[1:6:2])
    half = len(first) // 2
    music = ensemble(np.random.default_rng(0), half, RATE)
    found = measure(np.append(add_noise(first[:half], music, 10), first[half:]))
    assert 0.4 < found.music < 0.8  # It overstates a share, as the manual says.
    found = measure(np.append(add_noise(first[:half], second[:half], 3), first[half:]))
    assert found.overlap == pytest.approx(0.4, abs=0.2)


def test_gain_and_rate_change_nothing(measure, voices):
    speech = add_noise(voices[2], hiss(len(voices[2])), 15)
    expected = astuple(measure(speech))
    assert astuple(measure(speech * 1e-4)) == pytest.approx(expected, abs=1e-2)
    assert astuple(measure(resample(speech, RATE, 48_000), 48_000)) == pytest.approx(
        expected, abs=0.5
    )
    assert measure(resample(speech, RATE, 8_000), 8_000).snr == pytest.approx(18, abs=4)


def test_what_cannot_be_measured_is_none(measure, voices):
    for waveform in (np.zeros(RATE), np.full(RATE, 0.1), np.zeros(0), voices[0][RATE:][:3000]):
        assert measure(waveform) == Measurements()
    noise = measure(hiss(2 * RATE))
    assert (noise.snr, noise.c50, noise.speech) == (None, None, None) and noise.mos < 2.5
    assert None not in astuple(measure(voices[0][RATE:][: int(0.3 * RATE)]))
    padded = measure(np.pad(voices[0], (0, 30 * RATE)))
    assert padded.speech == pytest.approx(measure(voices[0]).speech, abs=0.3)
