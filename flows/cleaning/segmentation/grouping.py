"""From the spans between possible cuts to clips of TTS length."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from catalogs.clip import Seconds
from configs.shaping import SegmentSettings

LONG_PAUSE: Seconds = 1.5  # No clip holds one, even in the middle of a sentence.
_LINE_PAUSE: Seconds = 0.25


class Mark(enum.IntEnum):
    """What the text has at the end of a span."""

    NONE = 0
    CLAUSE = 1  # A comma or the like, or a line break in running text.
    LINE = 2  # A line break that may stand for a full stop.
    SENTENCE = 3
    BREAK = 4  # Text or speaker changes here: what follows belongs to another clip.


@dataclass(frozen=True)
class Span:
    start: Seconds
    end: Seconds
    mark: Mark | None = None  # None: there is no text to go by.
    words: range | None = None  # In the script.
    heard: str = ""
    problem: str | None = None


def group(spans: Iterable[Span], settings: SegmentSettings) -> Iterator[list[Span]]:
    """A clip for each sentence. Long ones are split at their best pause, and short ones joined."""
    room = settings.longest - 2 * settings.margin
    held: list[Span] = []
    for run in _sentences(spans, settings, room):
        if held and not _should_join(held, run, settings, room):
            yield held
            held = []
        held = held + run
    if held:
        yield held


def _sentences(
    spans: Iterable[Span], settings: SegmentSettings, room: Seconds
) -> Iterator[list[Span]]:
    run: list[Span] = []
    for span in spans:
        if run and _ends_sentence(run[-1], span, settings):
            yield run
            run = []
        run.append(span)
        while len(run) > 1 and _length(run) > room:
            best = max(range(1, len(run)), key=lambda at: _merit(run, at, settings))
            yield run[:best]
            run = run[best:]
    if run:
        yield run


def _must_part(left: Span, right: Span) -> bool:
    apart = right.start - left.end >= LONG_PAUSE
    return apart or left.mark == Mark.BREAK or left.problem != right.problem


def _ends_sentence(left: Span, right: Span, settings: SegmentSettings) -> bool:
    needed = {None: settings.pause, Mark.LINE: _LINE_PAUSE, Mark.SENTENCE: 0.0}
    return _must_part(left, right) or right.start - left.end >= needed.get(left.mark, LONG_PAUSE)


def _merit(run: list[Span], at: int, settings: SegmentSettings) -> float:
    """In seconds of pause: a comma is worth 0.3, and leaving a scrap costs 1."""
    pause = run[at].start - run[at - 1].end
    is_scrap = _length(run[:at]) < settings.shortest
    return pause + 0.3 * (run[at - 1].mark or 0) - is_scrap + 0.002 * _length(run[:at])


def _should_join(
    left: list[Span], right: list[Span], settings: SegmentSettings, room: Seconds
) -> bool:
    if _must_part(left[-1], right[0]) or _length([left[0], right[-1]]) > room:
        return False
    shortest = settings.shortest - 2 * settings.margin
    is_close = right[0].start - left[-1].end < settings.pause
    return _length(left) < shortest or (_length(right) < shortest and is_close)


def _length(run: list[Span]) -> Seconds:
    return run[-1].end - run[0].start
