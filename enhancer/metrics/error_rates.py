"""Character and word error rates.

Scores use one fixed normaliser, so that they compare between runs. A verdict on a clip uses
`spoken_errors`, which gives each numeral the benefit of the doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from enhancer.judges.text.normalise import normalise, primary_language, split_words
from enhancer.judges.text.phonetic import is_phonetic


@dataclass(frozen=True)
class Errors:
    """Edits, and the length of the reference. Add them up to pool a corpus."""

    edits: int = 0
    length: int = 0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.edits + other.edits, self.length + other.length)

    @property
    def rate(self) -> float:
        """A fraction, above 1 where much was inserted."""
        return self.edits / max(self.length, 1)


def character_errors(reference: str, hypothesis: str | None, language: str = "und") -> Errors:
    """No hypothesis counts as every character deleted."""
    return count_errors(normalise(reference, language), normalise(hypothesis or "", language))


def word_errors(reference: str, hypothesis: str | None, language: str = "und") -> Errors:
    """In scripts that are written without spaces, each character is a word."""
    return count_errors(
        *(split_words(normalise(text, language)) for text in (reference, hypothesis or ""))
    )


def spoken_errors(text: str, reading: str, language: str = "und") -> Errors:
    """In letters, with the numerals of both said in the usual way that brings them nearest."""
    from enhancer.judges.text.spoken import nearest_letters

    return count_errors(*nearest_letters(text, reading, language))


def mismatch(transcript: str, reading: str, language: str = "und") -> float | None:
    """The rate of `spoken_errors`, or None for a phonetic transcript, which cannot be judged."""
    if is_phonetic(transcript, primary_language(language)):
        return None
    return spoken_errors(transcript, reading, language).rate


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> Errors:
    from rapidfuzz.distance import Levenshtein

    return Errors(Levenshtein.distance(reference, hypothesis), len(reference))


def cer(reference: str, hypothesis: str | None, language: str = "und") -> float:
    return character_errors(reference, hypothesis, language).rate
