"""How loud a waveform is, frame by frame."""

import numpy as np


def frame_levels(waveform: np.ndarray, frame: int) -> np.ndarray:
    """The level in dBFS of each whole frame of `frame` samples."""
    frames = waveform[: len(waveform) // frame * frame].reshape(-1, frame)
    return 10 * np.log10(frames.var(axis=1) + 1e-12)
