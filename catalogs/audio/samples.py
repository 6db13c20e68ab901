"""Waveforms, and the one rule from seconds to samples."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from catalogs.clip import Seconds

Waveform = NDArray[np.float32]  # [samples]
Frames = NDArray[np.float32]  # [samples, channels]

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000
# Floats may pass full scale, and some programs give them the range of integers. More is garbage.
LARGEST_SAMPLE = 2.0**31


def to_samples(seconds: Seconds, rate: int) -> int:
    """The nearest sample, halves rounding up whatever floating point did to them."""
    return math.floor(round(seconds * rate, 4) + 0.5)


def join(blocks: Iterable[Waveform]) -> Waveform:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros(0, np.float32)])


def reblock(blocks: Iterable[NDArray[np.float32]], size: int) -> Iterator[NDArray[np.float32]]:
    """The same samples in blocks of `size`, the last one shorter."""
    parts: list[NDArray[np.float32]] = []
    held = 0
    for block in blocks:
        while held + len(block) >= size:
            yield join([*parts, block[: size - held]])
            block, parts, held = block[size - held :], [], 0
        if len(block):
            parts.append(block)
            held += len(block)
    if parts:
        yield join(parts)
