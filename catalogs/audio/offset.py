"""Finding where a trimmed clip lay in its source."""

import numpy as np

from catalogs.audio.resample import resample
from catalogs.audio.samples import Waveform
from catalogs.clip import Seconds

_RATE = 8000


def find_offset(part: Waveform, part_rate: int, whole: Waveform, whole_rate: int) -> Seconds:
    """How far into `whole` the audio of `part` begins, whatever its level and its noise."""
    if abs(len(part) / part_rate - len(whole) / whole_rate) < 1e-3:
        return 0.0
    part, whole = resample(part, part_rate, _RATE), resample(whole, whole_rate, _RATE)
    size = 1 << (len(part) + len(whole)).bit_length()
    # Differences, so that an offset or a rumble does not outweigh the speech.
    spectra = [np.fft.rfft(np.diff(np.nan_to_num(audio)), size) for audio in (whole, part)]
    likeness = np.abs(np.fft.irfft(spectra[0] * spectra[1].conj(), size))
    return int(likeness[: max(1, len(whole))].argmax()) / _RATE
