"""All the wordings of a text, held without listing them, and the one nearest to another text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import regex

# Words, parts that follow each other, or a choice.
Wording: TypeAlias = "str | tuple[Wording, ...] | Choice"

# Letters. The search is exact within so many, and follows a longer text in steps of half of them.
_WINDOW = 1024
_EDIT = 1 << 32
_TEMPLATE_PART = regex.compile(r"\{\w+\}|[(|)]|[^(|){]+")


@dataclass(frozen=True)
class Choice:
    options: tuple[Wording, ...]  # The most usual comes first.


def either(*options: Wording) -> Wording:
    distinct = tuple(dict.fromkeys(options))
    return distinct[0] if len(distinct) == 1 else Choice(distinct)


def fill(template: str, **fields: Wording) -> Wording:
    """The wording of a template such as `half past {hour}|{hour} (thirty|three oh)`."""
    parts = iter(_TEMPLATE_PART.findall(template))

    def group() -> Wording:
        options: list[list[Wording]] = [[]]
        for part in parts:
            if part == ")":
                break
            if part == "|":
                options.append([])
            elif part == "(":
                options[-1].append(group())
            else:
                options[-1].append(fields[part[1:-1]] if part[0] == "{" else part)
        return either(*map(tuple, options))

    return group()


def usual(wording: Wording) -> Iterator[str]:
    """The pieces of the wording that takes the first option of every choice."""
    if isinstance(wording, str):
        yield wording
    elif isinstance(wording, Choice):
        yield from usual(wording.options[0])
    else:
        for part in wording:
            yield from usual(part)


def nearest(parts: Sequence[Wording], target: str, letters: Callable[[str], str]) -> list[str]:
    """The pieces of the wording whose `letters` are the fewest edits from `target`.

    Each part should be much shorter than the window, which moves only between parts.
    """
    chosen: list[str] = []
    start, search = 0, _Search(target[:_WINDOW], letters)
    row = search.first_row()
    for part in parts:
        row = search.advance(row, part)
        if start + _WINDOW < len(target) and (reached := search.reached(row)) > _WINDOW // 2:
            chosen += search.path(row, reached)
            start += reached
            search = _Search(target[start : start + _WINDOW], letters)
            row = search.first_row()
    return chosen + search.path(row, -1 if start + _WINDOW >= len(target) else search.reached(row))


class _Search:
    """Levenshtein's table, a row at a time. After a choice, a row is the least of its options'.

    The high bits of a cell hold its edits less its column, which makes insertions a running
    minimum. The low bits point to the cell at which the piece before it ended.
    """

    def __init__(self, target: str, letters: Callable[[str], str]) -> None:
        self._letters = letters
        self._target = np.array([ord(letter) for letter in target], np.int64)
        self._columns = np.arange(len(target) + 1, dtype=np.int64)
        self._matches: dict[str, np.ndarray] = {}
        self._pieces: list[tuple[str, np.ndarray]] = [("", self._columns)]

    def first_row(self) -> np.ndarray:
        return np.zeros_like(self._columns)

    def advance(self, row: np.ndarray, wording: Wording) -> np.ndarray:
        if isinstance(wording, Choice):
            return np.minimum.reduce([self.advance(row, option) for option in wording.options])
        if isinstance(wording, tuple):
            for part in wording:
                row = self.advance(row, part)
            return row
        for letter in self._letters(wording):
            if letter not in self._matches:
                self._matches[letter] = (self._target == ord(letter)) * np.int64(_EDIT)
            below = row + _EDIT
            np.minimum(below[1:], row[:-1] - self._matches[letter], out=below[1:])
            row = np.minimum.accumulate(below)
        pointers, here = row & (_EDIT - 1), len(self._pieces) * len(row)
        self._pieces.append((wording, pointers))
        return row - pointers + here + self._columns

    def reached(self, row: np.ndarray) -> int:
        """The longest start of the target that is the fewest edits from the wording so far."""
        edits = row // _EDIT + self._columns
        return int(np.flatnonzero(edits == edits.min())[-1])

    def path(self, row: np.ndarray, column: int) -> list[str]:
        pieces, pointer = [], int(row[column]) % _EDIT
        while pointer:
            piece, pointers = self._pieces[pointer // len(row)]
            pieces.append(piece)
            pointer = int(pointers[pointer % len(row)])
        return pieces[::-1]
