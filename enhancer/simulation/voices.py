"""Work on clean speech: taking its own hiss out, and turning it into a whisper."""

import numpy as np
from scipy.ndimage import uniform_filter, uniform_filter1d

from enhancer.simulation.filtering import analyse, rms, synthesise
from enhancer.spectral.stft import BIN_HZ, Stft

QUIET_SHARE = 0.1
DEEPEST_CUT = 0.1
RUMBLE_BINS = 150 // BIN_HZ


def remove_hiss(waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Subtract the clip's own stationary floor. A model whose targets hiss learns to keep hiss."""
    stft = Stft(sample_rate, hop_ms=10, root_window=False)
    spectrum = analyse(stft, waveform)
    power = spectrum.real**2 + spectrum.imag**2 + np.float32(1e-20)
    loudness = np.log(power).mean(axis=1)
    quiet = power[loudness <= np.quantile(loudness, QUIET_SHARE)]
    # In a clip with no pause the quietest frames are speech, which must stay.
    if quiet[:, RUMBLE_BINS:].mean() > 0.03 * power[:, RUMBLE_BINS:].mean():
        return waveform
    local = np.maximum(uniform_filter(power, (5, 3), output=np.float64), 1e-20)
    floor = np.minimum(quiet.mean(axis=0), 2 * np.quantile(local, 2 * QUIET_SHARE, axis=0))
    gain = uniform_filter(np.maximum(1 - 2 * floor / local, DEEPEST_CUT), (3, 3))
    return synthesise(stft, spectrum * gain, len(waveform))


def whisper(rng: np.random.Generator, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Noise under the speech's envelope, so that a model does not equate speech with pitch."""
    stft = Stft(sample_rate)
    spectrum = analyse(stft, waveform)
    envelope = np.sqrt(np.abs(uniform_filter1d(np.abs(spectrum) ** 2, 300 // BIN_HZ, axis=1)))
    thin = np.minimum(np.arange(stft.bins) * BIN_HZ / rng.uniform(600, 1400), 1) ** 2
    breath = analyse(stft, rng.standard_normal(len(waveform), np.float32))
    whispered = synthesise(stft, breath * envelope * thin, len(waveform))
    return whispered * np.float32(rms(waveform) / rms(whispered))
