"""`speechwash serve`."""

from typing import Annotated

import typer

from flows.cli.options import (
    DATASETS,
    Config,
    Overrides,
)
from flows.cli.selection_options import SelectionFlags, under, with_selection_flags


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(serve)


@with_selection_flags
def serve(
    file: Annotated[
        str | None,
        typer.Argument(metavar="CONFIG", help="A YAML file of corpora and their schedules."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what each corpus would publish now, and stop.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
    *,
    selection: SelectionFlags,
) -> None:
    """Keep corpora clean on a schedule: each run takes in what is new, and publishes."""
    from pathlib import Path

    from configs.errors import SettingsError
    from configs.loading import load_settings
    from configs.serving import ServeSettings

    chosen = file or config
    if not chosen or (file and config):
        raise SettingsError("Give one file of corpora and schedules: speechwash serve CONFIG.")
    settings = load_settings(ServeSettings, "serve", chosen, overrides)

    from flows.pipelines import serve as serving

    run = serving.preview if dry_run else serving.serve
    run(settings, Path(chosen).absolute().parent, under("publish", selection))
