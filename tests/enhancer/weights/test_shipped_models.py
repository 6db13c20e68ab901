import numpy as np
import pytest

import enhancer
from catalogs.audio.resample import resample
from enhancer.inference.base import UnusableAudio
from enhancer.inference.vqscore import load_vqscore
from enhancer.metrics.intrusive import estoi, si_sdr
from enhancer.simulation import degradations, noises
from enhancer.simulation.filtering import rms
from enhancer.weights.checkpoint import SHIPPED
from tests.support.speech import clean_clips, noisy_clips

RATE = 16_000


@pytest.fixture(scope="module")
def model():
    return enhancer.load(device="cpu")


def speech(rate=RATE, clips=slice(0, 1)):
    return np.concatenate([resample(w, own, rate) for w, own, _ in clean_clips()[clips]])


def with_noise(waveform, rate, snr_db=5, seed=0):
    noise = noises.coloured(np.random.default_rng(seed), len(waveform), rate)
    return degradations.add_noise(waveform, noise, snr_db)


def decibels(a, b):
    return 20 * np.log10(rms(a) / rms(b))


def test_every_shipped_file_is_small():
    sizes = {path.stem: path.stat().st_size for path in SHIPPED.glob("*.safetensors")}
    assert sizes.keys() == {"compact", "meter", "realtime", "vqscore"}
    assert max(sizes.values()) < 5_000_000


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 22_050, 32_000, 44_100, 48_000, 96_000])
def test_noise_goes_and_length_alignment_and_level_stay(model, rate):
    clean = speech(rate)
    noisy = with_noise(clean, rate)
    restored = model.enhance(noisy, rate)
    assert (restored.shape, restored.dtype) == (noisy.shape, np.float32)
    assert si_sdr(clean, restored, rate) > si_sdr(clean, noisy, rate) + 4
    assert max(range(-3, 4), key=lambda lag: np.dot(np.roll(restored, lag), clean)) == 0
    assert abs(decibels(restored, clean)) < 1


@pytest.mark.parametrize("hertz", [8, 25, 40])
@pytest.mark.parametrize("name", ["compact", "realtime"])
def test_rumble_goes(name, hertz):
    model, clean = enhancer.load(name, "cpu"), speech()
    white = np.random.default_rng(0).standard_normal(len(clean), np.float32)
    below, above = (degradations.band_limit(white, RATE, hertz + side) for side in (-7, 7))
    restored = model.enhance(degradations.add_noise(clean, above - below, 10), RATE)
    assert decibels(degradations.band_limit(restored - clean, RATE, 55), clean) < -30


def test_the_demo_corpus_becomes_more_intelligible(model):
    for (clean, rate, _), (noisy, _, text) in zip(clean_clips(), noisy_clips(), strict=True):
        assert estoi(clean, model.enhance(noisy, rate), rate) > estoi(clean, noisy, rate), text


def test_clean_speech_is_left_nearly_alone(model):
    assert si_sdr(speech(), model.enhance(speech(), RATE), RATE) > 25


def test_the_result_scales_with_the_input(model):
    noisy = with_noise(speech(), RATE)
    quiet = model.enhance(noisy / 1000, RATE)
    assert si_sdr(model.enhance(noisy, RATE), quiet * 1000, RATE) > 50


@pytest.mark.parametrize("samples", [0, 1, 400, 639, 640, 641, 127_999, 128_000, 128_001])
def test_lengths_around_a_window_and_a_chunk(model, samples):
    restored = model.enhance(np.resize(speech()[RATE:], samples), RATE)
    assert len(restored) == samples
    assert np.isfinite(restored).all()


def test_no_seam_and_an_intact_tail_over_several_chunks(model):
    clean = speech(clips=slice(None))[: 21 * RATE]
    loudest = int(np.abs(clean[-RATE:]).argmax())
    clean = clean[: len(clean) - RATE + loudest]
    restored = model.enhance(with_noise(clean, RATE, 25), RATE)
    for end in range(len(clean), RATE // 10, -RATE // 10):
        part = slice(end - RATE // 10, end)
        if rms(clean[part]) > 0.5 * rms(clean):
            assert decibels(restored[part] - clean[part], clean[part]) < -10, end / RATE


def test_a_quiet_talker_after_a_loud_one_is_still_there(model):
    loud, quiet = speech(), speech(clips=slice(1, 2))
    loud, quiet = loud * (10 ** (-15 / 20) / rms(loud)), quiet * (10 ** (-50 / 20) / rms(quiet))
    restored = model.enhance(np.concatenate([loud, quiet]), RATE)[len(loud) :]
    assert abs(decibels(restored, quiet)) < 3
    assert si_sdr(quiet, restored, RATE) > 10


def test_digital_silence_stays_silent(model):
    assert not model.enhance(np.zeros(RATE, np.float32), RATE).any()


@pytest.mark.parametrize(
    ("waveform", "rate", "message"),
    [
        (np.zeros((2, 100), np.float32), RATE, "mono"),
        (np.zeros(100, np.int16), RATE, "floats"),
        (np.full(100, np.nan, np.float32), RATE, "NaN"),
        (np.zeros(100, np.float32), 16, "sample rate"),
    ],
)
def test_unusable_input_is_named(model, waveform, rate, message):
    with pytest.raises(UnusableAudio, match=message):
        model.enhance(waveform, rate)


def test_vqscore_prefers_clean_speech_at_any_level():
    scorer = load_vqscore()
    for seed, (clean, rate, _) in enumerate(clean_clips()):
        score = scorer.score(clean, rate)
        assert score > scorer.score(with_noise(clean, rate, 10, seed), rate)
        assert score == pytest.approx(scorer.score(clean / 100, rate), abs=1e-3)
