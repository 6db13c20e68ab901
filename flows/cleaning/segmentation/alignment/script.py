"""A recording's text: its words, their letters as they sound, and where its sentences end."""

import bisect
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import regex
import sentencex

from enhancer.judges.text import spoken
from enhancer.judges.text.normalise import primary_language, split_words
from flows.cleaning.segmentation.grouping import Mark

# From the first letter of a word to its last. A dash parts two words, and a hyphen does not.
_CORE = regex.compile(r"[\p{L}\p{N}](?:(?:(?!--)[^\u2013\u2014\u2026])*[\p{L}\p{M}\p{N}])?")
_OPENING = regex.compile(r"(?:(?<=\s)[\u00ab\u2014\u2013]\s|(?<=\s)\S+|[\p{Ps}\u201c\u2018]*)\Z")
_CLAUSE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pd}\u2026()\n]")
_WRAPPED = regex.compile(r"(?<=[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}])\n(?=\P{Latin})")


@dataclass(frozen=True)
class Edge:
    """Where a pause falls in the script, in words. None: the speech on that side is not in it."""

    end: int | None  # Of the speech before the pause.
    start: int | None  # Of the speech after it.


def letters_of(text: str, language: str) -> str:
    """Each number has one spelling here, which is near enough to find the place."""
    return spoken.letters_of(text, spoken.speller_code(language))


class Script:
    """Boundary `n` lies before word `n`, so there is one more boundary than there are words."""

    def __init__(self, text: str, language: str) -> None:
        self._text = text
        spell = functools.cache(lambda word: letters_of(word, language))
        words = [(start, end, spell(word)) for start, end, word in _words(text) if spell(word)]
        self.letters = "".join(letters for *_, letters in words)
        # Each boundary's place in `letters`, its place in the text, and what the text has there.
        self.positions = [0, *itertools.accumulate(len(letters) for *_, letters in words)]
        self._offsets, self.marks = [0], [Mark.SENTENCE]
        sentences = sentencex.get_sentence_boundaries(primary_language(language), text)
        ends = [sentence["end_index"] for sentence in sentences] + [len(text) + 1]
        for (_, end, _), (start, _, _) in itertools.pairwise(words):
            between = text[end:start]
            opening = _OPENING.search(between)
            self._offsets.append(end + opening.start() if opening else start)
            is_sentence = ends[bisect.bisect_left(ends, end)] <= start
            self.marks.append(Mark.SENTENCE if is_sentence else _lesser_mark(between, text[start]))
        if words:
            self._offsets.append(len(text))
            self.marks.append(Mark.SENTENCE)

    def __len__(self) -> int:
        return len(self.positions) - 1

    def text(self, words: range) -> str:
        """As it was written, on one line."""
        return one_line(self._text[self._offsets[words.start] : self._offsets[words.stop]])

    def letters_in(self, words: range) -> str:
        return self.letters[self.positions[words.start] : self.positions[words.stop]]

    def boundary_at(self, offset: int) -> int:
        """The boundary that is nearest to a place in the text."""
        after = min(bisect.bisect_left(self._offsets, offset), len(self))
        return min(max(after - 1, 0), after, key=lambda at: abs(self._offsets[at] - offset))


def one_line(text: str) -> str:
    return " ".join(_WRAPPED.sub("", text).split())


def _words(text: str) -> Iterator[tuple[int, int, str]]:
    at = 0
    for token in split_words(text):
        at = text.index(token, at)
        cores = list(_CORE.finditer(token))
        for core in cores:
            # A whole token keeps the signs that are spoken, such as the one in 5%.
            yield at + core.start(), at + core.end(), token if len(cores) == 1 else core[0]
        at += len(token)


def _lesser_mark(between: str, next_letter: str) -> Mark:
    if "\n" in between and not next_letter.islower() and "," not in between:
        return Mark.LINE
    if "." in between and len(between.strip()) == 1:
        return Mark.NONE  # An abbreviation.
    return Mark.CLAUSE if _CLAUSE.search(between) else Mark.NONE
