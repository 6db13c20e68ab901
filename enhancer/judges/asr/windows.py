"""Whisper pays for 30 s at a time: long clips are cut to fit, and short ones share a window."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from catalogs.clip import Seconds
from enhancer.judges import vad
from enhancer.judges.asr.transcript import Word

RATE = vad.RATE
LONGEST = 30 * RATE
GAP = RATE * 3 // 5  # Of silence, between the clips of a window.
MOST_IN_A_WINDOW = 12
FAINTEST_SPEECH = 0.3  # The VAD's probability, which some frame must reach.


@dataclass
class Piece:
    """A clip, or up to 30 s of a longer one, and what was heard in it."""

    audio: np.ndarray
    speech: np.ndarray
    offset: Seconds
    language: str | None
    words: list[tuple[Word, list[float]]] = field(default_factory=list)  # With log-probabilities.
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
            piece.audio = part * (0.5 / peak)  # So that no clip is drowned by its neighbours.
        else:
            piece.rejected = "no speech"
        yield piece
        if is_last:
            return
        start = end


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


def pack_windows(pieces: list[Piece]) -> list[list[Piece]]:
    """First fit, longest first, one language to a window."""
    windows: list[list[Piece]] = []
    filling: dict[str | None, list[list[Piece]]] = {}
    for piece in sorted(pieces, key=lambda piece: -len(piece.audio)):
        candidates = filling.setdefault(piece.language, [])
        for window in candidates:
            if sum(len(other.audio) + GAP for other in window) + len(piece.audio) <= LONGEST - RATE:
                break
        else:
            window = []
            windows.append(window)
            candidates.append(window)
        window.append(piece)
        candidates[:] = [other for other in candidates[-64:] if len(other) < MOST_IN_A_WINDOW]
    return windows


def share_out(words: list[tuple[Word, list[float]]], window: list[Piece]) -> None:
    """Give each word to the piece in which it ends: its start is often drawn into a gap."""
    lengths = np.array([len(piece.audio) for piece in window]) / RATE
    starts = np.cumsum([0, *(lengths[:-1] + GAP / RATE)])
    for piece in window:
        piece.words = []
    for word, scores in words:
        index = int(np.searchsorted(starts[1:], word.end))
        start, end = np.clip(np.array([word.start, word.end]) - starts[index], 0, lengths[index])
        window[index].words.append((_fit(word.text, start, end, window[index].speech), scores))


def _fit(text: str, start: Seconds, end: Seconds, speech: np.ndarray) -> Word:
    """Attention gives pauses to the words beside them: keep the longest stretch of speech."""
    first = int(start / vad.FRAME_SECONDS)
    if stretches := vad.runs(speech[first : int(end / vad.FRAME_SECONDS) + 1] >= vad.OFFSET):
        low, high = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
        start = max(start, (first + low - 1) * vad.FRAME_SECONDS)
        end = min(end, (first + high) * vad.FRAME_SECONDS)
    return Word(text, round(float(start), 3), round(float(end), 3))


def in_doubt(window: list[Piece]) -> Iterator[Piece]:
    """Those to read again, alone. A piece that got no words may have lost them to a neighbour."""
    for index, piece in enumerate(window):
        nearby = window[max(0, index - 1) : index + 2]
        if not _is_covered(piece) or not all(other.words for other in nearby):
            yield piece


def _is_covered(piece: Piece) -> bool:
    """Whisper sometimes skips a sentence of a shared window, or stops at a change of speaker."""
    if piece.rejected or not piece.words:
        return False
    unexplained = piece.speech >= vad.ONSET
    for word, _ in piece.words:
        first = int(max(word.start, word.end - 1.2) / vad.FRAME_SECONDS)
        unexplained[first : int(word.end / vad.FRAME_SECONDS) + 1] = False
    skipped = max((end - start for start, end in vad.runs(unexplained)), default=0)
    crammed = sum(word.end - word.start < 0.03 for word, _ in piece.words)
    return skipped * vad.FRAME_SECONDS < 0.7 and crammed <= 1 + len(piece.words) // 8
