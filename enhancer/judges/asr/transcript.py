"""What the recogniser heard."""

from dataclasses import dataclass

import numpy as np

from catalogs.clip import Seconds

NO_SPEECH = "no speech"  # Why a clip was not read at all.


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
    detected: str = "und"  # The language that it sounded like, whichever it was read in.
    detected_probability: float = 0.0


@dataclass(frozen=True)
class Likelihood:
    """Of a given text, token by token."""

    log_probabilities: np.ndarray
    is_whole: bool  # If so, the last is that of the text's end.
