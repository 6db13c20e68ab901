"""Reading a clip for the experiment, within its limits."""

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.clip import AudioRef
from configs.tts import DataSettings
from tts_eval.codecs.codec import Audio


def usable_audio(ref: AudioRef, settings: DataSettings) -> Audio | None:
    """None where it is unreadable, silent, too short or too long."""
    try:
        waveform, rate = read_audio(ref, longest=settings.max_seconds)
    except UnreadableAudio:
        return None
    return (
        (waveform, rate)
        if len(waveform) >= settings.min_seconds * rate and waveform.any()
        else None
    )
