"""`speechwash train`: the training recipe, whole or a stage at a time."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flows.cli import options


class Stage(StrEnum):
    all = "all"
    vqscore = "vqscore"
    curate = "curate"
    regression = "regression"
    gan = "gan"
    finetune = "finetune"
    evaluate = "evaluate"
    realtime = "realtime"
    meter = "meter"
    ablations = "ablations"


def _sources(what: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="SOURCE", help=f"{what}. May be repeated.")


def train(
    stage: Annotated[
        Stage,
        typer.Argument(
            metavar="STAGE", help="all runs curate, regression, gan, finetune and evaluate."
        ),
    ],
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN", callback=options.local, help="For prepared data, checkpoints and logs."
        ),
    ] = Path("speechwash-run"),
    speech: Annotated[list[str] | None, _sources("Clean speech: anything that clean reads")] = None,
    noise: Annotated[list[str] | None, _sources("Recorded noise")] = None,
    rooms: Annotated[list[str] | None, _sources("Room responses, else simulated")] = None,
    init: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Start from this model.")
    ] = None,
    device: options.Device = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Train an enhancer. Run the same command again to resume."""
    from configs.errors import SettingsError, import_extra
    from configs.loading import load_settings
    from configs.training import TrainSettings

    if init and stage == Stage.ablations:
        raise SettingsError("The ablations train from scratch, so they take no --init.")
    if init and stage == Stage.meter:
        raise SettingsError("The meter trains from scratch, so it takes no --init.")
    starts = {
        Stage.all: "regression.init",
        Stage.evaluate: "evaluation.model",
        Stage.curate: "curation.model",
    }
    flags = {
        "data.speech": speech or None,
        "data.noise": noise or None,
        "data.rooms": rooms or None,
        "machine.device": device,
        starts.get(stage, f"{stage}.init"): init,
    }
    settings = load_settings(TrainSettings, "train", config, overrides, flags)
    for module in ("lightning", "tensorboard"):
        import_extra(module, "train")
    if stage in (Stage.all, Stage.ablations):
        from flows.pipelines.train import ablations_flow, train_flow
        from flows.runtime.server import prefect_session

        import_extra("pesq", "score")  # Now, not after hours of training.
        with prefect_session():
            (train_flow if stage == Stage.all else ablations_flow)(run, settings)
    else:
        from flows.pipelines.train_stage import run_stage

        run_stage(stage.value, run, settings)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.MODELS)(train)
