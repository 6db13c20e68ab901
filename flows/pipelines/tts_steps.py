"""The steps of the TTS experiment, each with a progress bar. They need no Prefect."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from configs.errors import import_extra
from configs.tts import TtsSettings
from enhancer.judges.asr.recogniser import fetch_recogniser
from flows.runtime.progress import progress_bar
from tts_eval.codecs.loading import find_nemo_file, load_codec
from tts_eval.data.encoding import encode_arm
from tts_eval.data.pairing import Corpus
from tts_eval.data.preparing import prepare
from tts_eval.experiment import Experiment
from tts_eval.files import Progress
from tts_eval.magpie.models import ArmModels
from tts_eval.magpie.synthesis import ArmSynthesis
from tts_eval.report.page import write_report
from tts_eval.scoring.judging import find_speaker_encoder
from tts_eval.scoring.results import score_experiment


def check(settings: TtsSettings) -> None:
    """Fail now, and not after days of training, if something cannot be loaded."""
    if not find_spec("nemo"):  # Importing it takes ten seconds, which a finished run is spared.
        import_extra("nemo", "tts")
    load_codec(settings.codec, settings.device)
    fetch_recogniser(settings.judges.recogniser)
    if settings.model.checkpoint:
        find_nemo_file(settings.model.checkpoint)
    if isinstance(reason := find_speaker_encoder(settings), str):
        print(f"SpkSim will be missing. {reason}", file=sys.stderr)


def pair(corpora: Sequence[Corpus], out: Path, settings: TtsSettings) -> list[str]:
    """Returns the arms."""
    with _progress("Pairing") as progress:
        return prepare(corpora, out, settings, progress).arms


def encode(out: Path, settings: TtsSettings, arm: str) -> None:
    with _progress(f"Encoding {arm}") as progress:
        encode_arm(Experiment(out, settings), arm, progress)


def train(out: Path, settings: TtsSettings, arm: str, seed: int, redo: bool = False) -> None:
    with _progress(f"Training {arm}, seed {seed}") as progress:
        ArmModels(Experiment(out, settings), arm).train(seed, redo, progress)


def synthesise(out: Path, settings: TtsSettings, arm: str, seed: int) -> None:
    with _progress(f"Synthesising {arm}, seed {seed}") as progress:
        ArmSynthesis(Experiment(out, settings), arm).synthesise(seed, progress)


def score(out: Path, settings: TtsSettings) -> dict[str, Any]:
    with _progress("Scoring") as progress:
        return score_experiment(Experiment(out, settings), progress)


def report(out: Path, settings: TtsSettings) -> Path:
    return write_report(Experiment(out, settings))


@contextlib.contextmanager
def _progress(label: str) -> Iterator[Progress]:
    with progress_bar(label) as bar:
        yield bar.update
