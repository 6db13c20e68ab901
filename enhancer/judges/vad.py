"""Where there is speech, by Silero VAD."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from catalogs.audio.resample import resample_blocks
from catalogs.audio.samples import join, reblock
from catalogs.clip import Seconds
from enhancer.judges.pretrained import package_file

RATE = 16000
FRAME = 512
CONTEXT = 64  # Samples of the frame before, which the model hears too.
FRAME_SECONDS = FRAME / RATE
ONSET, OFFSET = 0.5, 0.35  # Speech begins above the one, and lasts until it falls under the other.
BLOCK_FRAMES = 256
# The model misses quiet talkers, so each frame is heard as if the loudest frame within this
# many on either side were at an ordinary level.
LEVEL_REACH = 48
LEVEL = 0.1
MAX_GAIN = 300.0


def speech_probabilities(waveform: np.ndarray, rate: int) -> np.ndarray:
    """One for each 32 ms."""
    return join(stream_probabilities([waveform], rate))


def stream_probabilities(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """The same values in flat memory, however the audio is divided into blocks."""
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    context, earlier = np.zeros(CONTEXT, np.float32), np.zeros(LEVEL_REACH, np.float32)
    for block in reblock(resample_blocks(blocks, rate, RATE), BLOCK_FRAMES * FRAME):
        audio = np.concatenate([context, block, np.zeros(-len(block) % FRAME, np.float32)])
        frames = sliding_window_view(audio, CONTEXT + FRAME)[::FRAME]
        levels = np.concatenate([earlier, frames.std(axis=1)])
        loudest = sliding_window_view(np.pad(levels, (0, LEVEL_REACH)), 2 * LEVEL_REACH + 1).max(1)
        gains = LEVEL / np.maximum(loudest, LEVEL / MAX_GAIN)
        probabilities, hidden, cell = _session().run(
            ["speech_probs", "hn", "cn"], {"input": frames * gains[:, None], "h": hidden, "c": cell}
        )
        context, earlier = audio[-CONTEXT:], levels[-LEVEL_REACH:]
        yield probabilities.reshape(-1)


def speech_spans(
    probabilities: np.ndarray, min_pause: Seconds = 0.1, min_speech: Seconds = 0.09
) -> list[tuple[Seconds, Seconds]]:
    spans: list[tuple[Seconds, Seconds]] = []
    for first, last in runs(probabilities >= OFFSET):
        certain = probabilities[first:last] >= ONSET
        if certain.any():
            start, end = (first + int(certain.argmax())) * FRAME_SECONDS, last * FRAME_SECONDS
            if spans and start - spans[-1][1] < min_pause:
                start = spans.pop()[0]
            spans.append((start, end))
    return [(start, end) for start, end in spans if end - start >= min_speech]


def seconds_of_speech(probabilities: np.ndarray) -> Seconds:
    return np.count_nonzero(probabilities >= ONSET) * FRAME_SECONDS


def runs(mask: np.ndarray) -> list[list[int]]:
    """The start and end index of each unbroken stretch of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


@functools.cache
def _session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    # Importing silero_vad would set torch to one thread for the whole process.
    path = package_file("silero_vad", "data", "silero_vad_16k_sequence.onnx")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
