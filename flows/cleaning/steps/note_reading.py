"""Storing what the recogniser heard, whichever step had it read the clip."""

from collections.abc import Sequence

from enhancer.judges.asr.transcript import Transcript
from flows.cleaning.models import RECOGNISER, uses_recogniser
from flows.cleaning.step import AudioClip, Measurement, Models


class NoteReading(Measurement):
    """It reads nothing itself, so rows that were stored without these columns stay empty."""

    name = "note_reading"
    columns = {"heard": "string", "heard_language": "string", "cer": "float64"}
    models = (RECOGNISER,)

    @property
    def is_wanted(self) -> bool:
        return uses_recogniser(self.settings)

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        reading_of = models[RECOGNISER].reading_of
        for clip in clips:
            reading = reading_of(clip.original) or reading_of(clip.enhanced)
            if reading and clip.heard is None:
                note_reading(clip, reading)


def note_reading(clip: AudioClip, reading: Transcript, has_cer: bool = True) -> None:
    from enhancer.metrics.error_rates import mismatch

    clip.heard, text = reading.text, (clip.text or "").strip()
    clip.columns |= {
        "heard": reading.text,
        "heard_language": None if reading.detected == "und" else reading.detected,
        "cer": mismatch(text, reading.text, reading.language) if text and has_cer else None,
    }


def quoted(heard: str) -> str:
    """For the detail of a dropped clip."""
    return f'heard "{heard}"' if heard else "no words were heard"
