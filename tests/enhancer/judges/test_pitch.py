import numpy as np
import pytest

from enhancer.judges.pitch import voiced_pitches


def vowel(hertz, rate):
    """Its second harmonic is the strongest, which tempts a tracker to the wrong octave."""
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    strengths = (0.3, 1, 0.6, 0.4, 0.3, 0.2)
    return sum(s * np.sin(n * phase) for n, s in enumerate(strengths, 1)).astype(np.float32)


@pytest.mark.parametrize(
    ("pitch", "rate"), [(75, 8_000), (120, 16_000), (220, 48_000), (420, 22_050)]
)
def test_a_gliding_vowel_in_noise(pitch, rate):
    hertz = pitch * np.linspace(0.9, 1.1, rate)
    noise = np.random.default_rng(0).normal(0, 0.2, rate).astype(np.float32)
    found = voiced_pitches(1e-3 * (vowel(hertz, rate) + noise), rate)
    assert np.median(found) == pytest.approx(pitch, rel=0.01)
    assert found.std() == pytest.approx(hertz.std(), rel=0.15)


def test_noise_silence_and_a_moment_have_no_pitch():
    noise = np.random.default_rng(0).normal(0, 0.2, 32_000).astype(np.float32)
    for waveform in (noise, 0 * noise, noise[:0], vowel(np.full(500, 200), 16_000)):
        assert len(voiced_pitches(waveform, 16_000)) == 0
