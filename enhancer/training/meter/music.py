"""Made-up ensembles, to widen a small set of recorded music."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from enhancer.simulation import noises

SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 2, 4, 7, 9))
TABLE = 1024


def ensemble(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """One to three instruments in one key and tempo, at an arbitrary level."""
    scale, root = SCALES[rng.integers(len(SCALES))], rng.uniform(45, 90)
    pitches = [root * 2 ** (octave + step / 12) for octave in range(6) for step in scale]
    beat = int(rng.uniform(0.18, 0.5) * sample_rate)
    total = np.zeros(samples, np.float32)
    for _ in range(rng.integers(1, 4)):
        lowest = int(rng.integers(3 * len(scale) + 1))
        part = _instrument(rng, samples, sample_rate, pitches[lowest:], beat)
        total += part * np.float32(rng.uniform(0.3, 1) / (part.std() + 1e-9))
    if rng.random() < 0.6:
        echo = noises.diffuse(rng, total, sample_rate)
        total += echo * np.float32(rng.uniform(0.2, 1.5) * total.std() / (echo.std() + 1e-9))
    return total


def _instrument(
    rng: Generator, samples: int, sample_rate: int, pitches: list[float], beat: int
) -> np.ndarray:
    step = beat * int(rng.choice([1, 1, 2, 2, 4]))
    time = np.arange(int(step * rng.uniform(0.8, 2.2)), dtype=np.float32) / sample_rate
    is_struck = rng.random() < 0.6
    attack, decay = (0.005, rng.uniform(1, 7)) if is_struck else (rng.uniform(0.03, 0.25), 0.2)
    envelope = np.minimum(np.minimum(time / attack, 1), (time[-1] - time) / 0.05)
    envelope *= np.exp(-decay * time)
    vibrato = 0 if is_struck or rng.random() < 0.5 else rng.uniform(0, 4e-4)
    clock = time + vibrato * np.sin(2 * np.pi * rng.uniform(4, 7) * time)
    timbre = np.arange(1, 25) ** -rng.uniform(0.6, 2.5) * rng.lognormal(0, 0.6, 24)
    chord = (0, 2, 4)[: rng.integers(1, 4)]
    sound = np.zeros(samples + 2 * len(time), np.float32)
    for start in range(int(rng.integers(min(step, len(time)))), samples + len(time), step):
        degree = int(rng.integers(9))
        for pitch in (pitches[degree + interval] for interval in chord):
            harmonics = timbre[: int(sample_rate / 2 / pitch)]
            table = fft.irfft(np.append(0, harmonics), TABLE).astype(np.float32)
            note = table[(clock * (pitch * TABLE)).astype(np.int32) & (TABLE - 1)]
            sound[start : start + len(time)] += note * envelope * rng.uniform(0.5, 1)
    return sound[len(time) : len(time) + samples]
