"""The two takes of a clip as band levels, and the features that the judge reads from them.

Nothing here uses phase, so a model that makes its waveform anew is judged like one that masks.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from catalogs.audio.resample import resample
from enhancer.judges import vad

HOP_SECONDS = vad.FRAME_SECONDS / 2
BIN_HZ = 25
# fmt: off
BAND_EDGES_HZ = np.array([
    100, 200, 300, 400, 500, 625, 750, 875, 1000, 1150, 1325, 1500, 1700, 1950, 2200, 2500, 2850,
    3200, 3600, 4000, 4500, 5000, 5600, 6300, 7000, 8000, 9500, 11500, 14000,
])
# fmt: on
BANDS = len(BAND_EDGES_HZ) - 1
CORE_BANDS = 18  # Up to 3.6 kHz, which every recording of speech has.
FEATURES = 4 * BANDS + 16
DEPTH_DB = 70.0  # Under the loud sound nearby. Anything fainter is silence.
LEAST_GAIN_DB = -30.0  # An output that is fainter throughout has lost its speech.
NEARBY = round(2.5 / HOP_SECONDS)

_FINE_HZ = np.arange(100, 3600, BIN_HZ)
_REGIONS = [0, 32, 76]  # In `_FINE_HZ`: from 100, 900 and 2,000 Hz.
_PITCHES_HZ = np.geomspace(70, 800, 96).astype(np.float32)
_COMBS = np.cos(2 * np.pi * _FINE_HZ[: _REGIONS[2], None] / _PITCHES_HZ).astype(np.float32)


@dataclass(frozen=True)
class Spectra:
    levels: np.ndarray  # dB, [frames, BANDS]. Frame n is centred on n hops.
    fine: np.ndarray  # dB, [frames, bins of the core].

    @staticmethod
    def of(waveform: np.ndarray, rate: int) -> "Spectra":
        new_rate = 16000 if rate <= 16000 else 32000
        size, hop = new_rate // BIN_HZ, round(HOP_SECONDS * new_rate)
        padded = np.pad(resample(waveform, rate, new_rate), size // 2)
        frames = sliding_window_view(padded, size)[::hop]
        power = np.abs(fft.rfft(frames * (np.hanning(size) / size).astype(np.float32))) ** 2
        edges = BAND_EDGES_HZ[new_rate / 2 >= BAND_EDGES_HZ] // BIN_HZ
        bands = np.zeros((len(power), BANDS), np.float32)
        bands[:, : len(edges) - 1] = np.add.reduceat(power[:, : edges[-1]], edges[:-1], axis=1)
        return Spectra(decibels(bands), decibels(power[:, edges[0] : edges[CORE_BANDS]]))


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + np.float32(1e-24))


def power_of(levels: np.ndarray) -> np.ndarray:
    return np.exp(levels * np.float32(np.log(10) / 10))


def speech_gain(before: np.ndarray, after: np.ndarray) -> float:
    """In dB, from two sets of levels: the change of what was kept as a whole, which is no harm."""
    before, after = before[:, :CORE_BANDS].ravel(), after[:, :CORE_BANDS].ravel()
    strong = after >= after.max() - 30
    changes, weights = (after - before)[strong], power_of((after[strong] - after.max()) / 2)
    return max(_weighted_quantile(changes, weights, 0.6), LEAST_GAIN_DB)


def loud_level(levels: np.ndarray) -> np.ndarray:
    """For each frame, that of the loud frames nearby, so that a quiet talker counts in full."""
    peaks = ndimage.maximum_filter1d(decibels(power_of(levels).sum(1)), NEARBY)
    return ndimage.uniform_filter1d(np.maximum(peaks, peaks.max() - 60), NEARBY // 8)


def by_frame(speech: np.ndarray, frames: int) -> np.ndarray:
    """The VAD's output at our hop."""
    return speech[np.minimum(np.arange(frames) // 2, len(speech) - 1)]


def clarity(spectra: Spectra, speech: np.ndarray) -> float:
    """The share of the speech that stands 10 dB over the noise."""
    core = spectra.levels[:, :CORE_BANDS]
    spoken = core[by_frame(speech, len(core)) >= vad.ONSET]
    return float((spoken > np.quantile(core, 0.1, axis=0) + 10).mean())


def features(before: Spectra, after: Spectra, speech: np.ndarray) -> np.ndarray:
    """[frames, FEATURES], whatever the level of either take. `speech` is the original's VAD."""
    gain = speech_gain(before.levels, after.levels)
    loud = loud_level(np.maximum(before.levels, after.levels - gain))[:, None]
    old, new = (np.maximum(x - loud, -DEPTH_DB) for x in (before.levels, after.levels - gain))
    over_noise = old - ndimage.minimum_filter1d(
        ndimage.uniform_filter1d(old, 5, axis=0), NEARBY // 2, axis=0
    )
    old_power, new_power = power_of(old), power_of(new)
    clear = old_power * np.clip(over_noise / 10 - 0.5, 1e-4, 1)
    kept = decibels((clear * np.minimum(new_power / old_power, 1)).sum(1) / clear.sum(1))
    old_fine, new_fine = (np.maximum(x - loud, -DEPTH_DB) for x in (before.fine, after.fine - gain))
    old_ripple, new_ripple = _ripple(old_fine), _ripple(new_fine)
    (old_pitch, old_voicing), (new_pitch, new_voicing) = _pitch(old_ripple), _pitch(new_ripple)
    usual_pitch = _weighted_quantile(new_pitch, new_voicing**2 * new_power.sum(1) ** 0.5, 0.5)
    columns = [
        old / 20 + 2,
        new / 20 + 2,
        _squashed(new - old),
        over_noise / 15 - 1,
        _by_region(old_ripple * new_ripple)
        / np.sqrt(_by_region(old_ripple**2) * _by_region(new_ripple**2) + 100),
        _by_region(np.clip(new_fine - old_fine - 3, 0, 12)) / 60,
        _squashed(kept),
        _squashed(decibels(new_power.sum(1) / old_power.sum(1))),
        decibels(old_power.sum(1)) / 15 + 1,
        (loud - loud.max()) / 20,
        2 * by_frame(speech, len(old)) - 1,
        3 * old_voicing,
        3 * new_voicing,
        2 * old_voicing * old_pitch,
        3 * old_voicing * np.abs(old_pitch - usual_pitch),
        3 * new_voicing * np.abs(new_pitch - old_pitch),
    ]
    return np.column_stack(columns).astype(np.float32, copy=False)


def _squashed(change_db: np.ndarray) -> np.ndarray:
    return np.arcsinh(change_db / 5) * 0.8


def _ripple(fine: np.ndarray) -> np.ndarray:
    """The harmonics, without the envelope."""
    return np.clip(fine - ndimage.uniform_filter1d(fine, 15, axis=1), -12, 12)


def _by_region(values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, _REGIONS, axis=1)


def _pitch(ripple: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Octaves over 200 Hz, and how well a comb of that spacing fits, from 0 to 1."""
    low = ripple[:, : len(_COMBS)]
    fits = low @ _COMBS
    strength = fits.max(1) / np.sqrt(((low**2).sum(1) + 100) * len(_COMBS) / 2)
    return np.log2(_PITCHES_HZ[fits.argmax(1)] / 200), np.maximum(strength, 0)


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    total = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order[np.searchsorted(total, share * total[-1])]])
