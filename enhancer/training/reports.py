"""The stages that measure and do not train: curate, evaluate, and the comparison of ablations."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import enhancer
from configs.errors import SettingsError, import_extra
from enhancer.inference.offline import OfflineEnhancer
from enhancer.networks.two_stage import TwoStage
from enhancer.training import curation, evaluation
from enhancer.training.evaluation import Case, Score, System
from enhancer.training.run import TrainingRun


def curate(run: TrainingRun) -> str:
    folder = run.folder / "curate"
    folder.mkdir(parents=True, exist_ok=True)
    table = curation.write_report(folder, run.pools.speech, run.scores, run.cut)
    run.training_speech(cleanest=True)  # Fails now, if it would fail at the last fine-tune.
    return f"{table}\n\nHistograms and each source's hours: {folder}"


def evaluate(run: TrainingRun, peers: Mapping[str, System] | None = None) -> str:
    """The run's latest model against its input, and its second stage against its first."""
    name = run.settings.evaluation.model or run.latest_model(
        "finetune", "gan", "realtime_gan", "regression"
    )
    model = enhancer.load(name, run.settings.machine.device)
    systems: dict[str, System] = {"model": model.enhance}
    if isinstance(model, OfflineEnhancer) and isinstance(model.network, TwoStage):
        systems["regression"] = OfflineEnhancer(
            "", "", model.network.regression, model.device
        ).enhance
    cases = _cases(run)
    scores = _score(run, cases, {**systems, **(peers or {})})
    sections = [evaluation.table(scores, metric) for metric in run.settings.evaluation.metrics]
    if "regression" in systems:
        own = [score for score in scores if score.system in systems]
        correlations = [
            evaluation.residual_correlation(
                c, systems["regression"](c.degraded, c.rate), model.enhance(c.degraded, c.rate)
            )
            for c in cases[::4]
        ]
        sections += [
            "The second stage against the first alone:",
            *(
                evaluation.table(own, metric, "regression")
                for metric in run.settings.evaluation.metrics
            ),
            f"Residual correlation: {np.mean(correlations):.2f}",
        ]
    return _save(run.folder / "evaluate", scores, sections)


def compare_arms(run: TrainingRun, models: Mapping[str, Path], baseline: str) -> str:
    systems = {
        name: enhancer.load(path, run.settings.machine.device).enhance
        for name, path in models.items()
    }
    scores = _score(run, _cases(run), systems)
    return _save(
        run.folder / "ablations",
        scores,
        [evaluation.table(scores, m, baseline) for m in run.settings.evaluation.metrics],
    )


def _cases(run: TrainingRun) -> list[Case]:
    wanted, simulator = run.settings.evaluation, run.held_out_simulator(evaluation.CONDITIONS)
    supported = [rate for rate, pool in simulator.speech_at.items() if len(pool)]
    if not supported:
        raise SettingsError("No held-out speech has the bandwidth of even 8 kHz audio.")
    rates = [rate for rate in wanted.rates if rate in supported] or [max(supported)]
    return list(
        evaluation.held_out_cases(simulator, rates, wanted.clips, wanted.seed, wanted.degradations)
    )


def _score(run: TrainingRun, cases: list[Case], systems: Mapping[str, System]) -> list[Score]:
    import_extra("pesq", "score")
    scores = []
    for number, case in enumerate(cases):
        run.report(number / len(cases), "Scoring held-out clips")
        scores += evaluation.score_case(case, systems, run.settings.evaluation.metrics)
    return scores


def _save(folder: Path, scores: list[Score], sections: list[str]) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    rows = [dataclasses.asdict(score) for score in scores]
    (folder / "scores.json").write_text(json.dumps({"format_version": 1, "scores": rows}))
    text = "\n\n".join(sections)
    (folder / "results.md").write_text(text + "\n", encoding="utf-8")
    return f"{text}\n\nSaved in {folder}"
