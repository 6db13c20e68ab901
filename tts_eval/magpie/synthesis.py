"""Speaking the test sentences, once for each condition, seed and run."""

import functools
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from catalogs.audio.encode import flac_bytes
from catalogs.store.folder import OutputFolder
from catalogs.store.lock import lease
from tts_eval.clips import ORIGINAL
from tts_eval.codecs.codec import Codes
from tts_eval.codecs.loading import load_codec
from tts_eval.data.encoding import encoded_arm
from tts_eval.experiment import Condition, Experiment
from tts_eval.files import ExperimentError, Progress, chunks, fingerprint, read_json, write_json
from tts_eval.magpie.batches import fit_context
from tts_eval.magpie.models import ArmModels
from tts_eval.magpie.recipe import MAX_FRAMES

if TYPE_CHECKING:
    from tts_eval.magpie.adapter import Magpie

_RECORD = "run.json"


@dataclass(frozen=True)
class SynthesisRun:
    condition: Condition
    seed: int
    number: int


class ArmSynthesis:
    """What the models of one arm say."""

    def __init__(self, experiment: Experiment, arm: str) -> None:
        self._experiment, self._arm = experiment, arm
        self.models = ArmModels(experiment, arm)
        self._conditions = [c for c in experiment.conditions if c.training == arm]
        self._contexts, prompts = {}, experiment.prompts
        for name in experiment.arms:
            codes = encoded_arm(experiment, name)
            self._contexts[name] = [codes[str(prompt.context)] for prompt in prompts]
            if name == ORIGINAL:
                self._real_frames = [codes[prompt.id].shape[1] for prompt in prompts]

    def runs(self, seed: int) -> list[SynthesisRun]:
        count = self._experiment.settings.synthesis.runs
        return [
            SynthesisRun(condition, seed, n) for condition in self._conditions for n in range(count)
        ]

    def finished(self, run: SynthesisRun, model: Mapping[str, Any]) -> dict[str, Any] | None:
        """The run's record, if this model has made it with these settings."""
        record = read_json(self._experiment.folder.joinpath(*self.folder(run), _RECORD))
        return record if record and record["key"] == self._key(run, model) else None

    def folder(self, run: SynthesisRun) -> tuple[str, ...]:
        return self._experiment.run_folder(run.condition, run.seed, run.number)

    def synthesise(self, seed: int, progress: Progress) -> None:
        record = self.models.finished(seed)
        if record is None:
            raise ExperimentError(
                f"The {self._arm} model of seed {seed} is not trained with these settings. "
                "Run `speechwash tts train`."
            )
        runs = [run for run in self.runs(seed) if not self.finished(run, record)]
        if not runs:
            return
        with lease(OutputFolder(self._experiment.model_folder(self._arm, seed))):
            model = self.models.load(seed, record)
            for done, run in enumerate(runs):
                progress(done, len(runs))
                self._write(run, self._key(run, record), *self._speak(model, run))

    def _key(self, run: SynthesisRun, model: Mapping[str, Any]) -> str:
        settings = self._experiment.settings.synthesis.model_dump(exclude={"runs"})
        prompts = [(prompt.id, prompt.text) for prompt in self._experiment.prompts]
        contexts = self._contexts[run.condition.context]
        return fingerprint(model, settings, prompts, contexts, self._real_frames)

    def _speak(self, model: "Magpie", run: SynthesisRun) -> tuple[list[Codes], list[int]]:
        """Each prompt's codes, and the number of frames at which it is cut off."""
        settings, prompts = self._experiment.settings, self._experiment.prompts
        frames = model.codec.frames(settings.model.context_seconds)
        contexts = [fit_context(codes, frames) for codes in self._contexts[run.condition.context]]
        stretched = np.array(self._real_frames) * settings.synthesis.max_stretch
        limits = np.minimum(stretched.astype(int) + model.codec.frames(1), MAX_FRAMES - frames)
        spoken: dict[int, Codes] = {}
        by_length = np.argsort(limits, kind="stable").tolist()
        for number, batch in enumerate(chunks(by_length, settings.synthesis.batch_size)):
            torch.manual_seed(np.random.default_rng([run.seed, run.number, number]).integers(2**62))
            codes = model.synthesise(
                [prompts[index].text for index in batch],
                [contexts[index] for index in batch],
                int(limits[batch[-1]]),
                settings.synthesis,
            )
            spoken |= {i: clip[:, : limits[i]] for i, clip in zip(batch, codes, strict=True)}
        return [spoken[index] for index in range(len(prompts))], limits.tolist()

    def _write(
        self, run: SynthesisRun, key: str, codes: Sequence[Codes], limits: Sequence[int]
    ) -> None:
        settings = self._experiment.settings
        codec = load_codec(settings.codec, settings.device)
        folder = self._experiment.folder.joinpath(*self.folder(run))
        (folder / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        files = self._experiment.audio_files(*self.folder(run))
        for path, waveform in zip(files, codec.decode(codes), strict=True):
            if len(waveform):  # No file is how scoring knows an empty synthesis.
                path.write_bytes(flac_bytes(waveform, codec.output_rate))
        record = {
            "key": key,
            "frames": [clip.shape[1] for clip in codes],
            "copied": [count_copies(clip, self._trained_frames) for clip in codes],
            "cut_off": [clip.shape[1] >= limit for clip, limit in zip(codes, limits, strict=True)],
        }
        write_json(folder / _RECORD, record)

    @functools.cached_property
    def _trained_frames(self) -> np.ndarray:
        return frame_index([utterance.codes for utterance in self.models.utterances])


def frame_index(clips: Sequence[Codes]) -> np.ndarray:
    return np.unique(np.concatenate([_hash_frames(codes) for codes in clips]))


def count_copies(codes: Codes, index: np.ndarray) -> int:
    """Frames that equal a frame of `index` in every codebook."""
    hashes = _hash_frames(codes)
    return int((index.take(index.searchsorted(hashes), mode="clip") == hashes).sum())


def _hash_frames(codes: Codes) -> np.ndarray:
    factors = np.cumprod(np.full(len(codes), 0x9E3779B97F4A7C15, np.uint64))
    return factors @ codes.astype(np.uint64)
