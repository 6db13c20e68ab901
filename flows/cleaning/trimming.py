"""Finding where a clip's speech starts and ends."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from catalogs.audio.levels import frame_levels
from catalogs.audio.resample import resample
from catalogs.clip import Seconds

_FRAME: Seconds = 0.01
_BREATH_DB = 28  # Below the loudest frame. Breaths and room tone are quieter, and whispers louder.
_WEAK_FRAMES = 20  # A word's weak sounds, such as f and h, lie this near to its strong ones.
_RUMBLE_HZ = 150
_PITCH_RATE = 4000
_PITCH_WINDOW = 160
_PITCH_LAGS = slice(_PITCH_RATE // 400, _PITCH_RATE // 70)
_VOICED = 0.8  # Correlation with the next pitch period.


def trim_edges(waveform: np.ndarray, rate: int, margin: Seconds) -> np.ndarray:
    """Cut off all before and after what is loud or voiced. A VAD would cut laughs and whispers."""
    from scipy.signal import butter, sosfilt

    frame = round(_FRAME * rate)
    if len(waveform) < 10 * frame:
        return waveform
    steady = sosfilt(
        butter(4, _RUMBLE_HZ, "highpass", fs=rate, output="sos"), waveform - waveform[0]
    )
    levels = _levels(steady, frame)
    sound = _above_floor(levels)
    is_loud = levels >= levels.max() - _BREATH_DB
    speech = sound & (is_loud | _voiced(steady.astype(np.float32), rate, frame, len(levels)))
    # The first difference shows fricatives that noise hides.
    sound |= _above_floor(_levels(np.diff(steady, prepend=0), frame))
    first, last = np.flatnonzero(speech)[[0, -1]]
    start = max(0, first - _WEAK_FRAMES)
    first, last = start + np.flatnonzero(sound[start : last + _WEAK_FRAMES + 1])[[0, -1]]
    kept = round(margin * rate)
    return waveform[max(0, first * frame - kept) : (last + 1) * frame + kept]


def _levels(waveform: np.ndarray, frame: int) -> np.ndarray:
    return _without_clicks(frame_levels(waveform, frame))


def _without_clicks(frames: np.ndarray) -> np.ndarray:
    return np.median(sliding_window_view(np.pad(frames, 2, "edge"), 5), axis=1)


def _above_floor(levels: np.ndarray) -> np.ndarray:
    loudest = levels.max()
    return levels >= np.clip(np.percentile(levels, 5) + 6, loudest - 45, loudest - 15)


def _voiced(waveform: np.ndarray, rate: int, frame: int, frames: int) -> np.ndarray:
    """Which frames repeat at a voice's pitch, as those of a distant talker do."""
    low = np.pad(resample(waveform, rate, _PITCH_RATE), (_PITCH_WINDOW // 2, 2 * _PITCH_WINDOW))
    starts = np.arange(frames) * frame * _PITCH_RATE // rate
    windows = sliding_window_view(low, _PITCH_WINDOW)[starts]
    power = np.abs(np.fft.rfft(windows, 2 * _PITCH_WINDOW)) ** 2
    products = np.fft.irfft(power)[:, :_PITCH_WINDOW] / np.arange(_PITCH_WINDOW, 0, -1)
    return (
        _without_clicks(products[:, _PITCH_LAGS].max(axis=1) / (products[:, 0] + 1e-20)) > _VOICED
    )
