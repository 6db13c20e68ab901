"""The rows of the table: every source of audio for the test sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from catalogs.audio.decode import AUDIO_SUFFIXES, read_audio
from catalogs.audio.encode import flac_bytes
from tts_eval.codecs.loading import load_codec
from tts_eval.experiment import Condition, Experiment
from tts_eval.files import (
    ExperimentError,
    chunks,
    fingerprint,
    read_json,
    write_if_changed,
    write_json,
)
from tts_eval.magpie.synthesis import ArmSynthesis, SynthesisRun

_OTHERS = "others.json"


@dataclass
class System:
    kind: Literal["real", "round_trip", "magpie", "other"]
    name: str
    runs: list[list[Path]]  # Seed by seed, and in each a file for every prompt.
    seeds: int = 1
    training: str | None = None
    context: str | None = None
    records: list[dict[str, Any]] = field(default_factory=list)  # Of Magpie's runs.


def ceilings(experiment: Experiment) -> Iterator[System]:
    """What a perfect TTS would score, and a perfect one that has to use the codec."""
    for arm in experiment.arms:
        real = experiment.audio_files("real", arm)
        yield System("real", f"{arm} recordings", [real], context=arm)
    for arm in experiment.arms:
        files = _round_trip(experiment, arm)
        yield System("round_trip", f"{arm} recordings through the codec", [files], context=arm)


def magpie_systems(experiment: Experiment) -> tuple[list[System], list[dict[str, Any]]]:
    """The conditions whose every run is made with the present settings, and their models."""
    systems, models, seeds = [], [], experiment.settings.seeds
    for arm in experiment.arms:
        if not experiment.model_folder(arm, seeds[0]).is_dir():
            continue
        synthesis = ArmSynthesis(experiment, arm)
        made: dict[Condition, list[tuple[SynthesisRun, dict[str, Any]]]] = defaultdict(list)
        for seed in seeds:
            if model := synthesis.models.finished(seed):
                facts = {name: model[name] for name in ("clips", "parameters", "losses")}
                models.append({"arm": arm, "seed": seed} | facts)
                for run in synthesis.runs(seed):
                    if record := synthesis.finished(run, model):
                        made[run.condition].append((run, record))
        for condition, runs in made.items():
            if len(runs) == len(seeds) * experiment.settings.synthesis.runs:
                files = [experiment.audio_files(*synthesis.folder(run)) for run, _ in runs]
                name = f"{arm} training, {condition.context} context"
                records = [record for _, record in runs]
                systems.append(
                    System("magpie", name, files, len(seeds), arm, condition.context, records)
                )
    return systems, models


def add_other(experiment: Experiment, name: str, folder: Path) -> None:
    """Enter another TTS. Its folder holds a file for each prompt, or a folder for each run."""
    _find_runs(experiment, folder)
    write_json(
        experiment.work / _OTHERS, {"folders": _others(experiment) | {name: str(folder.resolve())}}
    )


def other_systems(experiment: Experiment) -> Iterator[System]:
    for name, folder in _others(experiment).items():
        if Path(folder).is_dir():  # Deleting its folder takes a system out of the table.
            yield System("other", name, _find_runs(experiment, Path(folder)))


def first_runs(
    experiment: Experiment, rows: Sequence[Mapping[str, Any]], seed: int
) -> Iterator[list[Path] | None]:
    """The audio behind each row of the results, where it is still there."""
    others = {system.name: system.runs[0] for system in other_systems(experiment)}
    for row in rows:
        if row["kind"] == "magpie":
            condition = Condition(row["training"], row["context"])
            yield experiment.audio_files(*experiment.run_folder(condition, seed, 0))
        elif row["kind"] == "other":
            yield others.get(row["name"])
        else:
            yield experiment.audio_files(row["kind"], row["context"])


def _others(experiment: Experiment) -> dict[str, str]:
    return (read_json(experiment.work / _OTHERS) or {"folders": {}})["folders"]


def _find_runs(experiment: Experiment, folder: Path) -> list[list[Path]]:
    if not folder.is_dir():
        raise ExperimentError(f"{folder} is not a folder. Give the folder of synthesised audio.")
    files = _match(experiment, folder)
    if any(file.is_file() for file in files):
        return [files]
    inner = sorted(path for path in folder.iterdir() if path.is_dir() and path.name[0] != ".")
    runs = [_match(experiment, path) for path in inner]
    if not any(file.is_file() for files in runs for file in files):
        raise ExperimentError(
            f"{folder} has no audio named after a prompt, like {experiment.prompts[0].stem}.wav. "
            f"{experiment.folder / 'prompts.jsonl'} lists them."
        )
    return runs


def _match(experiment: Experiment, folder: Path) -> list[Path]:
    """A prompt without audio gets a path that does not exist, and so counts as failed."""
    found = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in AUDIO_SUFFIXES:
            found[path.relative_to(folder).with_suffix("").as_posix()].append(path)
    files = []
    for prompt in experiment.prompts:
        first, *others = found[prompt.stem] or found[prompt.id] or [folder / f"{prompt.stem}.wav"]
        if others:
            raise ExperimentError(f"Both {first} and {others[0].name} are {prompt.id}. Remove one.")
        files.append(first)
    return files


def _round_trip(experiment: Experiment, arm: str) -> list[Path]:
    settings = experiment.settings
    real, files = (experiment.audio_files(kind, arm) for kind in ("real", "round_trip"))
    key = fingerprint(settings.codec, real)
    stamp = files[0].with_name("run.json")
    if read_json(stamp) != {"key": key} or not all(file.is_file() for file in files):
        stamp.unlink(missing_ok=True)
        codec = load_codec(settings.codec, settings.device)
        for sources, targets in zip(chunks(real), chunks(files), strict=True):
            decoded = codec.decode(codec.encode([read_audio(path) for path in sources]))
            for path, waveform in zip(targets, decoded, strict=True):
                write_if_changed(path, flac_bytes(waveform, codec.output_rate))
        write_json(stamp, {"key": key})
    return files
