"""Joining a recording's phrases to its text, by ear or by the times of its captions."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from catalogs.clip import Seconds
from enhancer.judges.text.pace import odd_pace
from enhancer.judges.text.spoken import nearest_letters
from flows.cleaning.segmentation.alignment.matching import find_edges, mismatch
from flows.cleaning.segmentation.alignment.script import Edge, Script, letters_of
from flows.cleaning.segmentation.alignment.times import timed_edges
from flows.cleaning.segmentation.captions import Cue
from flows.cleaning.segmentation.grouping import Mark, Span
from flows.cleaning.segmentation.phrases import Phrase
from flows.cleaning.segmentation.spoken import MISSING_WORD, UNWRITTEN

NOT_IN_TEXT = "text_mismatch: no place in the text was found for this speech"
_SET_APART: Seconds = 0.3
_LONGEST_BREATH: Seconds = 0.8


class Alignment:
    """`heard` has the recogniser's text for each phrase. Without it, the cues' times decide."""

    def __init__(
        self,
        text: str,
        cues: Sequence[Cue],
        phrases: Sequence[Phrase],
        heard: Sequence[str] | None,
        language: str,
    ) -> None:
        self._script = script = Script(text, language)
        offsets = [0, *itertools.accumulate(len(cue.text) + 1 for cue in cues)]
        self._cue_words = [script.boundary_at(offset) for offset in offsets]
        self._speakers = [cue.speaker for cue in cues]
        self._has_gap = [UNWRITTEN in cue.text for cue in cues]
        turns = zip(self._cue_words[1:], itertools.pairwise(self._speakers), strict=False)
        self._turns = {word for word, (before, after) in turns if before != after}
        self._heard, self._language = heard, language
        self._middles = [(phrase.start + phrase.end) / 2 for phrase in phrases]
        if heard is None:
            self._phrases = [Span(phrase.start, phrase.end) for phrase in phrases]
            self._edges = timed_edges(cues, self._cue_words, phrases) if phrases else [None]
        else:
            letters = (letters_of(words, language) for words in heard)
            self._phrases = _worded(phrases, letters)
            self._edges = find_edges([phrase.heard for phrase in self._phrases], script)

    def spans(self) -> Iterator[Span]:
        """The stretches between the pauses whose place in the text is known."""
        edges, phrases = self._edges, self._phrases
        cuts = [at for at, edge in enumerate(edges) if edge or at in (0, len(phrases))]
        for first, last in itertools.pairwise(cuts):
            start = (edges[first] or Edge(None, None)).start
            edge = edges[last] or Edge(None, None)
            inside = phrases[first:last]
            if start is None or edge.end is None or edge.end <= start:
                yield from (replace(phrase, problem=NOT_IN_TEXT) for phrase in inside)
                continue
            is_break = edge.start != edge.end or edge.end in self._turns
            yield Span(
                inside[0].start,
                inside[-1].end,
                Mark.BREAK if is_break else self._script.marks[edge.end],
                range(start, edge.end),
                "".join(phrase.heard for phrase in inside),
            )

    def label(self, spans: list[Span], limit: float) -> tuple[str, str | None, str | None]:
        """The text, the speaker and the problem of a clip made of spans that have words."""
        assert spans[0].words and spans[-1].words
        words = range(spans[0].words.start, spans[-1].words.stop)
        text, letters = self._script.text(words), self._script.letters_in(words)
        first, last = (bisect.bisect(self._cue_words, w) - 1 for w in (words[0], words[-1]))
        speakers = set(self._speakers[first : last + 1])
        if len(speakers) > 1:
            return text, None, "several_speakers: no pause parts them"
        if any(self._has_gap[first : last + 1]):
            return text, next(iter(speakers), None), MISSING_WORD
        if self._heard is not None:
            low, high = (bisect.bisect(self._middles, at) for at in (spans[0].start, spans[-1].end))
            reading = " ".join(self._heard[low:high])
            problem = mismatch(*nearest_letters(text, reading, self._language), limit)
        else:
            problem = odd_pace(letters, sum(span.end - span.start for span in spans))
        quoted = text if len(text) < 80 else f"{text[:77]}..."
        return text, next(iter(speakers), None), problem and f"text_mismatch: {problem}: {quoted}"


def _worded(phrases: Sequence[Phrase], letters: Iterator[str]) -> list[Span]:
    """A short sound without words is a breath, unless it is so near that it may be a word's end."""
    spans: list[Span] = []
    for phrase, heard in zip(phrases, letters, strict=True):
        span = Span(phrase.start, phrase.end, heard=heard)
        is_near = spans and span.start - spans[-1].end < _SET_APART
        if is_near and (_is_breath(span) or _is_breath(spans[-1])):
            last = spans.pop()
            span = Span(last.start, span.end, heard=last.heard + heard)
        spans.append(span)
    return [span for span in spans if not _is_breath(span)]


def _is_breath(span: Span) -> bool:
    return not span.heard and span.end - span.start < _LONGEST_BREATH
