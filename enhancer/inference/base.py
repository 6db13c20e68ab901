"""What `enhancer.load` returns, and the two enhancers that need no network."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from catalogs.audio.samples import HIGHEST_RATE, LARGEST_SAMPLE, LOWEST_RATE, join
from configs.errors import SpeechwashError
from configs.user_code import UserFunction
from enhancer.inference.chunking import join_chunks, overlapping_chunks


class UnusableAudio(SpeechwashError, ValueError):
    """The samples or their rate cannot be enhanced."""


class ModelError(SpeechwashError):
    """A model cannot be loaded, or cannot do what was asked of it."""


class FunctionFailed(ModelError):
    """The user's model raised an error, or returned no waveform."""

    index = 0  # Of the clip, among those given to `enhance_many`.


def checked_rate(sample_rate: int) -> int:
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE or sample_rate != int(sample_rate):
        raise UnusableAudio(
            f"The sample rate must be a whole number from {LOWEST_RATE} to {HIGHEST_RATE} Hz, "
            f"not {sample_rate}."
        )
    return int(sample_rate)


def checked_samples(waveform: np.ndarray) -> np.ndarray:
    samples = np.asarray(waveform)
    if samples.ndim != 1:
        raise UnusableAudio(f"Audio must be mono, shaped [samples], not {list(samples.shape)}.")
    if samples.dtype.kind != "f":
        raise UnusableAudio(f"Samples must be floats from -1 to 1, not {samples.dtype}.")
    peak = float(np.abs(samples).max(initial=0))
    if not np.isfinite(peak):
        raise UnusableAudio("The audio holds samples that are NaN or infinite.")
    if peak > LARGEST_SAMPLE:
        raise UnusableAudio(f"The audio holds a sample of {peak:.3g}, and full scale is 1.")
    return samples.astype(np.float32, copy=False)


class Enhancer:
    """Passes audio through, as `--model none`. Every other model overrides `_restore`."""

    def __init__(self, name: str, digest: str) -> None:
        self.name = name
        self.digest = digest

    def enhance(self, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
        """Float32 [samples] -> the same length, rate, alignment and speech level."""
        return join(self.enhance_blocks([waveform], sample_rate))

    def enhance_blocks(
        self, blocks: Iterable[np.ndarray], sample_rate: int
    ) -> Iterator[np.ndarray]:
        """`enhance` for a recording of any length, in memory that does not grow with it."""
        return self._restore(map(checked_samples, blocks), checked_rate(sample_rate))

    def enhance_many(self, clips: Sequence[tuple[np.ndarray, int]]) -> list[np.ndarray]:
        """`enhance` for each (waveform, sample rate). No clip's result depends on the others."""
        return [self.enhance(*clip) for clip in clips]

    def stream(self, sample_rate: int) -> Any:
        raise ModelError(f"'{self.name}' is not causal, so it cannot stream. Use 'realtime'.")

    def _restore(self, blocks: Iterator[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
        return map(np.copy, blocks)


class FunctionEnhancer(Enhancer):
    """The user's own `function(waveform, sample_rate)`. It gets up to ten minutes at once."""

    CHUNK_SECONDS = 600

    def __init__(self, code: UserFunction) -> None:
        # The module's text stands in for weights, so that editing it counts as a change of model.
        super().__init__(code.name, hashlib.sha256(code.name.encode() + code.text).hexdigest())
        self._code, self.function = code, code.load()

    def enhance_many(self, clips: Sequence[tuple[np.ndarray, int]]) -> list[np.ndarray]:
        results: list[np.ndarray] = []
        try:
            for clip in clips:
                results.append(self.enhance(*clip))
        except FunctionFailed as error:
            error.index = len(results)
            raise
        return results

    def _restore(self, blocks: Iterator[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
        chunks = overlapping_chunks(blocks, self.CHUNK_SECONDS * sample_rate, sample_rate)
        return join_chunks((self._call(chunk, sample_rate) for chunk in chunks), sample_rate)

    def _call(self, chunk: np.ndarray, sample_rate: int) -> np.ndarray:
        try:
            # A copy, since a function that works in place would spoil the guard's original.
            returned = self.function(chunk.copy(), sample_rate)
        except (Exception, SystemExit) as error:
            raise FunctionFailed(f"{self.name} raised {self._code.explain(error)}") from error
        try:
            result = np.asarray(returned, dtype=np.float32)
        except (TypeError, ValueError, RuntimeError):  # The last, for a tensor with a gradient.
            raise FunctionFailed(
                f"{self.name} returned a {type(returned).__name__}. It must return the waveform "
                "alone, as a NumPy array."
            ) from None
        if result.shape != chunk.shape:
            raise FunctionFailed(
                f"{self.name} returned shape {list(result.shape)} for {list(chunk.shape)}. "
                "It must keep the length."
            )
        return result
