"""What the judges make of a set of audio files, one for each prompt. Each result is cached."""

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from catalogs.audio.decode import UnreadableAudio, read_audio
from configs.errors import MissingExtraError
from configs.tts import TtsSettings
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.judges.speakers.encoder import SpeakerEncoder, load_speaker_encoder
from tts_eval.clips import ORIGINAL
from tts_eval.codecs.codec import Audio, Codes
from tts_eval.codecs.loading import load_codec
from tts_eval.data.encoding import load_codes, save_codes
from tts_eval.experiment import Experiment
from tts_eval.files import chunks, fingerprint, read_json, write_arrays, write_json

Files = Sequence[Path]
T = TypeVar("T")

_LONGEST = 300.0  # Seconds. More is a synthesis that ran away.


def read_synthesis(path: Path) -> Audio | None:
    """None where it failed: the file is missing, unreadable, empty or silent."""
    with contextlib.suppress(UnreadableAudio):
        waveform, rate = read_audio(path, longest=_LONGEST)
        if waveform.any():
            return waveform, rate
    return None


def find_speaker_encoder(settings: TtsSettings) -> SpeakerEncoder | str:
    """The encoder, or why there is none."""
    if settings.judges.speaker_model is None:
        return "judges.speaker_model is not set."
    try:
        return load_speaker_encoder(settings.judges.speaker_model, settings.device)
    except (MissingExtraError, ModelUnavailable) as error:
        return str(error)


def _remembered(judge: Callable[["Judges", Files], T]) -> Callable[["Judges", Files], T]:
    """Each language's table asks again, and finding a cached result means reading every file."""

    def ask(judges: "Judges", files: Files) -> T:
        key = judge.__name__, *files
        if key not in judges.answers:
            judges.answers[key] = judge(judges, files)
        return judges.answers[key]

    return ask


class Judges:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._settings = experiment, experiment.settings
        self._real = experiment.audio_files("real", ORIGINAL)
        self.answers: dict[tuple[Any, ...], Any] = {}
        self.speaker_encoder = find_speaker_encoder(self._settings)

    @cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self._settings.judges.recogniser, self._settings.device)

    @cached_property
    def languages(self) -> list[str]:
        """To force on the recogniser. A corpus that names none has it from each real recording."""
        named = [prompt.language for prompt in self._experiment.prompts]
        if "und" not in named:
            return named
        detected = self._read(self._real, named)["languages"]
        return [
            found if name == "und" else name for name, found in zip(named, detected, strict=True)
        ]

    @_remembered
    def words(self, files: Files) -> list[str | None]:
        """None where the synthesis failed."""
        return self._read(files, self.languages)["texts"]

    @_remembered
    def voices(self, files: Files) -> np.ndarray | None:
        """Unit vectors, and zeros where the synthesis failed: its similarity to anyone is 0."""
        encoder = self.speaker_encoder
        if isinstance(encoder, str):
            return None
        path = self._cache("voices", files, encoder.name).with_suffix(".npz")
        if not path.is_file():
            vectors = [
                encoder.embed(*a) if (a := read_synthesis(f)) else np.zeros(1) for f in files
            ]
            write_arrays(path, voices=np.stack(np.broadcast_arrays(*vectors)))
        with np.load(path) as saved:
            return saved["voices"]

    @_remembered
    def codes(self, files: Files) -> list[Codes]:
        """A failed synthesis counts as silence, as long as the real recording."""
        path = self._cache("codes", [*files, *self._real], self._settings.codec).with_suffix(".npz")
        if not path.is_file():
            codec = load_codec(self._settings.codec, self._settings.device)
            codes = []
            for chunk in chunks(list(zip(files, self._real, strict=True))):
                codes += codec.encode([read_synthesis(f) or _silence(real) for f, real in chunk])
            save_codes(path, codes)
        return load_codes(path)

    def _read(self, files: Files, languages: Sequence[str]) -> dict[str, list]:
        judges = self._settings.judges
        model = judges.recogniser.model, judges.recogniser.revision
        path = self._cache("words", files, model, judges.vocabulary, languages).with_suffix(".json")
        if cached := read_json(path):
            return cached
        texts: list[str | None] = [None] * len(files)
        found = list(languages)
        for chunk in chunks(range(len(files))):
            audio = {i: clip for i in chunk if (clip := read_synthesis(files[i]))}
            forced = [languages[i] for i in audio]
            heard = self.recogniser.read(
                list(audio.values()), forced, exact=True, vocabulary=judges.vocabulary
            )
            for index, transcript in zip(audio, heard, strict=True):
                texts[index], found[index] = transcript.text, transcript.language
        reading: dict[str, list] = {"texts": texts, "languages": found}
        write_json(path, reading)
        return reading

    def _cache(self, kind: str, files: Files, *judge: object) -> Path:
        return self._experiment.work / "judged" / f"{kind}-{fingerprint(list(files), judge)}"


def _silence(like: Path) -> Audio:
    waveform, rate = read_audio(like)
    return np.zeros_like(waveform), rate
