"""An experiment's folder: where things lie in it, and what is to be made."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from catalogs.atomic import replacing
from catalogs.clip import AudioRef
from catalogs.store.folder import OutputFolder
from configs.loading import FORMAT_VERSION
from configs.tts import TtsSettings
from tts_eval.clips import ENHANCED, ORIGINAL, PairedClip
from tts_eval.files import ExperimentError, fingerprint, read_json, write_if_changed, write_json

RECORD, _SETTINGS, _CLIPS = "experiment.json", "settings.yaml", "clips.jsonl"


@dataclass(frozen=True)
class Condition:
    """The arm whose audio trained the model, and the arm whose audio gives it a voice."""

    training: str
    context: str


def is_experiment(folder: Path) -> bool:
    """Other programs write an experiment.json too."""
    record = OutputFolder(folder).read_json(RECORD)
    return isinstance(record, dict) and "speechwash" in record


def saved_settings(folder: Path) -> Path | None:
    ours = is_experiment(folder) and (folder / _SETTINGS).is_file()
    return folder / _SETTINGS if ours else None


def selection_digest(settings: TtsSettings) -> str | None:
    """A condition may hold names, and the record goes into results that are shared."""
    choices = settings.selection.choices()
    return fingerprint(choices) if choices else None


class Experiment:
    def __init__(self, folder: Path, settings: TtsSettings) -> None:
        self.folder, self.settings = folder, settings
        self.work = folder / ".work"

    @cached_property
    def record(self) -> dict[str, Any]:
        """What pairing found."""
        record = read_json(self.folder / RECORD) if is_experiment(self.folder) else None
        if not record or "arms" not in record:
            raise ExperimentError(
                f"{self.folder} holds no paired corpora. Start with `speechwash tts pair`."
            )
        if record["data"] != self.settings.data.model_dump(mode="json"):
            raise ExperimentError(
                f"{self.folder} has other data settings. Run `speechwash tts pair` again."
            )
        if record.get("selection") != selection_digest(self.settings):
            raise ExperimentError(
                f"{self.folder} has another selection. Run `speechwash tts pair` again."
            )
        return record

    @property
    def arms(self) -> list[str]:
        return self.record["arms"]

    @property
    def conditions(self) -> list[Condition]:
        """The paper's 2 x 2. Any further arm is heard with its own context only."""
        main = [arm for arm in (ORIGINAL, ENHANCED) if arm in self.arms]
        further = [Condition(arm, arm) for arm in self.arms if arm not in main]
        return [Condition(training, context) for training in main for context in main] + further

    @cached_property
    def clips(self) -> list[PairedClip]:
        return list(self._read_clips(self.work / _CLIPS))

    @cached_property
    def prompts(self) -> list[PairedClip]:
        return sorted(
            (c for c in self.clips if c.split == "test"), key=lambda c: (c.language, c.id)
        )

    def audio_files(self, *folder: str) -> list[Path]:
        """One for each prompt, in real, contexts, round_trip or synthesis."""
        return [self.folder.joinpath(*folder, f"{prompt.stem}.flac") for prompt in self.prompts]

    def model_folder(self, arm: str, seed: int) -> Path:
        return self.folder / "models" / arm / f"seed{seed}"

    def run_folder(self, condition: Condition, seed: int, run: int) -> tuple[str, ...]:
        return "synthesis", f"{condition.training}-{condition.context}", f"seed{seed}-run{run}"

    def choose(self, arm: str | None, seed: int | None) -> list[tuple[str, int]]:
        """The arm and seed of each model that is meant. None means all."""
        if arm not in (None, *self.arms):
            raise ExperimentError(f"There is no arm '{arm}'. Arms: {', '.join(self.arms)}.")
        if seed not in (None, *self.settings.seeds):
            raise ExperimentError(f"{seed} is not among the seeds, {list(self.settings.seeds)}.")
        seeds = self.settings.seeds if seed is None else [seed]
        return [(name, number) for number in seeds for name in ([arm] if arm else self.arms)]

    def save_record(self, record: dict[str, Any]) -> None:
        write_json(self.folder / RECORD, {"speechwash": version("speechwash")} | record)

    def save_settings(self) -> None:
        """Later steps start from them, perhaps on another device."""
        values = self.settings.model_dump(mode="json", exclude={"device"})
        text = yaml.safe_dump({"format_version": FORMAT_VERSION} | values, sort_keys=False)
        write_if_changed(self.folder / _SETTINGS, text.encode())

    def save_clips(self, clips: Sequence[PairedClip]) -> None:
        with replacing(self.work / _CLIPS) as partial, partial.open("w") as file:
            file.writelines(json.dumps(asdict(clip)) + "\n" for clip in clips)

    def _read_clips(self, path: Path) -> Iterator[PairedClip]:
        if not path.is_file():
            raise ExperimentError(f"{path} is missing. Run `speechwash tts pair` again.")
        with path.open() as file:
            for fields in map(json.loads, file):
                audio = {arm: AudioRef(**ref) for arm, ref in fields.pop("audio").items()}
                yield PairedClip(**fields, audio=audio)
