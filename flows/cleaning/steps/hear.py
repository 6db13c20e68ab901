"""One reading of each clip, which fills in missing text, measures mismatch and serves the guard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from catalogs.clip import Seconds
from catalogs.store.schema import TEXT_ORIGIN
from configs.cleaning import CleanSettings
from flows.cleaning.models import RECOGNISER, needs_transcripts
from flows.cleaning.step import AudioClip, Models, Step

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser
    from enhancer.judges.asr.transcript import Transcript

_UNSURE = -0.8  # Mean log-probability of a token.
_MOST_LETTERS_A_SECOND = 35
_AGREES = 0.5  # Character error rate.
_RARE = 0.15  # Of a recording's speech.


class Hear(Step):
    """`transcribe` reads the clips that have no text, and `max_mismatch` those that have."""

    name = "hear"
    version = "2"
    models = (RECOGNISER,)

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        self.columns = {TEXT_ORIGIN: "string"} if settings.transcribe else {}

    @property
    def is_wanted(self) -> bool:
        return needs_transcripts(self.settings)

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        recogniser, wanted = models[RECOGNISER], []
        transcribe, compare = self.settings.transcribe, self.settings.filters.max_mismatch
        for clip in clips:
            if transcribe and clip.text:
                clip.columns[TEXT_ORIGIN] = clip.columns.get(TEXT_ORIGIN) or "source"
            if not (compare is not None if _has_text(clip) else transcribe):
                continue
            if clip.language == "und" or recogniser.knows(clip.language):
                wanted.append(clip)
            elif not _has_text(clip):
                clip.problem = (
                    f"not_transcribed: the recogniser does not know the language {clip.language}"
                )
        for clip, transcript in zip(wanted, _read(recogniser, wanted), strict=True):
            self._take_in(clip, transcript)

    def _take_in(self, clip: AudioClip, transcript: "Transcript") -> None:
        from enhancer.metrics.error_rates import mismatch

        clip.heard = transcript.text
        if clip.text and _has_text(clip):
            clip.mismatch = mismatch(clip.text, transcript.text, transcript.language)
            # A text that was heard in this language is in it, like the machine's texts beside it.
            if self.settings.transcribe and clip.mismatch is not None and clip.mismatch < _AGREES:
                clip.language = transcript.language
        elif doubt := _doubt(transcript, clip.duration):
            clip.problem = f"not_transcribed: {doubt}"
        else:
            clip.text, clip.language = transcript.text, transcript.language
            clip.columns[TEXT_ORIGIN] = "machine"


def _has_text(clip: AudioClip) -> bool:
    return bool(clip.text and clip.text.strip())


def _read(recogniser: "Recogniser", clips: Sequence[AudioClip]) -> list["Transcript"]:
    """A few words tell their language badly, so a stray guess is tried against the recording's."""
    audio = [(clip.waveform, clip.sample_rate) for clip in clips]
    transcripts = recogniser.read(audio, [clip.language for clip in clips])
    recordings = [(clip.audio.path, clip.audio.member) for clip in clips]
    seconds: defaultdict[object, Counter[str]] = defaultdict(Counter)
    for recording, transcript, (waveform, rate) in zip(recordings, transcripts, audio, strict=True):
        if transcript.text:
            seconds[recording][transcript.language] += len(waveform) // rate + 1
    strays = {}
    for index, (clip, transcript) in enumerate(zip(clips, transcripts, strict=True)):
        spoken = seconds[recordings[index]]
        if clip.language == "und" and 0 < spoken[transcript.language] < _RARE * spoken.total():
            strays[index] = spoken.most_common(1)[0][0]
    again = recogniser.read([audio[index] for index in strays], list(strays.values()))
    for index, transcript in zip(strays, again, strict=True):
        if transcript.confidence > transcripts[index].confidence - 0.2:
            transcripts[index] = transcript
    return transcripts


def _doubt(transcript: "Transcript", duration: Seconds) -> str | None:
    if transcript.rejected:
        return transcript.rejected
    if transcript.confidence < _UNSURE:
        return "the recogniser is unsure of the words"
    if len(transcript.text) > _MOST_LETTERS_A_SECOND * duration:
        return "more words were written than fit in the clip"
    return None
