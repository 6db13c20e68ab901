"""Cutting where the speaker changes, so that no clip holds two voices."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from catalogs.audio.levels import frame_levels
from catalogs.audio.samples import to_samples
from catalogs.clip import Seconds
from enhancer.judges.vad import RATE
from flows.cleaning.segmentation.grouping import Mark, Span
from flows.cleaning.segmentation.phrases import Phrase

if TYPE_CHECKING:
    from enhancer.judges.speakers.diarisation import Turn

OVERLAP = "several_speakers: people speak at once, or another voice breaks in"
NO_CUT = "several_speakers: the voice changes where the text cannot be cut"

_BLUR: Seconds = 0.12  # How far the edge of a turn may be from the change that it means.
_GUARD: Seconds = 0.1  # An overlap begins and ends more quietly than it can be found.
_WORD: Seconds = 0.45  # Within this much speech, a word ends.
_INTERJECTION: Seconds = 0.8  # A shorter turn is no clip.
_STEP = RATE // 100


class Turns:
    """A recording's turns, laid over its phrases."""

    def __init__(self, turns: Sequence["Turn"]) -> None:
        self._turns = turns
        self._ends = [turn.end for turn in turns]
        self._part_ends: list[Seconds] = []
        self._part_turns: list[int | None] = []  # None: not one voice.

    def split(
        self, phrases: Iterable[tuple[Phrase, np.ndarray]]
    ) -> Iterator[tuple[Phrase, np.ndarray]]:
        """Each phrase in parts, so that a change of speaker or an overlap is inside none."""
        for phrase, audio in phrases:
            origin = phrase.start - phrase.lead
            parts = self._parts(phrase, _Dips(audio, origin))
            edges = [to_samples(end - origin, RATE) for _, end, _ in parts[:-1]]
            for (start, end, turn), samples in zip(parts, np.split(audio, edges), strict=True):
                self._part_ends.append(end)
                self._part_turns.append(turn)
                yield Phrase(start, end, phrase.lead if start == phrase.start else 0.0), samples

    def mark(self, spans: Iterable[Span]) -> Iterator[Span]:
        """Spans of what `split` gave, with a break at each change and a problem on each mixture."""
        reached = 0.0
        for span, following in itertools.pairwise(itertools.chain(spans, [None])):
            assert span
            yield from self._in_pause(reached, span.start)
            turns, reached = self._turns_of(span), span.end
            if None in turns or len(turns) > 1:
                yield replace(span, problem=OVERLAP if None in turns else span.problem or NO_CUT)
            elif following and self._turns_of(following) != turns:
                yield replace(span, mark=Mark.BREAK)
            else:
                yield span
        yield from self._in_pause(reached, np.inf)

    def _parts(self, phrase: Phrase, dips: "_Dips") -> list[tuple[Seconds, Seconds, int | None]]:
        touched = self._touching(phrase.start + _BLUR, phrase.end - _BLUR)
        if not touched:  # The turn model heard nobody here, so nobody can be vouched for.
            return [(phrase.start, phrase.end, None)]
        edges, owners = [phrase.start], [self._owner(touched[0])]
        for left, right in itertools.pairwise(touched):
            low, high = self._turns[left].end, self._turns[right].start
            if self._turns[left].voice is None:
                low, high = low + _GUARD, max(high, low + _GUARD + _WORD)
            elif self._turns[right].voice is None:
                low, high = min(low, high - _GUARD - _WORD), high - _GUARD
            else:
                low, high = low - _BLUR, high + _BLUR
            edges.append(min(max(dips.deepest(low, high), edges[-1]), phrase.end))
            owners.append(self._owner(right))
        parts: list[tuple[Seconds, Seconds, int | None]] = []
        for at, (start, end) in enumerate(itertools.pairwise([*edges, phrase.end])):
            # What an overlap leaves of a phrase may be half a word.
            beside = touched[max(at - 1, 0) : at + 2]
            is_scrap = end - start < _WORD and any(self._turns[n].voice is None for n in beside)
            owner = None if is_scrap else owners[at]
            if parts and parts[-1][2] == owner:
                start = parts.pop()[0]
            if end > start:
                parts.append((start, end, owner))
        return parts

    def _touching(self, start: Seconds, end: Seconds) -> range:
        first = bisect.bisect_right(self._ends, min(start, end))
        last = bisect.bisect_left(self._turns, max(start, end), key=lambda turn: turn.start)
        return range(first, last)

    def _owner(self, index: int) -> int | None:
        turn = self._turns[index]
        return None if turn.voice is None or turn.end - turn.start < _INTERJECTION else index

    def _turns_of(self, span: Span) -> set[int | None]:
        first = bisect.bisect_right(self._part_ends, span.start)
        return set(self._part_turns[first : bisect.bisect_left(self._part_ends, span.end) + 1])

    def _in_pause(self, start: Seconds, end: Seconds) -> Iterator[Span]:
        """Laughter and the like, which the VAD passes over, must stay out of the clips' margins."""
        for turn in map(self._turns.__getitem__, self._touching(start, end)):
            low, high = max(turn.start, start), min(turn.end, end)
            is_inside = turn.start > start - _BLUR and turn.end < end + _BLUR
            if (is_inside or turn.voice is None) and high - low > _BLUR:
                yield Span(low, high, problem=OVERLAP)


class _Dips:
    """Where a phrase is quietest, which is mostly between words."""

    def __init__(self, audio: np.ndarray, origin: Seconds) -> None:
        self._levels = np.convolve(frame_levels(audio, _STEP), np.ones(5), "same")
        self._times = origin + (np.arange(len(self._levels)) + 0.5) * _STEP / RATE

    def deepest(self, low: Seconds, high: Seconds) -> Seconds:
        first, last = self._times.searchsorted([low, high])
        return (
            float(self._times[first + self._levels[first:last].argmin()]) if last > first else low
        )
