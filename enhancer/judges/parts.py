"""Scoring long audio with a measure that was made for single sentences."""

import math
from collections.abc import Callable

import numpy as np

from configs.errors import SpeechwashError

LONGEST_PART = 30  # Seconds.


class Unscorable(SpeechwashError):
    """The metric has no value for this clip."""


def equal_parts(waveform: np.ndarray, rate: int) -> list[np.ndarray]:
    return np.array_split(waveform, max(1, math.ceil(len(waveform) / rate / LONGEST_PART)))


def mean_over_parts(measure: Callable[..., float], rate: int, *waveforms: np.ndarray) -> float:
    """Parts that have no value, such as silent ones, are left out."""
    values, failures = [], []
    for parts in zip(*(equal_parts(waveform, rate) for waveform in waveforms), strict=True):
        try:
            values.append(measure(*parts))
        except Unscorable as error:
            failures.append(error)
    if not values:
        raise failures[0]
    return float(np.mean(values))


def check_length(waveform: np.ndarray, rate: int, shortest: float) -> None:
    if len(waveform) < shortest * rate:
        raise Unscorable(f"the clip is shorter than {shortest} s")
