"""The pitch of a voice, by windowed autocorrelation (Boersma, 1993)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from catalogs.audio.resample import resample

RATE = 8000
WINDOW, HOP, SIZE = 360, 80, 512
LOWEST_HZ, HIGHEST_HZ = 60, 600
VOICED = 0.45  # Correlation with the next period.
SILENT = 0.04  # Of the clip's peak.
OCTAVE_COST = 0.03  # Two periods correlate as well as one, so the shorter lag is preferred.
USUAL_OCTAVES = 0.8  # Further than this from a voice's median, a pitch needs better evidence.
FEWEST_FRAMES = 5


def voiced_pitches(waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """In Hz, for every 10 ms that is voiced. Empty for a whisper, noise or silence."""
    audio = resample(waveform, sample_rate, RATE)
    if len(audio) < WINDOW + FEWEST_FRAMES * HOP:
        return np.zeros(0)
    frames = sliding_window_view(audio, WINDOW)[::HOP]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * _TAPER
    peaks = np.abs(frames).max(axis=1)
    loud = np.flatnonzero(peaks > SILENT * np.quantile(peaks, 0.98))
    hertz, strength = _candidates(frames[loud] / peaks[loud, None])
    merit = strength + OCTAVE_COST * np.log2(hertz)

    def track(merit: np.ndarray) -> np.ndarray:
        best = np.arange(len(loud)), merit.argmax(axis=1)
        pitches = np.zeros(len(frames))
        pitches[loud] = hertz[best] * (strength[best] > VOICED)
        return pitches[_is_steady(pitches)]

    first = track(merit)
    if len(first) < FEWEST_FRAMES:
        return np.zeros(0)
    second = track(
        merit - np.maximum(np.abs(np.log2(hertz / np.median(first))) - USUAL_OCTAVES, 0) / 2
    )
    return second if len(second) >= FEWEST_FRAMES else np.zeros(0)


def _autocorrelation(frames: np.ndarray, gains: np.ndarray | float = 1.0) -> np.ndarray:
    spectrum = fft.rfft(frames, SIZE)
    products = fft.irfft((spectrum.real**2 + spectrum.imag**2) * gains)
    return products[..., : RATE // LOWEST_HZ + 2] / (products[..., :1] + 1e-12)


def _candidates(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frames, lags): the pitch and the height of each peak. Any other lag has a height of -9."""
    shortest = RATE // HIGHEST_HZ
    curve = (_autocorrelation(frames, _PASS_BAND) / _TAPER_CORRELATION)[:, shortest - 1 :]
    before, at, after = curve[:, :-2], curve[:, 1:-1], curve[:, 2:]
    is_peak = (at > before) & (at >= after)
    shift = is_peak * (after - before) / (2 * np.maximum(2 * at - before - after, 1e-9))
    lags = np.arange(shortest, shortest + at.shape[1], dtype=np.float32) + shift
    return RATE / lags, np.where(is_peak, np.minimum(at + shift * (after - before) / 4, 1), -9)


def _is_steady(pitches: np.ndarray) -> np.ndarray:
    """Frames among three in a row that are voiced and agree. Noise gives lone peaks."""
    lowest, highest = minimum_filter1d(pitches, 3), maximum_filter1d(pitches, 3)
    return maximum_filter1d((lowest > 0) & (highest < 1.25 * lowest), 3)


_TAPER = np.hanning(WINDOW).astype(np.float32)
_TAPER_CORRELATION = _autocorrelation(_TAPER)
# Rumble hides the period, and peaks of the treble are too narrow to be found between two lags.
_PASS_BAND = np.interp(fft.rfftfreq(SIZE, 1 / RATE), [40, 70, 2500, 4000], [0, 1, 1, 0.3]).astype(
    np.float32
)
