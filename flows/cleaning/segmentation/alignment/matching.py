"""Finding each pause of a recording in its text, from what the recogniser heard.

Runs of letters that the two share are the anchors. Each is sought next to the last one, and in an
index when the reader has jumped. So the cost is linear, and either may hold what the other lacks.
Distances are in seed lengths, of about a word and a half.
"""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from enhancer.judges.text.pace import seed_length
from flows.cleaning.segmentation.alignment.script import Edge, Script
from flows.cleaning.segmentation.grouping import Mark

_JUMP_SIMILARITY = 0.65  # Unrelated text reaches about 0.3.
_PLACES_TRIED = 8
_USUAL_LIMIT = 0.3  # The limits on runs of errors were set at this one, and scale with it.
# What a mark is worth against edits, when a pause could lie at either of two boundaries.
_MARK_BONUS = {Mark.NONE: 0.0, Mark.CLAUSE: 0.2, Mark.LINE: 0.3, Mark.SENTENCE: 0.35}


class Anchor(NamedTuple):
    heard: int
    written: int
    length: int


def find_edges(heard: Sequence[str], script: Script) -> list[Edge | None]:
    """For the pauses before, between and after the phrases. None: it is not safe to cut there."""
    aligner = _Aligner("".join(heard), script)
    return [aligner.edge(at) for at in [0, *itertools.accumulate(map(len, heard))]]


def mismatch(written: str, heard: str, limit: float) -> str | None:
    """How the letters of a clip's text and speech differ, if by more than mishearing explains."""
    edits, seed = Levenshtein.editops(written, heard), seed_length(written)
    if len(edits) > max(limit * len(written), seed // 4):
        return f"character error rate {len(edits) / len(written):.2f}, over {limit:g}"
    # A recogniser's slips keep about the length. Missing or added words do not, however long
    # the clip in which they are diluted.
    places = [edit.src_pos for edit in edits]
    growth = [0, *itertools.accumulate((e.tag == "insert") - (e.tag == "delete") for e in edits)]
    scale = max(limit / _USUAL_LIMIT, 0.5)
    for first, place in enumerate(places):
        last = bisect.bisect_left(places, place + 3 * seed)
        if abs(change := growth[last] - growth[first]) >= seed * scale:
            return "words are spoken that the text lacks" if change > 0 else "words go unspoken"
        if bisect.bisect_left(places, place + 2 * seed) - first >= (seed + 2) * scale:
            return "other words are spoken than the text has"
    return None


class _Aligner:
    def __init__(self, heard: str, script: Script) -> None:
        self._heard, self._script, self._seed = heard, script, seed_length(script.letters)
        self._anchors = list(_anchors(heard, script.letters, self._seed))
        self._starts = [anchor.heard for anchor in self._anchors]
        self._ends = [anchor.heard + anchor.length for anchor in self._anchors]

    def edge(self, at: int) -> Edge | None:
        before, after = self._costs(at, side=-1), self._costs(at, side=1)
        joint = {word: cost + after[word] for word, cost in before.items() if word in after}
        apart = min(before.values(), default=0) + min(after.values(), default=0)
        if joint and min(joint.values()) < apart + self._seed:
            word = self._sure(joint)
            return None if word is None else Edge(word, word)
        return Edge(self._sure_alone(before), self._sure_alone(after))

    def _sure_alone(self, costs: dict[int, int]) -> int | None:
        """Where speech or text is missing. Mid-sentence, the recogniser may be what lost it."""
        word = self._sure(costs)
        is_clear = word is not None and self._script.marks[word] and costs[word] < self._seed / 2
        return word if is_clear else None

    def _costs(self, at: int, side: int) -> dict[int, int]:
        """For each word boundary that the pause could be, the edits to the anchor on one side."""
        seed, letters, positions = self._seed, self._script.letters, self._script.positions
        # An anchor that crosses the pause by a letter or two may do so by chance.
        if side < 0:
            index = bisect.bisect_left(self._starts, at - seed // 3) - 1
        else:
            index = bisect.bisect_right(self._ends, at + seed // 3)
        if not 0 <= index < len(self._anchors):
            return {}
        anchor, start, end = self._anchors[index], self._starts[index], self._ends[index]
        foot = (
            max(start, min(end, at) - 2 * seed) if side < 0 else min(end, max(start, at) + 2 * seed)
        )
        if abs(at - foot) > 12 * seed:
            return {}
        shift, reach = anchor.written - anchor.heard, 2 * seed + abs(at - foot) // 4
        low = bisect.bisect_left(positions, at + shift - reach)
        high = bisect.bisect_right(positions, at + shift + reach)
        if side < 0:
            heard = self._heard[foot:at]
            written = (letters[foot + shift : positions[word]] for word in range(low, high))
        else:
            heard = self._heard[at:foot]
            written = (letters[positions[word] : foot + shift] for word in range(low, high))
        costs = {word: Levenshtein.distance(heard, text) for word, text in enumerate(written, low)}
        return costs if costs and min(costs.values()) <= 0.55 * len(heard) else {}

    def _sure(self, costs: dict[int, int]) -> int | None:
        marks = self._script.marks
        ranked = sorted((c - self._seed * _MARK_BONUS[marks[w]], w) for w, c in costs.items())
        if not ranked or (len(ranked) > 1 and ranked[1][0] - ranked[0][0] < self._seed / 6):
            return None
        word = ranked[0][1]
        # One word away from a mark, that word is more likely mistimed than paused at.
        beside = max(marks[max(word - 1, 0) : word + 2])
        return None if marks[word] == Mark.NONE and beside else word


def _anchors(heard: str, written: str, seed: int) -> Iterator[Anchor]:
    index = _Index(written, seed)
    at = last_heard = last_written = 0
    while at + seed <= len(heard):
        gram, since = heard[at : at + seed], at - last_heard
        place = None
        if since <= 12 * seed:
            expected, slack = last_written + since, seed + since // 3
            low = max(expected - slack, last_written)
            near = (p for p in range(low, expected + slack + 1) if written.startswith(gram, p))
            place = min(near, key=lambda p: abs(p - expected), default=None)
        if place is None:
            place = _jump(
                heard[at : at + 8 * seed], written, index.places(gram, last_written), seed
            )
        if place is None:
            at += 1
            continue
        length, most = seed, min(len(heard) - at, len(written) - place)
        while length < most and heard[at + length] == written[place + length]:
            length += 1
        yield Anchor(at, place, length)
        at = last_heard = at + length
        last_written = place + length


def _jump(ahead: str, written: str, places: list[int], seed: int) -> int | None:
    """The place whose text goes on as the speech does."""
    best, best_similarity = None, _JUMP_SIMILARITY
    for place in places:
        text = written[place : place + len(ahead)]
        if len(text) >= 3 * seed:
            similarity = Levenshtein.normalized_similarity(ahead[: len(text)], text)
            if similarity > best_similarity:
                best, best_similarity = place, similarity
    return best


class _Index:
    """Where each run of `seed` letters lies in the text."""

    def __init__(self, written: str, seed: int) -> None:
        count = max(len(written) - seed + 1, 0)
        hashes = np.fromiter(
            (hash(written[at : at + seed]) for at in range(count)), np.int64, count
        )
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]

    def places(self, gram: str, near: int) -> list[int]:
        """Those that follow `near`, then those before it, as when a reader starts again."""
        low, high = (self._hashes.searchsorted(hash(gram), side) for side in ("left", "right"))
        if low == high:
            return []
        places = self._order[low:high]
        split = int(places.searchsorted(near))
        behind = places[max(split - _PLACES_TRIED, 0) : split][::-1]
        return [*places[split : split + _PLACES_TRIED].tolist(), *behind.tolist()]
