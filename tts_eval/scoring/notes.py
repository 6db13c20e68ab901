"""What a reader must know to read the table rightly."""

from collections.abc import Mapping, Sequence
from typing import Any

from configs.tts import TtsSettings
from enhancer.judges.speakers.encoder import SpeakerEncoder
from tts_eval.experiment import Experiment
from tts_eval.scoring.frechet import Gaussian
from tts_eval.scoring.systems import System

_SPLITS = {
    "drawn": "The test clips are from the test split that the selection drew.",
    "official": "The test clips are from the corpus's own test or development split.",
    "speakers": "The test speakers and sentences were held out of this language's training clips.",
    "sentences": "No test sentence is in training, but there are too few speakers to hold any out.",
}


def on_intervals(settings: TtsSettings, trained: bool) -> str:
    seeds, runs = len(settings.seeds), settings.synthesis.runs
    if not trained:
        repeats = " and, where a system has several runs, its runs"
    elif seeds > 1:
        repeats = f" and {seeds} training seeds"
    else:
        repeats = f" and {runs} synthesis runs" if runs > 1 else ""
    text = (
        f"The 95% intervals cover the choice of test sentences{repeats}. FCD scores the whole "
        "test set, so its interval leaves out the choice of sentences. None covers the choice of "
        "speakers or of judges, and none is widened for the number of comparisons."
    )
    if trained and seeds == 1:
        text += " Each arm was trained once: another seed may move a score beyond its interval."
    return text


def on_experiment(
    experiment: Experiment, systems: Sequence[System], encoder: SpeakerEncoder | str
) -> list[str]:
    record, notes = experiment.record, []
    if isinstance(encoder, str):
        notes.append(f"SpkSim is missing. {encoder}")
    if count := record["grouped_by_voice"]:
        notes.append(
            f"{count:,} clips named no speaker, and were grouped by voice embedding. A group may "
            "join two people or split one, so contexts and held-out speakers are approximate."
        )
    if record["left_out"]:
        reasons = ", ".join(f"{count:,} {why}" for why, count in record["left_out"].items())
        notes.append(f"Clips left out of every arm: {reasons}.")
    made = sum(system.kind == "magpie" for system in systems)
    if 0 < made < len(experiment.conditions):
        notes.append(
            f"Only {made} of {len(experiment.conditions)} conditions are synthesised so far."
        )
    for language, facts in record["languages"].items():
        if not facts["test_clips"]:
            notes.append(f"The language {language} has too few clips for a test set, and no table.")
    return notes


def on_language(name: str, facts: Mapping[str, Any], readable: bool, real: Gaussian) -> list[str]:
    notes, clips = [_SPLITS[facts["split"]]] if facts["train_clips"] else [], facts["test_clips"]
    for kind in ("speakers", "sentences") if facts["split"] != "sentences" else ():
        if count := facts[f"of_trained_{kind}"]:
            notes.append(
                f"{count} of the {clips} test clips have {kind} that are also in training."
            )
    if count := facts["own_context"]:
        notes.append(f"{count} test clips are their own context, which flatters every score.")
    if name == "und":
        notes.append("The corpus names no language: each was detected once, on the real recording.")
    if not readable:
        notes.append(f"CER and WER are missing: the recogniser does not know the language {name}.")
    if real.count < 10 * real.features:
        notes.append(
            f"FCD rests on {real.count:,} frames of {real.features} features, and is biased up. "
            "Compare it only within this table."
        )
    return notes
