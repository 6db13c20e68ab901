"""What the recogniser heard."""

from dataclasses import dataclass

from catalogs.clip import Seconds


@dataclass(frozen=True)
class Word:
    text: str
    start: Seconds
    end: Seconds


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str
    confidence: float  # The mean log-probability of a token.
    words: tuple[Word, ...] = ()
    rejected: str | None = None  # Why there is no text.
