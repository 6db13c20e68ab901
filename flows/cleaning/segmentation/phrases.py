"""The speech between a recording's pauses, found in one pass and in flat memory."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from catalogs.audio.decode import UnreadableAudio, stream_audio
from catalogs.audio.levels import frame_levels
from catalogs.audio.resample import resample_blocks
from catalogs.audio.samples import to_samples
from catalogs.clip import AudioRef, Seconds
from enhancer.judges import vad

SHORTEST_PAUSE: Seconds = 0.15  # Shorter silences also occur inside words.
LEAD: Seconds = 0.15  # Of the pause on each side, in the audio that comes with a phrase.
_HELD_FRAMES = 2_000
_DIP = 35  # dB under the speech nearby. The VAD is slow to let go, and bridges such dips.
_NEARBY = 10  # Frames.


@dataclass(frozen=True)
class Phrase:
    start: Seconds
    end: Seconds
    lead: Seconds = 0.0  # How long before `start` the audio that comes with it begins.

    @property
    def duration(self) -> Seconds:
        return self.end - self.start


class Phrases:
    """Each phrase with its audio at the VAD's rate. A damaged file ends the pass early."""

    def __init__(
        self, audio: AudioRef, longest: Seconds, on_progress: Callable[[Seconds], None]
    ) -> None:
        self._audio, self._longest, self._on_progress = audio, longest, on_progress
        self.duration: Seconds = 0.0  # Of what has been decoded so far.
        self.damage: str | None = None

    def __iter__(self) -> Iterator[tuple[Phrase, np.ndarray]]:
        audio = speech = np.zeros(0, np.float32)
        first = 0  # The frame of the recording at which these two begin.
        decoded: list[np.ndarray] = []
        for more in vad.stream_probabilities(self._decode(decoded), vad.RATE):
            audio, speech = np.concatenate([audio, *decoded]), np.concatenate([speech, more])
            decoded.clear()
            if len(speech) >= _HELD_FRAMES:
                found = self._find(audio, speech)
                # The last phrase may go on, so it waits for the next round.
                resume = len(speech) - 32
                if found and found[-1][1] > resume:
                    resume = max(found[-1][0] - 8, found[-2][1] if len(found) > 1 else 0)
                yield from _with_audio(found, audio, first, resume)
                audio, speech, first = audio[resume * vad.FRAME :], speech[resume:], first + resume
        if len(speech):
            yield from _with_audio(self._find(audio, speech), audio, first, len(speech))

    def _decode(self, decoded: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Blocks for the VAD, each also left in `decoded`."""
        samples = 0
        try:
            rate, blocks = stream_audio(self._audio)
            for block in resample_blocks(blocks, rate, vad.RATE):
                samples += len(block)
                self.duration = samples / vad.RATE
                self._on_progress(self.duration)
                decoded.append(block)
                yield block
        except UnreadableAudio as error:
            self.damage = error.reason

    def _find(self, audio: np.ndarray, speech: np.ndarray) -> list[tuple[int, int]]:
        """Phrases as ranges of frames. One that is too long is split where it is quietest."""
        levels = frame_levels(np.pad(audio, (0, vad.FRAME)), vad.FRAME)[: len(speech)]
        loudest = sliding_window_view(np.pad(levels, _NEARBY, "edge"), 2 * _NEARBY + 1).max(axis=1)
        heard = np.where(levels < loudest - _DIP, 0, speech)
        smooth = np.convolve(np.pad(levels, 1, "edge"), np.ones(3), "valid")
        most, found = int(self._longest / vad.FRAME_SECONDS), []
        for span in vad.speech_spans(heard, min_pause=SHORTEST_PAUSE):
            start, end = (round(time / vad.FRAME_SECONDS) for time in span)
            while end - start > most:
                low, high = start + most // 3, min(start + most, end - most // 4)
                found.append((start, start := low + int(smooth[low:high].argmin())))
            found.append((start, end))
        return found


def _with_audio(
    found: list[tuple[int, int]], audio: np.ndarray, first: int, until: int
) -> Iterator[tuple[Phrase, np.ndarray]]:
    lead = to_samples(LEAD, vad.RATE)
    middles = [(a[1] + b[0]) * vad.FRAME // 2 for a, b in itertools.pairwise(found)]
    limits = [0, *middles, len(audio)]
    for index, (start, end) in enumerate(found):
        if end <= until:
            low = max(start * vad.FRAME - lead, limits[index])
            high = min(end * vad.FRAME + lead, limits[index + 1])
            begins, ends = ((first + frame) * vad.FRAME_SECONDS for frame in (start, end))
            yield Phrase(begins, ends, (start * vad.FRAME - low) / vad.RATE), audio[low:high]
