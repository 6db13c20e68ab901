"""The text as it is said, for trainers that want no digits."""

from collections.abc import Sequence

from catalogs.store.schema import TEXT_ORIGIN
from configs.cleaning import CleanSettings
from flows.cleaning.models import RECOGNISER, uses_recogniser
from flows.cleaning.step import AudioClip, Measurement, Models

TEXT_SPOKEN = "text_spoken"
_SAME_WORDS = 0.2  # Character error rate.


class Verbalise(Measurement):
    """A run that has the recogniser listens to how each numeral is said."""

    name = "verbalise"
    columns = {TEXT_SPOKEN: "string"}

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        self.models = (RECOGNISER,) if uses_recogniser(settings) else ()

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        from enhancer.judges.text.verbalise import has_numerals, verbalise, verbalise_by_ear

        unsettled = []
        for clip in clips:
            text = _most_spoken(clip)
            has_choice = has_numerals(text, clip.language)
            # The machine's digits stand for words that only the audio knows.
            is_open = has_choice and clip.columns.get(TEXT_ORIGIN) == "machine"
            clip.columns[TEXT_SPOKEN] = None if is_open else verbalise(text, clip.language) or None
            if has_choice and self.models:
                unsettled.append(clip)
        if not unsettled:
            return
        recogniser = models[RECOGNISER]
        known = [c for c in unsettled if c.language == "und" or recogniser.knows(c.language)]
        audio = [(clip.waveform, clip.sample_rate) for clip in known]
        readings = recogniser.read(audio, [clip.language for clip in known], in_words=True)
        for clip, reading in zip(known, readings, strict=True):
            if said := verbalise_by_ear(_most_spoken(clip), reading.language, reading.text):
                clip.columns[TEXT_SPOKEN] = said


def _most_spoken(clip: AudioClip) -> str:
    """The corpus's own normalised text, as in LJSpeech, unless it is of a longer recording."""
    from enhancer.metrics.error_rates import spoken_errors

    text, given = clip.text or "", clip.columns.get("normalized_text")
    if not text or not isinstance(given, str) or given == text:
        return text
    return given if spoken_errors(text, given, clip.language).rate <= _SAME_WORDS else text
