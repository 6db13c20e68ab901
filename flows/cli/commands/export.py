"""`speechwash export`."""

from typing import Annotated

import typer

from flows.cli.options import (
    DATASETS,
    Config,
    Output,
    Overrides,
)
from flows.cli.selection_options import SelectionFlags, with_selection_flags


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(export)


@with_selection_flags
def export(
    out: Output,
    dest: Annotated[str, typer.Argument(metavar="DEST", help="A new or empty folder.")],
    format: Annotated[
        str | None, typer.Option(help="nemo, lhotse, ljspeech, piper or audiofolder. Required.")
    ] = None,
    sample_rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Resample to this rate.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different or edited export.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what each rule leaves, and write nothing.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
    *,
    selection: SelectionFlags,
) -> None:
    """Write a cleaned corpus in the form that a TTS trainer reads."""
    from catalogs.exports.export import export as write_export
    from catalogs.exports.export import plan_export
    from catalogs.selection.statement import dry_run_text, summary_lines
    from catalogs.store.reader import open_output
    from catalogs.wording import counted, spell_time
    from configs.exporting import ExportSettings
    from configs.loading import load_settings
    from flows.runtime.progress import progress_bar

    flags = {"format": format, "sample_rate": sample_rate, "overwrite": overwrite or None}
    settings = load_settings(ExportSettings, "export", config, overrides, flags | selection)
    if dry_run:
        print(dry_run_text(plan_export(open_output(out), settings)[0]))
        return
    with progress_bar("Exporting") as bar:
        done = write_export(out, dest, settings, bar.update)

    taken = done.selection
    print(f"Exported {counted(taken.clips)} ({spell_time(taken.seconds)}) to {dest}.")
    for line in (*summary_lines(taken), *done.notes):
        print(line)
