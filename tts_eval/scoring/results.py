"""results.json: every score with its interval, and its difference from the original arm's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from catalogs.store.disclosure import without_folders
from enhancer.metrics.error_rates import character_errors, word_errors
from tts_eval.clips import ORIGINAL
from tts_eval.codecs.loading import load_codec
from tts_eval.experiment import Experiment
from tts_eval.files import ExperimentError, Progress, write_json
from tts_eval.scoring import notes
from tts_eval.scoring.frechet import Gaussian, frechet_distance
from tts_eval.scoring.judging import Files, Judges
from tts_eval.scoring.systems import System, ceilings, magpie_systems, other_systems
from tts_eval.scoring.uncertainty import Scores, difference, error_scores, estimate

RESULTS = "results.json"


def score_experiment(experiment: Experiment, progress: Progress) -> dict[str, Any]:
    """Score all that has been synthesised, and write the results."""
    systems, models = magpie_systems(experiment)
    systems += other_systems(experiment)
    if not systems:
        raise ExperimentError(
            f"{experiment.folder} holds no finished synthesis for these settings. "
            "Run `speechwash tts synthesise`."
        )
    systems += ceilings(experiment)
    judges = Judges(experiment)
    runs = [files for system in systems for files in system.runs]
    for done, files in enumerate(runs):
        progress(done, len(runs))
        judges.words(files), judges.voices(files), judges.codes(files)
    languages = sorted({prompt.language for prompt in experiment.prompts})
    tables = {name: _Language(experiment, judges, name).table(systems) for name in languages}
    results = {
        "speechwash": version("speechwash"),
        "settings": without_folders(
            experiment.settings.model_dump(mode="json", exclude={"selection"})
        ),
        "data": experiment.record,
        "intervals": notes.on_intervals(experiment.settings, trained=bool(models)),
        "notes": notes.on_experiment(experiment, systems, judges.speaker_encoder),
        "languages": tables,
        "models": models,
    }
    write_json(experiment.folder / RESULTS, results)
    return results


def is_higher_better(metric: str) -> bool:
    return metric.startswith("spksim")


class _Language:
    """Scores for the prompts of one language."""

    def __init__(self, experiment: Experiment, judges: Judges, language: str) -> None:
        self._judges, self._arms = judges, experiment.arms
        self._codec = load_codec(experiment.settings.codec, experiment.settings.device)
        self._places = [i for i, p in enumerate(experiment.prompts) if p.language == language]
        self._prompts = self._own(experiment.prompts)
        self._readable = language == "und" or judges.recogniser.knows(language)
        files = experiment.audio_files
        self._voices = {arm: judges.voices(files("contexts", arm)) for arm in self._arms}
        self._frames = {arm: self._gaussian(files("real", arm)) for arm in self._arms}
        self._notes = notes.on_language(
            language,
            experiment.record["languages"][language],
            self._readable,
            self._frames[ORIGINAL],
        )

    def table(self, systems: Sequence[System]) -> dict[str, Any]:
        scores = [self._scores(system) for system in systems]
        rows = []
        for system, own in zip(systems, scores, strict=True):
            base = _baseline(system, systems)
            metrics = {name: asdict(estimate(values)) for name, values in own.items()}
            for name, values in own.items() if systems[base] is not system else ():
                change = difference(values, scores[base][name], same_seeds=system.kind != "other")
                verdict = change.verdict(is_higher_better(name))
                metrics[name]["difference"] = asdict(change) | {"verdict": verdict}
            against = None if systems[base] is system else systems[base].name
            missing = dict.fromkeys(self._metric_names())
            rows.append(self._facts(system) | {"against": against, "metrics": missing | metrics})
        prompts = [{"id": prompt.id, "text": prompt.text} for prompt in self._prompts]
        return {"notes": self._notes, "rows": rows, "prompts": prompts}

    def _metric_names(self) -> list[str]:
        return ["cer", "wer", *(f"{m}_{arm}" for m in ("spksim", "fcd") for arm in self._arms)]

    def _scores(self, system: System) -> dict[str, Scores]:
        by_run = defaultdict(list)
        for files in system.runs:
            for name, values in self._run_scores(files).items():
                by_run[name].append(values)
        # Runs of one model are not independent: with several seeds, a seed is a repeat.
        repeats = system.seeds if system.seeds > 1 else len(system.runs)
        return {
            name: np.mean(np.split(np.array(runs), repeats), axis=1)
            for name, runs in by_run.items()
        }

    def _run_scores(self, files: Files) -> dict[str, np.ndarray]:
        scores = {}
        if self._readable:
            heard, languages = (
                self._own(self._judges.words(files)),
                self._own(self._judges.languages),
            )
            texts = [prompt.text for prompt in self._prompts]
            for name, count in (("cer", character_errors), ("wer", word_errors)):
                scores[name] = error_scores(list(map(count, texts, heard, languages)))
        voices, frames = self._judges.voices(files), self._gaussian(files)
        for arm, wanted in self._voices.items():
            if voices is not None and wanted is not None:
                scores[f"spksim_{arm}"] = (voices * wanted).sum(axis=1)[self._places]
            scores[f"fcd_{arm}"] = np.array([frechet_distance(frames, self._frames[arm])])
        return scores

    def _facts(self, system: System) -> dict[str, Any]:
        heard = [self._own(self._judges.words(files)) for files in system.runs]
        totals = {
            name: sum(sum(self._own(record[name])) for record in system.records)
            for name in ("frames", "copied", "cut_off")
        }
        return {
            "name": system.name,
            "kind": system.kind,
            "training": system.training,
            "context": system.context,
            "clips": len(self._prompts) * len(system.runs),
            "failed": sum(text is None for run in heard for text in run),
            "cut_off": totals["cut_off"] if system.records else None,
            "copied_frames": totals["copied"] / totals["frames"] if totals["frames"] else None,
            "heard": heard[0],
        }

    def _gaussian(self, files: Files) -> Gaussian:
        codes = np.concatenate(self._own(self._judges.codes(files)), axis=1)
        return Gaussian(self._codec.dequantise(codes))

    def _own(self, by_prompt: Sequence[Any]) -> list[Any]:
        return [by_prompt[place] for place in self._places]


def _baseline(system: System, systems: Sequence[System]) -> int:
    """The original arm's row of the same kind. Another TTS meets the first one that was entered."""
    for index, other in enumerate(systems):
        if other.kind == system.kind and {other.training, other.context} <= {ORIGINAL, None}:
            return index
    return systems.index(system)
