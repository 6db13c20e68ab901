"""One reading of each clip, which fills in missing text, measures mismatch and serves the guard."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from catalogs.audio.decode import UnreadableAudio, probe, read_audio
from catalogs.clip import Seconds
from catalogs.store.schema import TEXT_ORIGIN
from configs.cleaning import CleanSettings
from enhancer.judges.asr.transcript import NO_SPEECH, Transcript
from flows.cleaning.models import RECOGNISER, needs_transcripts
from flows.cleaning.step import AudioClip, Models, Step
from flows.cleaning.steps.note_reading import note_reading, quoted

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser

_UNSURE = -0.8  # Mean log-probability of a token.
_MOST_LETTERS_A_SECOND = 35
_AGREES, _UNRELATED = 0.5, 0.65  # Character error rates.
_PLAINLY = 0.9  # The probability of a language, or of speech.
_CONTEXT: Seconds = 30.0
_CLOSE_CALL = 0.2  # Between the confidence of two readings.
_FEWEST_FOREIGN_LETTERS = 12  # Every language borrows an "okay" or a "thank you".


class Hear(Step):
    """`transcribe` reads the clips that have no text, and `max_mismatch` those that have."""

    name = "hear"
    version = "3"
    models = (RECOGNISER,)

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        self.columns = {TEXT_ORIGIN: "string"} if settings.transcribe else {}

    @property
    def is_wanted(self) -> bool:
        return needs_transcripts(self.settings)

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        recogniser, wanted = models[RECOGNISER], []
        transcribe, limit = self.settings.transcribe, self.settings.filters.max_mismatch
        for clip in clips:
            if transcribe and clip.text:
                clip.columns[TEXT_ORIGIN] = clip.columns.get(TEXT_ORIGIN) or "source"
            if not (limit is not None if _has_text(clip) else transcribe):
                continue
            if _has_text(clip) or _is_readable(clip, recogniser):
                wanted.append(clip)
            else:
                clip.problem = (
                    f"not_transcribed: the recogniser does not know the language {clip.language}"
                )
        audio = [(clip.waveform, clip.sample_rate) for clip in wanted]
        readings = recogniser.read(audio, [clip.language for clip in wanted])
        for clip, reading in zip(wanted, readings, strict=True):
            settled = _in_its_recordings_language(clip, reading, recogniser)
            if limit is not None and _has_text(clip):
                self._check(clip, settled, recogniser, limit)
            else:
                _fill_in(clip, settled)

    def _check(
        self, clip: AudioClip, reading: Transcript, recogniser: "Recogniser", limit: float
    ) -> None:
        from enhancer.judges.asr.agreement import agreement

        is_readable = _is_readable(clip, recogniser)
        note_reading(clip, reading, has_cer=is_readable)
        cer = clip.mismatch = clip.columns["cer"]
        found = "differs" if is_readable else "cannot tell"
        if cer is not None and cer > limit and reading.rejected != NO_SPEECH:
            audio = clip.waveform, clip.sample_rate
            found = agreement(recogniser, audio, clip.text or "", reading, cer)
        if found != "differs":
            clip.mismatch = None
        if found == "cannot tell" and (fault := _gross_fault(clip, reading, recogniser)):
            clip.problem = f"text_mismatch: {fault}"
        # A text that was heard in this language is in it, like the machine's texts beside it.
        if self.settings.transcribe and cer is not None and cer < _AGREES:
            clip.language = reading.language


def _fill_in(clip: AudioClip, reading: Transcript) -> None:
    note_reading(clip, reading)
    if doubt := _doubt(reading, clip.duration):
        clip.problem = f"not_transcribed: {doubt}"
    else:
        clip.text, clip.language = reading.text, reading.language
        clip.columns[TEXT_ORIGIN] = "machine"


def _has_text(clip: AudioClip) -> bool:
    return bool(clip.text and clip.text.strip())


def _is_readable(clip: AudioClip, recogniser: "Recogniser") -> bool:
    return clip.language == "und" or recogniser.knows(clip.language)


def _in_its_recordings_language(
    clip: AudioClip, reading: Transcript, recogniser: "Recogniser"
) -> Transcript:
    """A few words tell their language badly, so the recording around them has a say."""
    span = clip.audio
    is_open = clip.language == "und" and 0 < reading.detected_probability < _PLAINLY
    if not is_open or span.duration is None or span.duration >= _CONTEXT:
        return reading
    try:
        start = max(0.0, span.offset + (span.duration - _CONTEXT) / 2)
        left = probe(replace(span, offset=start, duration=None)).duration or _CONTEXT
        context = read_audio(replace(span, offset=start, duration=min(left, _CONTEXT)))
    except UnreadableAudio:
        return reading
    if (language := recogniser.detect_language(*context)) == reading.language:
        return reading
    (again,) = recogniser.read([(clip.waveform, clip.sample_rate)], language)
    return again if again.confidence > reading.confidence - _CLOSE_CALL else reading


def _gross_fault(clip: AudioClip, reading: Transcript, recogniser: "Recogniser") -> str | None:
    """What can be told without knowing the language."""
    from enhancer.judges import vad
    from enhancer.judges.asr.agreement import agreement, is_plainly_said
    from enhancer.judges.text.pace import SLOWEST_WITHOUT_PAUSES, odd_pace
    from enhancer.judges.text.spoken import nearest_letters
    from enhancer.metrics.error_rates import mismatch

    text, audio = clip.text or "", (clip.waveform, clip.sample_rate)
    speech = vad.speech_probabilities(*audio)
    # A murmuring crowd passes for speech, but never plainly.
    if speech.max(initial=0) < _PLAINLY and reading.confidence < _UNSURE:
        return "no speech was found"
    if (cer := mismatch(text, reading.text, reading.language)) is None:
        return None
    letters, heard = nearest_letters(text, reading.text, clip.language)
    if (
        not _is_readable(clip, recogniser)
        and cer > _UNRELATED
        and len(heard) >= _FEWEST_FOREIGN_LETTERS
        and is_plainly_said(recogniser, audio, reading)
        and agreement(recogniser, audio, text, reading, cer) == "differs"
    ):
        return f"the speech is in the language {reading.language}; {quoted(reading.text)}"
    slowest = 0 if any(map(str.isdigit, letters)) else SLOWEST_WITHOUT_PAUSES
    return odd_pace(letters, vad.seconds_of_speech(speech), slowest)


def _doubt(transcript: Transcript, duration: Seconds) -> str | None:
    if transcript.rejected:
        return transcript.rejected
    if transcript.confidence < _UNSURE:
        return f"the recogniser is unsure of the words; {quoted(transcript.text)}"
    if len(transcript.text) > _MOST_LETTERS_A_SECOND * duration:
        return "more words were written than fit in the clip"
    return None
