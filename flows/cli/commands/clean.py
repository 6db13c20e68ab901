"""`speechwash clean`."""

import gc
from typing import Annotated

import typer

from flows.cli.options import (
    DATASETS,
    Config,
    Device,
    Language,
    Limit,
    Model,
    Overrides,
    Source,
    Split,
    Workers,
)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(clean)


def clean(
    source: Source,
    out: Annotated[
        str,
        typer.Argument(metavar="OUT", help="A folder or an fsspec URL, such as s3://bucket/key."),
    ],
    model: Model = None,
    guard: Annotated[
        str | None,
        typer.Option(
            metavar="full|signal|off",
            help="When to keep a clip's original. full (the default) downloads Whisper.",
        ),
    ] = None,
    language: Language = None,
    split: Split = None,
    limit: Limit = None,
    sample_rate: Annotated[
        int | None,
        typer.Option(metavar="HZ", help="One rate for all clips. By default each keeps its own."),
    ] = None,
    transcribe: Annotated[
        bool, typer.Option("--transcribe", help="Fill in missing text with Whisper.")
    ] = False,
    workers: Workers = None,
    device: Device = None,
    publish: Annotated[
        str | None, typer.Option(metavar="REPO", help="Then publish to the Hub, privately.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the clips that are not in the source now.")
    ] = False,
    prune_steps: Annotated[
        bool, typer.Option("--prune-steps", help="Undo the steps that are not in `steps` now.")
    ] = False,
    redo: Annotated[
        bool, typer.Option("--redo", help="Clean everything again, as changed settings need.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Clean a corpus into a dataset. Run it again to resume, or to take in new clips."""
    from configs.cleaning import CleanSettings
    from configs.loading import load_settings
    from flows.runtime.executors import starting_early
    from flows.runtime.server import prefect_session

    flags = {
        "model": model,
        "guard.mode": guard,
        "source.language": language,
        "source.split": split,
        "source.limit": limit,
        "output.sample_rate": sample_rate,
        "transcribe": transcribe or None,
        "executor.workers": workers,
        "device": device,
        "publish.repo": publish,
        "prune": prune or None,
        "prune_steps": prune_steps or None,
        "redo": redo or None,
    }
    settings = load_settings(CleanSettings, "clean", config, overrides, flags)
    with starting_early(settings), prefect_session():
        from flows.pipelines.clean import clean as clean_flow

        summary = clean_flow(source, out, settings)
    print(summary.text())
    gc.freeze()  # Python would take a second over Prefect's objects on its way out.
