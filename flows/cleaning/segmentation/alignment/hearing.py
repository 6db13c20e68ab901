"""What the recogniser hears in each phrase of a long recording."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from rapidfuzz.distance import Levenshtein

from catalogs.clip import Seconds
from enhancer.judges.text.normalise import normalise, split_words
from enhancer.judges.vad import FRAME, RATE
from flows.cleaning.segmentation.phrases import Phrase

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser
    from enhancer.judges.asr.transcript import Word

LONGEST_PHRASE: Seconds = 25.0
_WINDOW: Seconds = 29.0
_OVERHANG: Seconds = 0.05  # How far a word's end may be timed into the next phrase's audio.
_WINDOWS_AT_ONCE = 16
_UNEXPLAINED: Seconds = 1.0  # Of speech without a word: Whisper skipped something.

Window = list[tuple[Phrase, np.ndarray]]


@dataclass
class Hearing:
    phrases: list[Phrase] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    languages: Counter[str] = field(default_factory=Counter)  # Phrases in each.


def hear(
    recogniser: "Recogniser", phrases: Iterable[tuple[Phrase, np.ndarray]], language: str
) -> Hearing:
    """Phrases are read in their order, for context. Only a few minutes of audio are held."""
    hearing, windows = Hearing(), _windows(phrases)
    while batch := list(itertools.islice(windows, _WINDOWS_AT_ONCE)):
        joined = [(np.concatenate([audio for _, audio in window]), RATE) for window in batch]
        speech = [np.ones(len(audio) // FRAME + 1, np.float32) for audio, _ in joined]
        transcripts = recogniser.read(joined, language, timed=True, speech=speech)
        doubtful: list[tuple[int, np.ndarray, str]] = []
        for window, transcript in zip(batch, transcripts, strict=True):
            for (phrase, audio), words in zip(
                window, _share(transcript.words, window), strict=True
            ):
                if _was_skipped(phrase, words):
                    doubtful.append((len(hearing.texts), audio, transcript.language))
                hearing.phrases.append(phrase)
                hearing.texts.append(" ".join(word.text for word in words))
                hearing.languages[transcript.language] += bool(words)
        again = recogniser.read(
            [(audio, RATE) for _, audio, _ in doubtful], [code for *_, code in doubtful]
        )
        for (index, *_), transcript in zip(doubtful, again, strict=True):
            if not hearing.texts[index]:
                _take_back(hearing.texts, index, transcript.text)
            hearing.texts[index] = transcript.text or hearing.texts[index]
    return hearing


def _take_back(texts: list[str], index: int, text: str) -> None:
    """The words of a phrase that seemed skipped may have been timed into the one beside it."""
    count, letters = len(split_words(text)), normalise(text)
    for at, edge in ((index - 1, slice(-count, None)), (index + 1, slice(count))):
        if count and 0 <= at < len(texts):
            words = split_words(texts[at])
            if Levenshtein.normalized_similarity(normalise(" ".join(words[edge])), letters) >= 0.6:
                del words[edge]
                texts[at] = " ".join(words)
                return


def _windows(phrases: Iterable[tuple[Phrase, np.ndarray]]) -> Iterator[Window]:
    window: Window = []
    samples = 0
    for phrase, audio in phrases:
        if window and samples + len(audio) > _WINDOW * RATE:
            yield window
            window, samples = [], 0
        window.append((phrase, audio))
        samples += len(audio)
    if window:
        yield window


def _share(words: Iterable["Word"], window: Window) -> list[list["Word"]]:
    """By where each word ends. Its start is of no use: Whisper counts the pause before it in."""
    limits = np.cumsum([len(audio) for _, audio in window[:-1]]) / RATE + _OVERHANG
    shares: list[list[Word]] = [[] for _ in window]
    for word in words:
        shares[limits.searchsorted(word.end)].append(word)
    return shares


def _was_skipped(phrase: Phrase, words: list["Word"]) -> bool:
    if not words:
        return phrase.duration > 0.25
    explained = sum(min(word.end - word.start, 0.3 + 0.1 * len(word.text)) for word in words)
    crammed = sum(word.end - word.start < 0.03 for word in words)
    return phrase.duration * 0.85 - explained > _UNEXPLAINED or crammed > 1 + len(words) // 8
