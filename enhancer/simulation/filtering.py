"""Filters on NumPy waveforms. Resampling goes through the FFT, which leaves the treble intact."""

import numpy as np
import torch
from numpy.random import Generator
from scipy import fft

from enhancer.spectral.stft import Stft

CURVE_HZ = np.geomspace(20, 24_000, 96)


def rms(waveform: np.ndarray) -> float:
    return float(np.sqrt(np.dot(waveform, waveform) / len(waveform))) + 1e-12


def random_curve(rng: Generator, spread_db: float, knots: int = 9) -> np.ndarray:
    """A smooth response, in dB at `CURVE_HZ`."""
    positions = np.linspace(0, knots - 1, len(CURVE_HZ))
    return np.interp(positions, np.arange(knots), rng.normal(0, spread_db, knots))


def curve_gains(curve_db: np.ndarray, bins: int, sample_rate: int) -> np.ndarray:
    frequencies = np.linspace(0, sample_rate / 2, bins)
    return np.interp(frequencies, CURVE_HZ, 10 ** (curve_db / 20)).astype(np.float32)


def refilter(
    waveform: np.ndarray, samples: int, sample_rate: int, curve_db: np.ndarray | None = None
) -> np.ndarray:
    """Stretch `waveform` to `samples` samples at `sample_rate`, through a response."""
    if samples == len(waveform) and curve_db is None:
        return waveform
    spectrum = fft.rfft(waveform, norm="forward")[: samples // 2 + 1]
    if curve_db is not None:
        spectrum *= curve_gains(curve_db, samples // 2 + 1, sample_rate)[: len(spectrum)]
    return fft.irfft(spectrum, samples, norm="forward")


def convolve(waveform: np.ndarray, response: np.ndarray) -> np.ndarray:
    """As long as `waveform`."""
    size = fft.next_fast_len(len(waveform) + len(response), real=True)
    return fft.irfft(fft.rfft(waveform, size) * fft.rfft(response, size), size)[: len(waveform)]


def analyse(stft: Stft, waveform: np.ndarray) -> np.ndarray:
    return stft.analyse(torch.from_numpy(waveform)[None])[0].numpy()


def synthesise(stft: Stft, spectrum: np.ndarray, samples: int) -> np.ndarray:
    frames = torch.from_numpy(spectrum.astype(np.complex64))
    return stft.synthesise(frames[None], samples)[0].numpy()


def wander(rng: Generator, samples: int, knots: int, spread_db: float) -> np.ndarray:
    """A gain that drifts at random."""
    gains = 10 ** (rng.normal(0, spread_db, knots + 1) / 20)
    return np.interp(np.linspace(0, knots, samples), np.arange(knots + 1), gains).astype(np.float32)
