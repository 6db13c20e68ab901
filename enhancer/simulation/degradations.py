"""What happens to speech on its way into a corpus. Each keeps the length and the alignment."""

import numpy as np
from scipy import fft

from enhancer.simulation.filtering import rms

PACKET_MS = 20
LONGEST_BURST = 10


def add_noise(speech: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return speech + noise * np.float32(rms(speech) / rms(noise) * 10 ** (-snr_db / 20))


def add_wind(
    speech: np.ndarray, wind: np.ndarray, snr_db: float, sample_rate: int, ducking: float
) -> np.ndarray:
    """Gusts push the speech down, as a recorder's limiter does. `ducking` runs from 0 to 1."""
    wind = add_noise(speech, wind, snr_db) - speech
    starts = np.arange(0, len(speech), sample_rate // 20)
    pressure = np.sqrt(np.add.reduceat(wind**2, starts) / (sample_rate // 20)) / rms(speech)
    gain = np.maximum(pressure, 1) ** -ducking
    return speech * np.interp(np.arange(len(speech)), starts, gain).astype(np.float32) + wind


def clip(waveform: np.ndarray, lower_quantile: float, upper_quantile: float) -> np.ndarray:
    return np.clip(
        waveform, *np.quantile(waveform, [lower_quantile, upper_quantile]).astype(np.float32)
    )


def band_limit(
    waveform: np.ndarray, sample_rate: int, cutoff_hz: float, skirt: float = 0.05
) -> np.ndarray:
    """Nothing is left above `cutoff_hz`; the roll-off takes the `skirt` share below it."""
    hertz = fft.rfftfreq(len(waveform), 1 / sample_rate).astype(np.float32)
    ramp = np.clip((cutoff_hz - hertz) / (skirt * cutoff_hz), 0, 1)
    return fft.irfft(fft.rfft(waveform) * (ramp * ramp * (3 - 2 * ramp)), len(waveform))


def lose_packets(
    waveform: np.ndarray, sample_rate: int, loss_rate: float, rng: np.random.Generator
) -> np.ndarray:
    """Silence `loss_rate` of the 20 ms packets, in bursts of at most ten."""
    size = PACKET_MS * sample_rate // 1000
    lost = np.zeros(len(waveform) // size + 2, bool)
    burstiness, wanted = rng.uniform(0, 0.7), round(loss_rate * len(waveform) / size)
    for start in rng.permutation(len(lost)):
        length = min(rng.geometric(1 - burstiness), LONGEST_BURST, wanted - lost.sum())
        if length <= 0:
            break
        if not lost[max(0, start - 1) : start + length + 1].any():
            lost[start : start + length] = True
    offset = rng.integers(size)
    return np.where(np.repeat(lost, size)[offset : offset + len(waveform)], np.float32(0), waveform)
