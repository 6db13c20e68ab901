"""A recording as short stretches that each hold one voice, or an overlap. One pass, flat memory."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.signal import find_peaks

from catalogs.audio.levels import frame_levels
from catalogs.audio.samples import reblock
from catalogs.clip import Seconds
from enhancer.judges.speakers.activity import FIRST_EDGE, FRAME, HOP_FRAMES, Activity, TurnModel
from enhancer.judges.speakers.encoder import SpeakerEncoder
from enhancer.judges.vad import RATE, runs

_SPEECH, _OVERLAP, _CHANGE = 0.5, 0.2, 0.25  # Probabilities.
# In frames of 17 ms.
_CHUNK, _CONTEXT = 48 * HOP_FRAMES, 2 * HOP_FRAMES
_LEAST = 9
# The turn model misses some changes. They show in the embeddings of a word or three at a time.
_SHORTEST, _LONGEST = 15, 72
_PAUSE = 25  # dB under the speech on both sides.
_NEARBY = 120


@dataclass(frozen=True)
class Stretch:
    start: Seconds
    end: Seconds
    voice: np.ndarray | None = None  # Its embedding. None: two people speak at once.
    change: float = 0.5  # The probability that the stretch before it is someone else's.
    loud: Seconds = 0.0  # How much of it is neither a pause nor a breath.


def find_stretches(
    blocks: Iterable[np.ndarray], turn_model: TurnModel, encoder: SpeakerEncoder
) -> Iterator[Stretch]:
    """In order of time, from audio at 16 kHz."""
    context = _CONTEXT * FRAME
    before = np.zeros(0, np.float32)
    chunks = itertools.chain(reblock(blocks, _CHUNK * FRAME), [before])
    for number, (chunk, following) in enumerate(itertools.pairwise(chunks)):
        audio = np.concatenate([before, chunk, following[:context]])
        activity, low = turn_model.activity(audio), len(before) // FRAME
        origin = (number * _CHUNK - low) * FRAME
        levels = frame_levels(np.pad(audio[FIRST_EDGE:], (0, 3 * FRAME)), FRAME)
        is_loud = levels > maximum_filter1d(levels, 2 * _NEARBY) - _PAUSE
        for first, last, is_overlap in _divide(activity, levels, low, low + len(chunk) // FRAME):
            start, end = (frame * FRAME + FIRST_EDGE for frame in (first, last))
            times = (origin + start) / RATE, (origin + end) / RATE
            if is_overlap:
                yield Stretch(*times)
            elif audio[start:end].any():
                change = activity.change[max(first - _LEAST, 0) : first + _LEAST].max()
                loud = max(int(is_loud[first:last].sum()), 1) * FRAME / RATE
                yield Stretch(*times, encoder.embed_speech(audio[start:end]), float(change), loud)
        before = chunk[-context:]


def _divide(
    activity: Activity, levels: np.ndarray, low: int, high: int
) -> list[tuple[int, int, bool]]:
    """Ranges of frames between these two, and whether each is an overlap."""
    together = activity.overlap[low:high] > _OVERLAP
    alone = (activity.speech[low:high] > _SPEECH) & ~together
    peaks = find_peaks(activity.change, _CHANGE, distance=2 * _LEAST, prominence=0.1)[0] - low
    levels = np.convolve(levels, np.ones(5) / 5, "same")[low:high]
    found = [(first, last, True) for first, last in runs(together) if last - first > 2]
    for first, last in runs(alone):
        inner = peaks[(peaks >= first + _LEAST) & (peaks <= last - _LEAST)].tolist()
        for start, end in itertools.pairwise([first, *inner, last]):
            if end - start >= _LEAST:
                found += [(*part, False) for part in _between_dips(levels, start, end)]
    return sorted((low + first, low + last, kind) for first, last, kind in found)


def _between_dips(levels: np.ndarray, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split at the quietest frame, while that is a pause or the range is too long."""
    waiting = [(start, end)]
    while waiting:
        start, end = waiting.pop()
        if end - start > 2 * _SHORTEST:
            dip = start + _SHORTEST + int(levels[start + _SHORTEST : end - _SHORTEST].argmin())
            depth = min(levels[start:dip].max(), levels[dip:end].max()) - levels[dip]
            if end - start > _LONGEST or depth > _PAUSE:
                waiting += [(start, dip), (dip, end)]
                continue
        yield start, end
