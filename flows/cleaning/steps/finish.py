"""The output options: trimmed edges, one rate and one loudness."""

from collections.abc import Sequence

import numpy as np

from catalogs.audio.encode import fit_full_scale
from catalogs.audio.resample import resample
from configs.cleaning import CleanSettings
from configs.shaping import OutputSettings
from flows.cleaning.step import AudioClip, Models, Step
from flows.cleaning.trimming import trim_edges

_OFFSET_WINDOW = 0.1  # Seconds. Its mean holds nothing that can be heard.
_SLIGHT_OFFSET = 0.01  # Of the clip's level.
_LOUDNESS_BLOCK = 0.4  # Seconds: the least that ITU-R BS.1770 can measure.


class Finish(Step):
    name = "finish"

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        if _reshapes(settings.output):  # Other rows are as version 1 made them.
            self.version = "2"

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        output = self.settings.output
        for clip in clips:
            clip.waveform, clip.sample_rate = finish(clip.waveform, clip.sample_rate, output)
            if not len(clip.waveform):
                clip.problem = "too_short: no sample is left at the output's rate"


def finish(waveform: np.ndarray, rate: int, output: OutputSettings) -> tuple[np.ndarray, int]:
    """The audio as it is stored. It is scaled down rather than clipped."""
    if _reshapes(output):
        waveform = without_offset(waveform, rate)
    if output.trim:
        waveform = trim_edges(waveform, rate, output.trim_margin)
    if output.sample_rate is not None:
        waveform, rate = resample(waveform, rate, output.sample_rate), output.sample_rate
    if output.loudness is not None:
        waveform = set_loudness(waveform, rate, output.loudness)
    return fit_full_scale(waveform), rate


def _reshapes(output: OutputSettings) -> bool:
    return output.trim or output.loudness is not None


def without_offset(waveform: np.ndarray, rate: int) -> np.ndarray:
    """Take out a DC offset, steady or drifting, which gain would raise and a cut make a click."""
    from scipy.ndimage import uniform_filter1d

    window = round(_OFFSET_WINDOW * rate)
    if len(waveform) < window:
        return waveform
    offset = uniform_filter1d(uniform_filter1d(waveform, window), window)
    is_slight = np.sqrt(np.mean(offset**2)) <= _SLIGHT_OFFSET * waveform.std()
    return waveform if is_slight else waveform - offset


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
