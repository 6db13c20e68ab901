"""The output options: trimmed edges, one rate and one loudness."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from catalogs.audio.encode import fit_full_scale
from catalogs.audio.levels import frame_levels
from catalogs.audio.resample import resample
from configs.shaping import OutputSettings
from flows.cleaning.step import AudioClip, Models, Step

_FRAME = 0.01  # Seconds.
_LOUDNESS_BLOCK = 0.4  # Seconds: the least that ITU-R BS.1770 can measure.


class Finish(Step):
    name = "finish"

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        output = self.settings.output
        for clip in clips:
            clip.waveform, clip.sample_rate = finish(clip.waveform, clip.sample_rate, output)
            if not len(clip.waveform):
                clip.problem = "too_short: no sample is left at the output's rate"


def finish(waveform: np.ndarray, rate: int, output: OutputSettings) -> tuple[np.ndarray, int]:
    """The audio as it is stored. It is scaled down rather than clipped."""
    if output.trim:
        waveform = trim_edges(waveform, rate, output.trim_margin)
    if output.sample_rate is not None:
        waveform, rate = resample(waveform, rate, output.sample_rate), output.sample_rate
    if output.loudness is not None:
        waveform = set_loudness(waveform, rate, output.loudness)
    return fit_full_scale(waveform), rate


def trim_edges(waveform: np.ndarray, rate: int, margin: float) -> np.ndarray:
    """Cut silence off both ends. It goes by level, as a VAD would also cut laughs and whispers."""
    frame = round(_FRAME * rate)
    if len(waveform) < 10 * frame:
        return waveform
    # The first difference shows fricatives that rumble hides.
    sound = _above_floor(waveform, frame) | _above_floor(np.diff(waveform, prepend=0), frame)
    first, last = np.flatnonzero(sound)[[0, -1]]
    kept = round(margin * rate)
    return waveform[max(0, first * frame - kept) : (last + 1) * frame + kept]


def set_loudness(waveform: np.ndarray, rate: int, target: float) -> np.ndarray:
    """Scale to `target` LUFS by one gain. Silence is left as it is."""
    import pyloudnorm

    level = float(waveform.std()) if len(waveform) else 0.0
    if level < 1e-6:
        return waveform
    # At unit level the meter's absolute gate cannot swallow a very quiet clip.
    unit = np.resize(waveform / level, max(len(waveform), int(_LOUDNESS_BLOCK * rate) + 1))
    loudness = pyloudnorm.Meter(rate).integrated_loudness(unit)
    return waveform * np.float32(10 ** ((target - loudness) / 20) / level)


def _above_floor(waveform: np.ndarray, frame: int) -> np.ndarray:
    nearby = sliding_window_view(np.pad(frame_levels(waveform, frame), 2, "edge"), 5)
    levels = np.median(nearby, axis=1)  # A click is too short to move it.
    loudest = levels.max()
    return levels >= np.clip(np.percentile(levels, 5) + 6, loudest - 45, loudest - 15)
