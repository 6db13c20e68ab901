"""`speechwash export`."""

from typing import Annotated

import typer

from flows.cli.options import (
    DATASETS,
    Config,
    Output,
    Overrides,
)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(export)


def export(
    out: Output,
    dest: Annotated[str, typer.Argument(metavar="DEST", help="A new or empty folder.")],
    format: Annotated[
        str | None, typer.Option(help="nemo, lhotse, ljspeech, piper or audiofolder. Required.")
    ] = None,
    speaker: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this speaker. May be repeated.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these languages, as nl,it.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these splits, as train,dev.")
    ] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="enhanced|original", help="Only clips with this outcome.")
    ] = None,
    min_duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Leave out shorter clips.")
    ] = None,
    max_duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Leave out longer clips.")
    ] = None,
    min_score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Leave out lower scores, as vqscore=0.87. May be repeated."
        ),
    ] = None,
    sample_rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Resample to this rate.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different or edited export.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write a cleaned corpus in the form that a TTS trainer reads."""
    from catalogs.exports.export import export as write_export
    from catalogs.wording import counted, spell_time
    from configs.errors import SettingsError
    from configs.exporting import ExportSettings
    from configs.loading import load_settings
    from flows.runtime.progress import progress_bar

    flags: dict[str, object] = {
        "format": format,
        "speakers": speaker or None,
        "languages": language,
        "splits": split,
        "outcome": outcome,
        "min_duration": min_duration,
        "max_duration": max_duration,
        "sample_rate": sample_rate,
        "overwrite": overwrite or None,
    }
    for limit in min_score or ():
        name, equals, value = limit.partition("=")
        if not equals:
            raise SettingsError(
                f"--min-score takes NAME=VALUE, such as vqscore=0.87, not '{limit}'."
            )
        flags[f"min_scores.{name.strip()}"] = value
    settings = load_settings(ExportSettings, "export", config, overrides, flags)
    with progress_bar("Exporting") as bar:
        done = write_export(out, dest, settings, bar.update)

    taken = done.selection
    print(f"Exported {counted(taken.clips)} ({spell_time(taken.seconds)}) to {dest}.")
    if taken.left_out:
        print(f"Left out: {taken.describe_left_out()}.")
    for note in done.notes:
        print(note)
