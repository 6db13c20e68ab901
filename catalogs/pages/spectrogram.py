"""Spectrograms as small PNG files."""

import io

import numpy as np
from PIL import Image

HEIGHT = 144
WINDOW_SECONDS = 0.032
FLOOR_DB, CEILING_DB = -92.0, -18.0  # Against a full-scale sine.
SHADES = 32
GRADIENT = [
    (10, 12, 28), (30, 24, 78), (88, 34, 124), (166, 52, 118),
    (230, 98, 82), (250, 176, 78), (255, 246, 200),
]  # fmt: skip


def height_of(frequency: float, top: float) -> float:
    """From 0 to 1. A square-root axis shows both the harmonics and where the band ends."""
    return float(np.sqrt(frequency / top))


def spectrogram_png(waveform: np.ndarray, rate: int, top: float, widest: int) -> bytes:
    """The picture reaches up to `top` Hz; above the audio's own band it is black."""
    window = np.hanning(round(rate * WINDOW_SECONDS)).astype(np.float32)
    width = int(np.clip(len(waveform) / rate / 0.004, 1, widest))
    centres = ((np.arange(width) + 0.5) * len(waveform) / width).astype(int)
    padded = np.pad(waveform, (len(window) // 2, len(window)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(window))[centres]
    size = 2 ** int(np.ceil(np.log2(len(window))))
    power = np.abs(np.fft.rfft(frames * (2 * window / window.sum()), size)) ** 2

    edges = np.linspace(0, 1, HEIGHT + 1) ** 2 * top * size / rate  # In bins.
    first = edges[:-1].round().astype(int)
    first = first[first < power.shape[1]]
    counts = np.maximum(np.diff(first, append=power.shape[1]), 1)
    rows = np.zeros((HEIGHT, width))
    rows[: len(first)] = (np.add.reduceat(power, first, axis=1) / counts).T
    level = (10 * np.log10(rows + 1e-20) - FLOOR_DB) / (CEILING_DB - FLOOR_DB)
    return _png((np.clip(level[::-1], 0, 1) * (SHADES - 1)).round().astype(np.uint8))


def _png(shades: np.ndarray) -> bytes:
    stops = np.linspace(0, SHADES - 1, len(GRADIENT))
    channels = [np.interp(np.arange(SHADES), stops, values) for values in np.transpose(GRADIENT)]
    picture, file = Image.fromarray(shades), io.BytesIO()
    picture.putpalette(np.transpose(channels).astype(np.uint8).tobytes())
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()
