"""Cutting a long recording into clips of TTS length, each with its own words.

The clips are light records that point into the recording, and are cleaned like any others.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from catalogs.audio.decode import UnreadableAudio, stream_audio
from catalogs.audio.resample import resample_blocks
from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.store.shards import MAX_SECONDS
from configs.shaping import SegmentSettings
from enhancer.judges.vad import RATE
from flows.cleaning.segmentation.grouping import Span, group
from flows.cleaning.segmentation.phrases import Phrase, Phrases
from flows.cleaning.segmentation.spoken import MISSING_WORD, UNWRITTEN
from flows.cleaning.segmentation.turns import Turns

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser
    from enhancer.judges.speakers.diarisation import Diariser
    from flows.cleaning.segmentation.captions import Cue

Progress = Callable[[Seconds], None]  # Told how far into the recording the work is.

NO_SPEECH = "no_speech: silence, music or noise"
_REPORTED_GAP: Seconds = 3.0  # Anything shorter between two clips is only a pause.
_SCRAP: Seconds = 0.3  # Without a text to say otherwise, so little is a cough or a click.
_LONGEST_LABEL = 200  # Characters. A longer column tells of the whole recording, not of a clip.


@dataclass(frozen=True)
class _Piece:
    start: Seconds
    end: Seconds
    text: str | None = None
    speaker: str | None = None
    problem: str | None = None


def needs_cutting(clip: Clip, duration: Seconds | None, settings: SegmentSettings) -> bool:
    """Whether `Segmenter.cut` has to see the clip, which is also where captions are read."""
    if clip.problem:
        return False
    limit = _longest_whole(clip, settings)
    is_long = limit is not None and (duration is None or duration > limit)
    return is_long or bool(clip.captions and not clip.text)


def _longest_whole(clip: Clip, settings: SegmentSettings) -> Seconds | None:
    """A corpus's own clips are left alone up to `above`. What comes with captions is no clip."""
    if clip.captions and settings.above:
        return min(settings.above, settings.longest)
    return settings.above


class Segmenter:
    """Each model is asked for only once a recording needs it.

    With a `diariser`, no clip holds two voices. With a `punctuator`, a recording that has no text
    is cut where that hears a sentence end.
    """

    def __init__(
        self,
        settings: SegmentSettings,
        recogniser: Callable[[], "Recogniser"],
        may_download: bool = True,
        diariser: Callable[[], "Diariser"] | None = None,
        punctuator: Callable[[], "Recogniser"] | None = None,
    ) -> None:
        self._diariser, self._punctuator = diariser, punctuator
        self._settings, self._recogniser = settings, recogniser
        self._checks_captions = (
            may_download if settings.check_captions is None else settings.check_captions
        )

    def cut(self, clip: Clip, on_progress: Progress = lambda seconds: None) -> Iterator[Clip]:
        """In order of time. What cannot be kept has a `problem`; a short recording stays whole."""
        from flows.cleaning.segmentation.alignment.hearing import LONGEST_PHRASE
        from flows.cleaning.segmentation.alignment.script import one_line
        from flows.cleaning.segmentation.captions import CaptionsError

        try:
            cues = self._read_cues(clip)
            is_long = _is_longer(clip, _longest_whole(clip, self._settings))
        except CaptionsError as error:
            yield replace(clip, problem=f"unreadable_captions: {error}")
            return
        except UnreadableAudio as error:
            yield replace(clip, problem=error.reason)
            return
        text = "\n".join(cue.text for cue in cues) or (clip.text or "").strip()
        if not is_long:
            whole = replace(clip, text=clip.text or one_line(text) or None, captions=None)
            has_gap = not clip.text and UNWRITTEN in text
            yield replace(whole, problem=MISSING_WORD) if has_gap else whole
            return
        by_ear = bool(text) and (self._checks_captions or not cues) and self._can_hear(clip)
        if text and not (by_ear or cues):  # It must not be parted from its audio.
            problem = f"not_aligned: the recogniser does not know {clip.language}; add SRT captions"
            yield replace(clip, problem=problem) if _is_longer(clip, MAX_SECONDS) else clip
            return
        longest = min(self._settings.longest - 2 * self._settings.margin, LONGEST_PHRASE)
        turns, on_progress = self._find_turns(clip.audio, on_progress)
        phrases = Phrases(clip.audio, longest, on_progress)
        if text:
            pieces = self._cut_by_text(text, cues, phrases, turns, clip.language, by_ear)
        else:
            pieces = self._cut_without_text(phrases, turns, clip.language)
        for piece in _with_margins(pieces, phrases, self._settings.margin):
            yield _as_clip(piece, clip)

    def _find_turns(self, audio: AudioRef, on_progress: Progress) -> tuple[Turns | None, Progress]:
        """With what reports the second pass, as this one counts for half of the progress."""
        if not self._diariser:
            return None, on_progress
        duration = 0.0

        def blocks() -> Iterator[np.ndarray]:
            nonlocal duration
            with contextlib.suppress(UnreadableAudio):  # The second pass reports the damage.
                rate, decoded = stream_audio(audio)
                for block in resample_blocks(decoded, rate, RATE):
                    duration += len(block) / RATE
                    on_progress(duration / 2)
                    yield block

        turns = Turns(self._diariser().turns(blocks()))
        return turns, lambda seconds: on_progress((duration + seconds) / 2)

    def _read_cues(self, clip: Clip) -> list["Cue"]:
        from flows.cleaning.segmentation.captions import read_captions

        if not clip.captions:
            return []
        cues = read_captions(clip.captions, clip.captions_encoding)
        start, length = clip.audio.offset, clip.audio.duration or float("inf")
        cues = [replace(cue, start=cue.start - start, end=cue.end - start) for cue in cues]
        return [cue for cue in cues if 0 <= (cue.start + cue.end) / 2 <= length]

    def _can_hear(self, clip: Clip) -> bool:
        return clip.language == "und" or self._recogniser().knows(clip.language)

    def _cut_without_text(
        self, phrases: Phrases, turns: Turns | None, language: str
    ) -> Iterator[_Piece]:
        parts = _parted(phrases, turns)
        spans: Iterable[Span] = (Span(phrase.start, phrase.end) for phrase, _ in parts)
        if self._punctuator and (language == "und" or self._punctuator().knows(language)):
            from flows.cleaning.segmentation.sentences import punctuated_spans

            spans = punctuated_spans(self._punctuator(), parts, language)
        for run in group(turns.mark(spans) if turns else spans, self._settings):
            if run[0].problem or run[-1].end - run[0].start >= _SCRAP:
                yield _Piece(run[0].start, run[-1].end, problem=run[0].problem)

    def _cut_by_text(
        self,
        text: str,
        cues: Sequence["Cue"],
        phrases: Phrases,
        turns: Turns | None,
        language: str,
        by_ear: bool,
    ) -> Iterator[_Piece]:
        from flows.cleaning.segmentation.alignment.hearing import hear
        from flows.cleaning.segmentation.alignment.spans import Alignment

        settings, parts = self._settings, _parted(phrases, turns)
        if by_ear:
            hearing = hear(self._recogniser(), parts, language)
            language = max(hearing.languages, key=hearing.languages.__getitem__, default=language)
            alignment = Alignment(text, cues, hearing.phrases, hearing.texts, language)
        else:
            alignment = Alignment(text, cues, [phrase for phrase, _ in parts], None, language)
        spans = alignment.spans()
        for run in group(turns.mark(spans) if turns else spans, settings):
            start, end = run[0].start, run[-1].end
            if run[0].problem:
                yield _Piece(start, end, problem=run[0].problem)
            elif end - start > settings.longest - 2 * settings.margin:
                yield _Piece(start, end, problem=f"too_long: no safe cut in {end - start:.0f} s")
            else:
                yield _Piece(start, end, *alignment.label(run, settings.max_mismatch))


def _parted(phrases: Phrases, turns: Turns | None) -> Iterable[tuple[Phrase, np.ndarray]]:
    return turns.split(phrases) if turns else phrases


def _is_longer(clip: Clip, limit: Seconds | None) -> bool:
    """By the samples, as a header may lie."""
    if limit is None:
        return False
    # Mixing channels would first read the whole recording.
    rate, blocks = stream_audio(replace(clip.audio, channel=clip.audio.channel or 0))
    return any(samples > limit * rate for samples in itertools.accumulate(map(len, blocks)))


def _with_margins(pieces: Iterable[_Piece], phrases: Phrases, margin: Seconds) -> Iterator[_Piece]:
    """Widen each piece into the pauses beside it, and account for the longer gaps."""
    reached = floor = 0.0
    for piece, following in itertools.pairwise(itertools.chain(pieces, [None])):
        assert piece
        ceiling = (piece.end + following.start) / 2 if following else phrases.duration
        start, end = max(piece.start - margin, floor), min(piece.end + margin, ceiling)
        if start - reached >= _REPORTED_GAP:
            yield _Piece(reached, start, problem=NO_SPEECH)
        if not following and phrases.damage:  # Its last word may be cut short.
            piece, end = replace(piece, problem=phrases.damage), phrases.duration
        yield replace(piece, start=start, end=end)
        reached, floor = end, ceiling
    if phrases.duration - reached >= _REPORTED_GAP or not reached:
        yield _Piece(reached, phrases.duration, problem=phrases.damage or NO_SPEECH)


def _as_clip(piece: _Piece, recording: Clip) -> Clip:
    start, end = (round(recording.audio.offset + time, 3) for time in (piece.start, piece.end))
    duration = round(end - start, 3)
    return replace(
        recording,
        id=f"{recording.id}_{round(piece.start * 1000):08d}",
        audio=replace(recording.audio, offset=start, duration=duration),
        source=f"{recording.source.partition('#t=')[0]}#t={start:.3f},{end:.3f}",
        text=piece.text,
        speaker=piece.speaker or recording.speaker,
        stated_duration=duration,
        captions=None,
        problem=piece.problem,
        columns={
            name: value if len(str(value)) <= _LONGEST_LABEL else None
            for name, value in recording.columns.items()
        },
    )
