"""Every clip's codes, computed once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from catalogs.audio import storage
from tts_eval.clips import PairedClip
from tts_eval.codecs.codec import Codes
from tts_eval.codecs.loading import load_codec
from tts_eval.data.audio import usable_audio
from tts_eval.experiment import Experiment
from tts_eval.files import ExperimentError, Progress, chunks, fingerprint, write_arrays


def encode_arm(experiment: Experiment, arm: str, progress: Progress) -> None:
    """A clip that cannot be used gets no frames."""
    settings, done = experiment.settings, 0
    for chunk in chunks(experiment.clips):
        path = _cache_file(experiment, arm, chunk)
        if not path.is_file():
            codec = load_codec(settings.codec, settings.device)
            nothing = np.zeros(0, np.float32), codec.shape.sample_rate
            audio = [usable_audio(clip.audio[arm], settings.data) or nothing for clip in chunk]
            save_codes(path, codec.encode(audio))
        progress(done := done + len(chunk), len(experiment.clips))


def encoded_arm(experiment: Experiment, arm: str) -> dict[str, Codes]:
    """By clip id."""
    codes: dict[str, Codes] = {}
    for chunk in chunks(experiment.clips):
        path = _cache_file(experiment, arm, chunk)
        if not path.is_file():
            raise ExperimentError(
                f"The {arm} audio has changed, or is not encoded yet. Run `speechwash tts encode`."
            )
        codes.update(zip((clip.id for clip in chunk), load_codes(path), strict=True))
    return codes


def save_codes(path: Path, clips: Sequence[Codes]) -> None:
    joined = np.concatenate(clips, axis=1)
    narrow = joined.astype(np.min_scalar_type(joined.max(initial=0)))
    write_arrays(path, codes=narrow, ends=np.cumsum([codes.shape[1] for codes in clips]))


def load_codes(path: Path) -> list[Codes]:
    with np.load(path) as saved:
        return np.split(saved["codes"].astype(np.int32), saved["ends"][:-1], axis=1)


def _cache_file(experiment: Experiment, arm: str, clips: Sequence[PairedClip]) -> Path:
    settings = experiment.settings
    audio = [(clip.id, storage.fingerprint(clip.audio[arm])) for clip in clips]
    key = fingerprint(settings.codec, settings.data.min_seconds, settings.data.max_seconds, audio)
    return experiment.work / "codes" / arm / f"{key}.npz"
