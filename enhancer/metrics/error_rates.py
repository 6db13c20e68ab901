"""Character and word error rates, after normalising case, punctuation and numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from enhancer.judges.text.normalise import normalise, split_words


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


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> Errors:
    from rapidfuzz.distance import Levenshtein

    return Errors(Levenshtein.distance(reference, hypothesis), len(reference))


def cer(reference: str, hypothesis: str | None, language: str = "und") -> float:
    return character_errors(reference, hypothesis, language).rate
