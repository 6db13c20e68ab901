"""Training examples. A draw depends on the seed and the texts alone, so arms get the same."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from enhancer.judges.text.normalise import normalise

_LENGTH_BUCKETS = 8
_JOIN_ATTEMPTS = 20


@dataclass(frozen=True)
class Utterance:
    text: str
    language: str
    speaker: str
    codes: np.ndarray  # [codebooks, frames]


@dataclass(frozen=True)
class TtsExample:
    text: str
    context: np.ndarray  # [codebooks, context frames]
    codes: np.ndarray  # [codebooks, frames]


def fit_context(codes: np.ndarray, frames: int, position: float = 0.5) -> np.ndarray:
    """Exactly `frames` frames: a longer clip is cut at `position`, and a shorter one repeated."""
    start = int(position * max(codes.shape[1] - frames + 1, 0))
    return codes.take(np.arange(start, start + frames), axis=1, mode="wrap")


class ExampleSampler:
    def __init__(
        self,
        utterances: Sequence[Utterance],
        context_frames: int,
        join: int = 1,
        test_sentences: Collection[str] = (),
    ) -> None:
        """Joining never makes one of `test_sentences`."""
        self._utterances, self._context_frames = utterances, context_frames
        self._join, self._test_sentences = join, test_sentences
        self._by_speaker = defaultdict(list)
        for index, utterance in enumerate(utterances):
            self._by_speaker[utterance.speaker].append(index)

    def draw(self, size: int, rng: np.random.Generator) -> list[TtsExample]:
        """Examples of like length, so that little of a batch is padding."""
        if self._join > 1:
            count = int(rng.integers(self._join)) + 1
            firsts = rng.integers(len(self._utterances), size=size)
            return [self._example(self._string(first, count, rng), rng) for first in firsts]
        pool = rng.integers(len(self._utterances), size=size * _LENGTH_BUCKETS)
        ordered = sorted(pool, key=lambda index: len(self._utterances[index].text))
        start = rng.integers(_LENGTH_BUCKETS) * size
        return [self._example([index], rng) for index in ordered[start : start + size]]

    def _string(self, first: int, count: int, rng: np.random.Generator) -> list[int]:
        language = self._utterances[first].language
        for _ in range(_JOIN_ATTEMPTS):
            parts = [first, *(self._other(first, rng) for _ in range(count - 1))]
            if normalise(self._text(parts), language) not in self._test_sentences:
                return parts
        return [first]

    def _example(self, parts: Sequence[int], rng: np.random.Generator) -> TtsExample:
        context = self._codes([self._other(parts[0], rng) for _ in range(self._join)])
        context = fit_context(context, self._context_frames, rng.random())
        return TtsExample(self._text(parts), context, self._codes(parts))

    def _other(self, index: int, rng: np.random.Generator) -> int:
        peers = self._by_speaker[self._utterances[index].speaker]
        drawn = peers[rng.integers(max(len(peers) - 1, 1))]
        return peers[-1] if drawn == index else drawn

    def _text(self, parts: Sequence[int]) -> str:
        return " ".join(self._utterances[index].text for index in parts)

    def _codes(self, parts: Sequence[int]) -> np.ndarray:
        return np.concatenate([self._utterances[index].codes for index in parts], axis=1)
