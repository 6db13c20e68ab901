"""Finding each pause of a recording in its captions, by the cues' times alone."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from catalogs.clip import Seconds
from flows.cleaning.segmentation.alignment.script import Edge
from flows.cleaning.segmentation.captions import Cue
from flows.cleaning.segmentation.phrases import Phrase

_REACH: Seconds = 0.5  # How far a cue's time may be from the pause that it means.
_EXACT: Seconds = 0.06  # Less than any word takes.


def timed_edges(
    cues: Sequence[Cue], boundaries: Sequence[int], phrases: Sequence[Phrase]
) -> list[Edge | None]:
    """As `align.find_edges`, by the times alone. `boundaries` has each cue's first word."""
    pauses = _Pauses(phrases)
    ends: dict[int, int | None] = {}
    starts: dict[int, int | None] = {}
    lag = _lag(cues, phrases)
    lows = [-np.inf, *itertools.accumulate((cue.end - lag for cue in cues), max)]
    highs = [*(cue.start - lag for cue in cues), np.inf]
    stops = [True, *(not cue.text[-1].isalnum() for cue in cues)]
    for word, low, high, stop in zip(boundaries, lows, highs, stops, strict=True):
        low, high = max(low, -1.0), min(high, phrases[-1].end + 1)
        if pauses.speech_until(high) - pauses.speech_until(low) > _REACH:  # Speech without a cue.
            closing, opening = pauses.near(low, _REACH), pauses.near(high, _REACH)
            if closing is not None:
                ends.setdefault(closing, word)
            if opening is not None:
                starts[opening] = word
            if closing is None and opening is None:
                ends.setdefault(pauses.before(low), None)
                starts[pauses.before(low) + 1] = None
            continue
        # Punctuation promises a pause. Without it, one that is a little way off is a word away.
        pause = pauses.near(high, _REACH if stop else _EXACT)
        if pause is None and stop:
            pause = pauses.near(low, _REACH)
        if pause is not None:
            ends.setdefault(pause, word)
            starts[pause] = word
    return [
        Edge(ends.get(pause), starts.get(pause)) if pause in ends or pause in starts else None
        for pause in range(len(phrases) + 1)
    ]


def _lag(cues: Sequence[Cue], phrases: Sequence[Phrase]) -> Seconds:
    """How late all the cues are, where shifting them plainly makes them begin with the phrases."""
    onsets, starts = np.array([p.start for p in phrases]), np.array([cue.start for cue in cues])
    lags = np.linspace(-2, 2, 81)
    hits = np.array(
        [
            np.count_nonzero(np.diff(onsets.searchsorted([shifted - 0.1, shifted + 0.1]), axis=0))
            for shifted in (starts - lag for lag in lags)
        ]
    )
    is_plain = hits.max() >= max(5, 3 * np.median(hits), 1.5 * hits[len(lags) // 2])
    return float(lags[np.convolve(hits, [1, 2, 1], "same").argmax()]) if is_plain else 0.0


class _Pauses:
    """Pause `n` lies before phrase `n`. The first and the last have no outer end."""

    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._starts = [-np.inf, *(phrase.end for phrase in phrases)]
        self._ends = [*(phrase.start for phrase in phrases), np.inf]
        self._spoken = [0.0, *itertools.accumulate(phrase.duration for phrase in phrases)]

    def before(self, time: Seconds) -> int:
        return bisect.bisect_right(self._starts, time) - 1

    def speech_until(self, time: Seconds) -> Seconds:
        pause = self.before(time)
        return self._spoken[pause] + max(time - self._ends[pause], 0)

    def near(self, time: Seconds, reach: Seconds) -> int | None:
        """The pause that is most likely meant: a long one may be further off than a short one."""
        merits = {}
        for pause in range(self.before(time - reach), self.before(time + reach) + 1):
            start, end = self._starts[pause], self._ends[pause]
            distance = max(start - time, time - end, 0)
            if end > start and distance <= min(end - start, reach):
                merits[pause] = min(end - start, 0.6) - distance
        return max(merits, key=merits.__getitem__, default=None)
