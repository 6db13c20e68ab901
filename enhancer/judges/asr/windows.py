"""Whisper reads 30 s at a time, so longer clips are cut to fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from catalogs.clip import Seconds
from enhancer.judges import vad
from enhancer.judges.asr.transcript import NO_SPEECH, Word

RATE = vad.RATE
LONGEST = 30 * RATE
FAINTEST_SPEECH = 0.3  # The VAD's probability, which some frame must reach.


@dataclass
class Piece:
    """A clip, or up to 30 s of a longer one, and what was heard in it."""

    audio: np.ndarray
    speech: np.ndarray
    offset: Seconds
    language: str | None
    words: list[tuple[Word, list[float]]] = field(default_factory=list)  # With log-probabilities.
    detected: tuple[str, float] = ("und", 0.0)  # The language that it sounds like, and the odds.
    rejected: str | None = None
    overflows: bool = False  # Its text needs more tokens than Whisper writes at once.


def cut_to_fit(audio: np.ndarray, speech: np.ndarray, language: str | None) -> Iterator[Piece]:
    """At the surest pause in the second half of each window."""
    start, most = 0, LONGEST // vad.FRAME
    while True:
        is_last = len(audio) - start * vad.FRAME <= LONGEST
        end = start + most + 1
        if not is_last:
            end = _surest_pause(speech, start + most // 2, start + most)
        part, probabilities = audio[start * vad.FRAME : end * vad.FRAME], speech[start:end]
        piece = Piece(part, probabilities, start * vad.FRAME_SECONDS, language)
        peak = np.abs(part).max(initial=0)
        if 0 < peak < np.inf and probabilities.max(initial=0) >= FAINTEST_SPEECH:
            piece.audio = at_one_level(part)
        else:
            piece.rejected = NO_SPEECH
        yield piece
        if is_last:
            return
        start = end


def at_one_level(audio: np.ndarray) -> np.ndarray:
    """Whisper mishears very quiet audio."""
    peak = np.abs(audio).max(initial=0)
    return audio * (0.5 / peak) if peak else audio


def halve(piece: Piece) -> Iterator[Piece]:
    """At the surest pause of its middle half."""
    frames = len(piece.speech)
    middle = _surest_pause(piece.speech, frames // 4, 3 * frames // 4)
    for start, end in (0, middle), (middle, frames + 1):
        audio = piece.audio[start * vad.FRAME : end * vad.FRAME]
        (half,) = cut_to_fit(audio, piece.speech[start:end], piece.language)
        half.offset = piece.offset + start * vad.FRAME_SECONDS
        yield half


def _surest_pause(speech: np.ndarray, start: int, end: int) -> int:
    return start + 4 + int(np.convolve(speech[start:end], np.ones(9), "valid").argmin())


def fit_to_speech(word: Word, speech: np.ndarray) -> Word:
    """Attention gives pauses to the words beside them: keep the longest stretch of speech."""
    start, end = word.start, word.end
    first = int(start / vad.FRAME_SECONDS)
    if stretches := vad.runs(speech[first : int(end / vad.FRAME_SECONDS) + 1] >= vad.OFFSET):
        low, high = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
        start = max(start, (first + low - 1) * vad.FRAME_SECONDS)
        end = min(end, (first + high) * vad.FRAME_SECONDS)
    return Word(word.text, round(float(start), 3), round(float(end), 3))
