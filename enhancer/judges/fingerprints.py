"""Finding copies of a recording, whatever gain, sample rate or codec they have been through."""

import hashlib
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from catalogs.audio.resample import resample

SIZE = 192
FINGERPRINT = np.dtype([("seconds", "<f4"), ("vector", "i1", SIZE)])

RATE = 8000
WINDOW, HOP = 256, 48
BINS = slice(8, 96)  # 250 to 3,000 Hz, which every codec and telephone keeps.
CELLS, REACH = 48, 2.2  # Along time, over this many standard deviations either side of the middle.
NARROWEST_CELL, LAG = 3, 2  # In hops, and in cells.
FLOOR, COMPRESSION = 1e-4, 0.3  # Codecs change what is faint.
SHORTEST = 0.15  # Seconds.
LEAST_SPREAD = 0.025  # Seconds. One click is much like another.
LEAST_CHANGE = 0.08  # And so is one steady hum.

# By seconds. A codec blurs a single word more, and a long clip may differ in just one.
LEAST_SIMILARITY = ((1.0, 2.0), (0.935, 0.96))
MOST_PADDING = 0.35  # Seconds, that an encoder may add.
TABLES, KEY_BITS = 64, 24
_PAIRS_AT_ONCE = 50_000


def fingerprint(waveform: np.ndarray, sample_rate: int) -> bytes | None:
    """One `FINGERPRINT`: a projection of how the harmonics move, in which two takes differ.

    Time is counted from the centre of the sound, so that an encoder's delay does not matter.
    None for a clip with too little in it to be told from another.
    """
    seconds = len(waveform) / sample_rate
    if seconds < SHORTEST or waveform.min() == waveform.max():
        return None
    power = _power(resample(waveform - waveform.mean(), sample_rate, RATE))
    energy, times = power.sum(axis=1, dtype=float), np.arange(len(power))
    loud = np.dot(energy, energy) / energy.sum()
    weights = np.maximum(np.sqrt(energy / loud) - 0.05, 0)
    middle = np.average(times, weights=weights)
    spread = np.sqrt(np.average((times - middle) ** 2, weights=weights))
    if spread * HOP < LEAST_SPREAD * RATE:
        return None
    centres, step = np.linspace(-REACH * spread, REACH * spread, CELLS, retstep=True)
    width = max(step, NARROWEST_CELL)
    shares = np.maximum(1 - np.abs(times - middle - centres[:, None]) / width, 0) / (width * loud)
    cells = (shares.astype(np.float32) @ power + FLOOR) ** COMPRESSION
    inner = cells[CELLS // 4 : -CELLS // 4]
    if inner.std(axis=0).mean() < LEAST_CHANGE * inner.mean():
        return None
    slopes = cells[:, 2:] - cells[:, :-2]
    moves, usual = slopes[LAG:] - slopes[:-LAG], slopes.mean(axis=0)
    # The mean spectrum swells and fades alike in every take.
    moves -= np.outer(moves @ usual, usual) / (usual @ usual)
    vector = _projection() @ moves.ravel()
    return np.array((seconds, np.rint(vector * 127 / np.abs(vector).max())), FINGERPRINT).tobytes()


def _power(audio: np.ndarray) -> np.ndarray:
    frames = sliding_window_view(np.pad(audio / np.abs(audio).max(), WINDOW), WINDOW)[::HOP]
    spectrum = fft.rfft(frames * np.hanning(WINDOW).astype(np.float32))[:, BINS]
    return spectrum.real**2 + spectrum.imag**2


def _fixed_noise(name: str, count: int, dtype: str) -> np.ndarray:
    """The same in every release, which NumPy does not promise of its generators."""
    return np.frombuffer(
        hashlib.shake_128(name.encode()).digest(count * np.dtype(dtype).itemsize), dtype
    )


@cache
def _projection() -> np.ndarray:
    inputs = (CELLS - LAG) * (BINS.stop - BINS.start - 2)
    noise = _fixed_noise("projection", SIZE * inputs, "i1").reshape(SIZE, inputs)
    return noise.astype(np.float32) + 0.5


def first_copies(prints: np.ndarray) -> np.ndarray:
    """For each fingerprint, the index of the first of its recording, which may be its own.

    Each table groups them by a few of their signs, and each is compared with just two earlier
    members of its group. So the cost is linear, and later fingerprints change no answer.
    """
    first = np.arange(len(prints))
    signs = np.packbits(prints["vector"] > 0, axis=1).view("<u8")
    for table in range(TABLES if len(prints) else 0):
        keys = _keys(signs, table)
        order = np.argsort(keys, kind="stable")
        repeats = np.append(False, keys[order[1:]] == keys[order[:-1]])
        places = np.flatnonzero(repeats)
        leaders = np.maximum.accumulate(np.where(repeats, 0, np.arange(len(order))))[places]
        for other in (leaders, places - 1):
            later, earlier = order[places], order[other]
            is_news = earlier < first[later]
            later, earlier = later[is_news], earlier[is_news]
            for start in range(0, len(later), _PAIRS_AT_ONCE):
                a, b = (side[start : start + _PAIRS_AT_ONCE] for side in (later, earlier))
                same = _are_copies(prints[a], prints[b])
                first[a[same]] = b[same]
    while (first != first[first]).any():
        first = first[first]
    return first


def _keys(signs: np.ndarray, table: int) -> np.ndarray:
    chosen = np.argsort(_fixed_noise(f"table {table}", SIZE, "<u4"), kind="stable") < KEY_BITS
    masked = signs & np.packbits(chosen).view("<u8")
    return (masked ^ (masked >> 32)) @ (_fixed_noise("keys", signs.shape[1], "<u8") | 1)


def _are_copies(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    is_as_long = np.abs(a["seconds"] - b["seconds"]) <= MOST_PADDING
    return is_as_long & (similarity(a, b) >= np.interp(a["seconds"], *LEAST_SIMILARITY))


def similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosine of each pair of fingerprints."""
    x, y = (side["vector"].astype(np.float32) for side in (a, b))
    return (x * y).sum(axis=-1) / np.sqrt((x * x).sum(axis=-1) * (y * y).sum(axis=-1))
