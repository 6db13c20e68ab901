"""What the stored audio is like: its quality, and the pitch and pace of its voice."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from catalogs.audio.decode import read_audio
from catalogs.clip import Seconds
from flows.cleaning.models import METER
from flows.cleaning.step import AudioClip, Measurement, Models, rounded
from flows.cleaning.steps.verbalise import TEXT_SPOKEN

MOST_DIGITS = 0.1  # Of a text's letters. Nothing tells how long a numeral takes to say.


class MeasureStored(Measurement):
    name = "measure_stored"
    columns = dict.fromkeys(("mos_after", "pitch", "pitch_std", "speaking_rate"), "float64")
    models = (METER,)
    reads_columns = True

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        from enhancer.judges.pitch import voiced_pitches

        for clip in clips:
            stored = read_audio(clip.flac)  # Rounded to 16 bits, as a later run would find it.
            found = models[METER].measure(*stored)
            pitches = voiced_pitches(*stored) if found.speech else np.zeros(0)
            text = clip.columns.get(TEXT_SPOKEN) or clip.text or ""
            clip.columns |= {
                "mos_after": rounded(found.mos, 3),
                "pitch": rounded(np.median(pitches), 1) if len(pitches) else None,
                "pitch_std": rounded(pitches.std(), 1) if len(pitches) else None,
                "speaking_rate": rounded(speaking_rate(text, found.speech), 2),
            }


def speaking_rate(text: str, speech: Seconds | None) -> float | None:
    """Letters a second. Marks count, since many scripts write their vowels so."""
    kinds = [unicodedata.category(character)[0] for character in unicodedata.normalize("NFC", text)]
    letters, digits = kinds.count("L") + kinds.count("M"), kinds.count("N")
    return (letters + digits) / speech if speech and digits < MOST_DIGITS * letters else None
