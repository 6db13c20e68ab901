"""`speechwash tts`: the experiment as a whole, and each of its steps."""

from pathlib import Path
from typing import Annotated, Any

import typer

from configs.errors import SettingsError
from flows.cli.options import MODELS, Config, Device, Overrides
from flows.cli.selection_options import SelectionFlags, with_selection_flags
from flows.cli.tts_options import (
    Arm,
    Audio,
    Choices,
    Cleaned,
    MoreArms,
    MoreCleaned,
    MoreOriginals,
    Original,
    Out,
    Redo,
    Seed,
    corpora_of,
)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Measure whether cleaning makes a TTS better.", no_args_is_help=True)
    for command in (compare, evaluate, pair, encode, train, synthesise, score, report):
        group.command()(command)
    app.add_typer(group, name="tts", rich_help_panel=MODELS)


@with_selection_flags
def compare(
    original: Original,
    cleaned: Cleaned,
    out: Out,
    more_originals: MoreOriginals = None,
    more_cleaned: MoreCleaned = None,
    more_arms: MoreArms = None,
    redo: Redo = False,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what each rule of the selection leaves.")
    ] = False,
    *,
    selection: SelectionFlags,
) -> None:
    """Train a TTS on each version of a corpus, and compare them. Run it again to resume."""
    from flows.runtime.server import prefect_session

    settings = Choices(out, config, overrides, device, selection).settings()
    corpora = corpora_of(original, cleaned, more_originals, more_cleaned, more_arms)
    if dry_run:
        from catalogs.selection.statement import preview

        for corpus in corpora:
            print(preview(corpus["enhanced"], settings.selection))
        return
    with prefect_session():
        from flows.pipelines.tts import compare_flow

        results = compare_flow(corpora, out, settings, redo)
    _show(results, out)


def evaluate(
    audio: Audio,
    out: Out,
    reference: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Real recordings with text, to start a new folder."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="In the table. Default: the folder's.")] = None,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Score audio from any other TTS, on the prompts of OUT/prompts.jsonl."""
    from flows.pipelines import tts_steps
    from tts_eval.experiment import is_experiment
    from tts_eval.scoring.systems import add_other

    if not (reference or is_experiment(out)):
        raise SettingsError(f"{out} has no prompts yet: give --reference, or run `tts pair` first.")
    with Choices(out, config, overrides, device).experiment() as experiment:
        if reference:
            tts_steps.pair([{"original": reference}], out, experiment.settings)
        add_other(experiment, name or audio.resolve().name, audio)
    score(out, device, config, overrides)


@with_selection_flags
def pair(
    original: Original,
    cleaned: Cleaned,
    out: Out,
    more_originals: MoreOriginals = None,
    more_cleaned: MoreCleaned = None,
    more_arms: MoreArms = None,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
    *,
    selection: SelectionFlags,
) -> None:
    """Step 1: pair the corpora by id, split them, and write prompts.jsonl."""
    from flows.pipelines import tts_steps

    corpora = corpora_of(original, cleaned, more_originals, more_cleaned, more_arms)
    with Choices(out, config, overrides, device, selection).experiment() as experiment:
        tts_steps.pair(corpora, out, experiment.settings)
    for language, facts in experiment.record["languages"].items():
        print(f"{language}: {facts['train_clips']:,} to train, {facts['test_clips']:,} to test")


def encode(
    out: Out,
    arm: Arm = None,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Step 2: turn every clip into codec tokens."""
    from flows.pipelines import tts_steps

    with Choices(out, config, overrides, device).experiment() as experiment:
        for name in dict.fromkeys(name for name, _ in experiment.choose(arm, None)):
            tts_steps.encode(out, experiment.settings, name)


def train(
    out: Out,
    arm: Arm = None,
    seed: Seed = None,
    redo: Redo = False,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Step 3: train a model for each arm and seed. Several may run at once, one on each GPU."""
    from flows.pipelines import tts_steps

    with Choices(out, config, overrides, device).experiment() as experiment:
        for model in experiment.choose(arm, seed):
            tts_steps.train(out, experiment.settings, *model, redo)


def synthesise(
    out: Out,
    arm: Arm = None,
    seed: Seed = None,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Step 4: speak the test sentences with each model and context."""
    from flows.pipelines import tts_steps

    with Choices(out, config, overrides, device).experiment() as experiment:
        for model in experiment.choose(arm, seed):
            tts_steps.synthesise(out, experiment.settings, *model)


def score(
    out: Out, device: Device = None, config: Config = None, overrides: Overrides = None
) -> None:
    """Step 5: write results.json, and the page."""
    from flows.pipelines import tts_steps

    with Choices(out, config, overrides, device).experiment() as experiment:
        results = tts_steps.score(out, experiment.settings)
        tts_steps.report(out, experiment.settings)
    _show(results, out)


def report(out: Out, config: Config = None, overrides: Overrides = None) -> None:
    """Rebuild report.html from results.json."""
    from flows.pipelines import tts_steps

    print(tts_steps.report(out, Choices(out, config, overrides).settings()))


def _show(results: dict[str, Any], out: Path) -> None:
    from tts_eval.report.wording import summary

    print(f"{summary(results)}\nThe whole table, plots and audio: {out / 'report.html'}")
