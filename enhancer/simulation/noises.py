"""Noise made from nothing, to widen a small set of recordings. Each is at an arbitrary level."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from enhancer.simulation.filtering import CURVE_HZ, convolve, curve_gains, random_curve, wander


def _with_gains(rng: Generator, samples: int, gains: np.ndarray) -> np.ndarray:
    spectrum = rng.standard_normal(2 * len(gains), np.float32).view(np.complex64)
    return fft.irfft(spectrum * gains, samples)


def _shaped(rng: Generator, samples: int, sample_rate: int, curve_db: np.ndarray) -> np.ndarray:
    return _with_gains(rng, samples, curve_gains(curve_db, samples // 2 + 1, sample_rate))


def coloured(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """From hiss to rumble, steady or surging."""
    corner = rng.uniform(20, 300)
    slope = -rng.uniform(-1, 9) * np.log2(1 + CURVE_HZ / corner)
    ripple = random_curve(rng, 5) + random_curve(rng, rng.uniform(0, 3), knots=60)
    noise = _shaped(rng, samples, sample_rate, slope + ripple)
    if rng.random() < 0.5:
        knots = int(rng.uniform(0.3, 2.5) ** 2 * samples / sample_rate) + 1
        noise *= wander(rng, samples, knots, rng.uniform(1, 6))
    return noise


def rumble(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """Traffic, ventilation, a knocked stand or an offset. Collections of noise filter it out."""
    hertz = fft.rfftfreq(samples, 1 / sample_rate) + 0.1
    octaves = np.log2(hertz) - rng.uniform(np.log2(3), np.log2(100))
    rise, fall = rng.uniform(0, 12), rng.uniform(7, 24)  # dB an octave, either side of the peak.
    gains = 1 / (10 ** (-rise * octaves / 20) + 10 ** (fall * octaves / 20))
    noise = _with_gains(rng, samples, gains.astype(np.float32))
    noise *= wander(rng, samples, int(2 * samples / sample_rate) + 1, rng.uniform(0, 6))
    return noise + noise.std() * (rng.normal(0, 2) if rng.random() < 0.1 else 0)


def hum(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """Mains, engines and fans: steady harmonics."""
    pitch = rng.choice([50, 60, 100, 120, rng.uniform(20, 120), rng.uniform(120, 3000)])
    harmonics = np.arange(1, min(rng.integers(2, 60), sample_rate / 2 / pitch))
    strength = harmonics ** -rng.uniform(0.3, 2) * rng.lognormal(0, 1, len(harmonics))
    spectrum = np.zeros(samples // 2 + 1, np.complex64)
    phases = np.exp(2j * np.pi * rng.random(len(harmonics)))
    spectrum[(harmonics * pitch * samples / sample_rate).astype(int)] = strength * phases
    return fft.irfft(spectrum, samples)


def _strike(rng: Generator, sample_rate: int) -> np.ndarray:
    decay = np.exp(rng.uniform(np.log(0.003), np.log(0.12)))
    time = np.arange(2 * int(3 * decay * sample_rate), dtype=np.float32) / sample_rate
    tilt = -rng.uniform(0, 6) * np.log2(CURVE_HZ)
    size = fft.next_fast_len(len(time), real=True)
    sound = _shaped(rng, size, sample_rate, tilt + random_curve(rng, 8))[: len(time)]
    sound /= sound.std()
    for _ in range(rng.integers(0, 5)):
        pitch = float(np.exp(rng.uniform(np.log(300), np.log(0.45 * sample_rate))))
        sound += rng.uniform(0.5, 4) * np.sin(2 * np.pi * pitch * time)
    return sound * np.exp(-time / np.float32(decay))


def clatter(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """Keys, dishes, steps and doors: things that are struck and ring."""
    noise = np.zeros(samples, np.float32)
    for _ in range(rng.integers(1, 4)):
        sound = _strike(rng, sample_rate)
        for start in rng.integers(0, samples, 1 + rng.poisson(1.5 * samples / sample_rate)):
            part = noise[start : start + len(sound)]
            part += rng.lognormal(0, 0.8) * sound[: len(part)]
    return noise


def music(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """Plucked and held notes on a scale."""
    noise = np.zeros(samples, np.float32)
    timbre = np.arange(1, 7) ** -rng.uniform(0.5, 2.5) * rng.lognormal(0, 0.5, 6)
    time = np.arange(int(rng.uniform(0.3, 1.2) * sample_rate), dtype=np.float32) / sample_rate
    envelope = np.minimum(time / rng.uniform(0.003, 0.1), 1) * (1 - time / time[-1]) ** rng.uniform(
        0.3, 4
    )
    root = rng.uniform(55, 330)
    for start in rng.integers(0, samples, 2 + rng.poisson(3 * samples / sample_rate)):
        pitch = root * 2 ** (int(rng.integers(0, 24)) / 12)
        part = noise[start : start + len(time)]
        for number, strength in enumerate(timbre.tolist(), 1):
            if number * pitch < sample_rate / 2:
                part += (
                    strength * (envelope * np.sin(2 * np.pi * number * pitch * time))[: len(part)]
                )
    return noise


def wind(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """Turbulence at a microphone: a deep roar, with a brighter edge in the gusts."""
    seconds = samples / sample_rate
    gusts = wander(rng, samples, int(rng.uniform(0.7, 3) * seconds) + 1, rng.uniform(3, 8))
    gusts *= wander(rng, samples, int(25 * seconds) + 1, 2) / gusts.max()
    slope, corner = rng.uniform(9, 16), rng.uniform(40, 200)
    roar, edge = (
        _shaped(rng, samples, sample_rate, -slope / 2 * np.log2(1 + (CURVE_HZ / hz) ** 2))
        for hz in (corner, 3 * corner)
    )
    return gusts * (roar + 0.3 * gusts * edge)


def diffuse(rng: Generator, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """As if from across a hall."""
    samples = int(rng.uniform(0.1, 0.7) * sample_rate)
    decay = np.exp(np.linspace(0, -5, samples, dtype=np.float32))
    return convolve(waveform, rng.standard_normal(samples, np.float32) * decay)
