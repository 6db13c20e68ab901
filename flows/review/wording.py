"""Cells as the app shows them, and a transcript set against what was heard."""

from typing import Any

import regex
from rapidfuzz.distance import Levenshtein

# Scripts without spaces go letter by letter.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"([{_UNSPACED}]\p{{M}}*|[[\w'\u2019]--[{_UNSPACED}]]+)", regex.V1)

Marked = list[tuple[str, bool]]  # The parts of a text, and whether the other text lacks each.


def cell(value: Any) -> str:
    if isinstance(value, float):
        digits = 0 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3
        return f"{value:.{digits}f}"
    return "" if value is None else str(value)


def differences(text: str, heard: str) -> tuple[Marked, Marked]:
    """Case and punctuation do not count."""
    parts = _WORD.split(text), _WORD.split(heard)  # Words are at the odd places.
    words = [[word.casefold().replace("\u2019", "'") for word in some[1::2]] for some in parts]
    same: tuple[set[int], set[int]] = set(), set()
    for block in Levenshtein.opcodes(*words).as_matching_blocks():
        same[0].update(range(block.a, block.a + block.size))
        same[1].update(range(block.b, block.b + block.size))
    one, other = (
        [(part, at % 2 == 1 and at // 2 not in alike) for at, part in enumerate(some)]
        for some, alike in zip(parts, same, strict=True)
    )
    return one, other
