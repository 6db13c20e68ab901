"""One reading of each clip, which fills in missing text, measures mismatch and serves the guard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from catalogs.clip import Clip, Seconds
from enhancer.metrics.error_rates import cer

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser
    from enhancer.judges.asr.transcript import Transcript

_UNSURE = -0.8  # Mean log-probability of a token.
_MOST_LETTERS_A_SECOND = 35
_AGREES = 0.5  # Character error rate.
_RARE = 0.15  # Of a recording's speech.


@dataclass(frozen=True)
class Reading:
    text: str | None  # To be stored.
    language: str
    machine_made: bool = False
    heard: str | None = None  # None: the clip was not read.
    mismatch: float | None = None  # Character error rate of `heard` against the source's text.
    problem: str | None = None  # The clip is dropped with this reason.


def read_clips(
    recogniser: "Recogniser",
    clips: Sequence[Clip],
    waveforms: Sequence[np.ndarray],
    rates: Sequence[int],
    *,
    transcribe: bool,
    compare: bool,
) -> list[Reading]:
    """`transcribe` reads the clips that have no text, and `compare` those that have."""
    readings = [Reading(clip.text, clip.language) for clip in clips]
    wanted = []
    for index, clip in enumerate(clips):
        if not (compare if _has_text(clip) else transcribe):
            continue
        if clip.language == "und" or recogniser.knows(clip.language):
            wanted.append(index)
        elif not _has_text(clip):
            problem = f"not_transcribed: the recogniser does not know the language {clip.language}"
            readings[index] = Reading(None, clip.language, problem=problem)
    audio = [(waveforms[index], rates[index]) for index in wanted]
    transcripts = _read(recogniser, [clips[index] for index in wanted], audio)
    for index, transcript in zip(wanted, transcripts, strict=True):
        clip = clips[index]
        if clip.text and _has_text(clip):
            mismatch = cer(clip.text, transcript.text, transcript.language)
            # A text that was heard in this language is in it, like the machine's texts beside it.
            language = transcript.language if transcribe and mismatch < _AGREES else clip.language
            readings[index] = Reading(clip.text, language, False, transcript.text, mismatch)
        elif doubt := _doubt(transcript, len(waveforms[index]) / rates[index]):
            readings[index] = Reading(None, clip.language, problem=f"not_transcribed: {doubt}")
        else:
            readings[index] = Reading(transcript.text, transcript.language, True, transcript.text)
    return readings


def _has_text(clip: Clip) -> bool:
    return bool(clip.text and clip.text.strip())


def _read(
    recogniser: "Recogniser", clips: list[Clip], audio: list[tuple[np.ndarray, int]]
) -> list["Transcript"]:
    """A few words tell their language badly, so a stray guess is tried against the recording's."""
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
