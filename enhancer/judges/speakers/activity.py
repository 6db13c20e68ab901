"""Speech, overlap and changes of speaker, frame by frame, by pyannote's segmentation 3.0."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from enhancer.judges.pretrained import ModelUnavailable, fetch_pretrained, open_onnx
from enhancer.judges.vad import RATE

PYANNOTE = "onnx-community/pyannote-segmentation-3.0", "733a93b6473d019a773298e08cefa686894b1854"
_FILE = "onnx/model.onnx"

FRAME = 270  # Samples.
FIRST_EDGE = 360  # A frame hears 991 samples, and stands for the 270 in their middle.
WINDOW = 10 * RATE  # What the model was trained on.
_WINDOW_FRAMES = 589
HOP_FRAMES = 148  # So that each frame is heard in four windows.
# Its classes: nobody, each of three speakers alone, and each pair. A window numbers its own.
_ALONE, _TOGETHER = slice(1, 4), slice(4, 7)
_COMPARED = 20  # Frames of speech on each side of a possible change.


@dataclass(frozen=True)
class Activity:
    """Probabilities, each [frames]."""

    speech: np.ndarray
    overlap: np.ndarray
    change: np.ndarray  # That the last speaker before this frame is not the next one.


def fetch_turn_model(name: str = "pyannote") -> Path:
    if name == "pyannote":
        return fetch_pretrained(*PYANNOTE, weights=[_FILE]) / _FILE
    if not (path := Path(name).expanduser()).is_file():
        raise ModelUnavailable(f"The turn model {name} is neither pyannote nor a file.")
    return path


class TurnModel:
    """`pyannote`, or an ONNX file of it."""

    def __init__(self, name: str = "pyannote") -> None:
        self._session = session = open_onnx(fetch_turn_model(name))
        (given, *others), shape = session.get_inputs(), session.get_outputs()[0].shape
        if others or len(given.shape) != 3 or shape[2:] != [7]:
            raise ModelUnavailable(f"{name} is not an export of pyannote's segmentation 3.0.")
        self._input = given.name

    def activity(self, audio: np.ndarray) -> Activity:
        """Of audio at 16 kHz. Windows are averaged, each trusted most in its middle."""
        frames = -(-len(audio) // FRAME)
        last = max(frames - _WINDOW_FRAMES, 0)
        audio = np.pad(audio, (0, last * FRAME + WINDOW - len(audio) + FRAME))
        sums, weights = np.zeros((2, 3, last + _WINDOW_FRAMES))
        taper = np.hamming(_WINDOW_FRAMES)
        for first in [*range(0, last, HOP_FRAMES), last]:
            window = audio[None, None, first * FRAME : first * FRAME + WINDOW]
            classes = np.exp(self._session.run(None, {self._input: window})[0][0])
            change, is_known = _changes(classes)
            trust = np.stack([taper, taper, taper * is_known])
            values = np.stack([1 - classes[:, 0], classes[:, _TOGETHER].sum(axis=1), change])
            sums[:, first : first + _WINDOW_FRAMES] += trust * values
            weights[:, first : first + _WINDOW_FRAMES] += trust
        # Across a silence that no window spans, a change is as likely as not.
        means = np.divide(sums, weights, out=np.full_like(sums, 0.5), where=weights > 0)
        return Activity(*means[:, :frames])


def _changes(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How the speakers before and after each frame differ, and whether there are any on both sides.

    Silence and overlap are skipped. The result does not depend on how speakers are numbered.
    """
    is_alone = classes[:, _ALONE].sum(axis=1) > 0.5
    totals = np.cumsum(np.r_[np.zeros((1, 3)), classes[is_alone, _ALONE]], axis=0)
    here = np.cumsum(is_alone) - is_alone
    before = totals[here] - totals[np.maximum(here - _COMPARED, 0)]
    after = totals[np.minimum(here + _COMPARED, len(totals) - 1)] - totals[here]
    norms = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    return 1 - (before * after).sum(axis=1) / np.maximum(norms, 1e-9), norms > 0
