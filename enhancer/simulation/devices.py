"""What phones, laptops and editors do to speech: colour, gain control and crude denoising."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d, uniform_filter, uniform_filter1d

from enhancer.simulation.filtering import CURVE_HZ, analyse, random_curve, refilter, rms, synthesise
from enhancer.spectral.stft import Stft

GAIN_STEP_S = 0.01


def colour(rng: Generator, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """A small microphone or loudspeaker: thin, muffled or boxy. The level stays."""

    def roll_off(ratio: np.ndarray, order: float) -> np.ndarray:
        return -10 * np.log10(1 + ratio ** (2 * order))

    curve = random_curve(rng, rng.uniform(0, 3), knots=40)
    thin, muffled = ((True, False), (False, True), (True, True))[rng.choice(3, p=[0.45, 0.3, 0.25])]
    if thin:
        curve += roll_off(rng.uniform(180, 600) / CURVE_HZ, rng.uniform(1, 4))
    if muffled:
        curve += roll_off(CURVE_HZ / rng.uniform(1_200, 5_000), rng.uniform(1, 3))
    for _ in range(rng.integers(4)):
        octaves = np.log2(CURVE_HZ / 300) - rng.uniform(0, 4.3)
        curve += rng.uniform(-10, 12) / (1 + (octaves / rng.uniform(0.1, 0.5)) ** 2)
    coloured = refilter(waveform, len(waveform), sample_rate, curve)
    return coloured * np.float32(rms(waveform) / rms(coloured))


def gain_control(rng: Generator, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """A compressor's gain for each sample. It lifts the noise and the echo in every pause."""
    step = int(GAIN_STEP_S * sample_rate)
    starts = np.arange(0, len(waveform), step)
    level = np.sqrt(np.add.reduceat(waveform**2, starts) / step) / rms(waveform)
    release = int(rng.uniform(0.05, 0.5) / GAIN_STEP_S)
    held = maximum_filter1d(level, release, origin=(release - 1) // 2)
    threshold, ratio = 10 ** (rng.uniform(-22, -3) / 20), rng.uniform(1.5, 6)
    gain = uniform_filter1d(np.maximum(held, threshold) ** (1 / ratio - 1), max(3, release // 3))
    return np.interp(np.arange(len(waveform)), starts, gain).astype(np.float32)


def denoise_crudely(rng: Generator, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Spectral gating, which leaves warbling remains of the noise and holes in the speech."""
    stft = Stft(sample_rate, hop_ms=10, root_window=False)
    spectrum = analyse(stft, waveform)
    power = spectrum.real**2 + spectrum.imag**2 + np.float32(1e-20)
    floor = uniform_filter1d(np.quantile(power[::3], 0.2, axis=0), 5) * rng.uniform(4, 16)
    local = np.maximum(uniform_filter(power, rng.integers(1, 5, 2)), np.float32(1e-20))
    gain = np.maximum(1 - floor / local, 10 ** (rng.uniform(-35, -10) / 20))
    return synthesise(stft, spectrum * gain, len(waveform))
