"""A recording as it comes back from elsewhere."""

import io

import numpy as np
import soundfile

from catalogs.audio.resample import resample

KINDS = ("gain", "rate", "mp3", "gain rate mp3", "gain rate mp3 delay")
RATES = (8_000, 16_000, 22_050, 44_100)


def copy_of(rng, waveform, rate, kind):
    """(waveform, rate), through a 16-bit WAV or an MP3."""
    gain = 10 ** (rng.uniform(-20, 6) / 20) if "gain" in kind else 1
    waveform = waveform * min(gain, 0.99 / np.abs(waveform).max())
    if "rate" in kind:
        new_rate = int(rng.choice([other for other in RATES if other != rate]))
        waveform, rate = resample(waveform, rate, new_rate), new_rate
    if "delay" in kind:  # As from an MP3 that has lost the header which states it.
        waveform = np.pad(waveform, (1105, rng.integers(1152)))
    file = io.BytesIO()
    if "mp3" in kind:
        soundfile.write(file, waveform, rate, format="MP3", compression_level=rng.uniform(0.3, 0.9))
    else:
        soundfile.write(file, waveform, rate, format="WAV")
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")
