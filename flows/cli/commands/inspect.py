"""`speechwash inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import DATASETS, Config, Language, Limit, Overrides, Source, Split


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(inspect)


def inspect(
    source: Source,
    language: Language = None,
    split: Split = None,
    limit: Limit = None,
    thorough: Annotated[
        bool, typer.Option("--all", help="List and decode every clip, however long it takes.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Show how a corpus will be read, in seconds and without a model."""
    from catalogs.sources.inspection import THOROUGH, Patience, inspect_source
    from catalogs.sources.paths import absolute
    from catalogs.sources.recognise import OWN_OUTPUT, open_source
    from configs.cleaning import CleanSettings
    from configs.loading import load_settings
    from flows.cli.inspection_text import describe_inspection, describe_source

    flags = {"source.language": language, "source.split": split, "source.limit": limit}
    settings = load_settings(CleanSettings, "clean", config, overrides, flags)
    corpus = open_source(source, settings.source)
    print(describe_source(corpus), flush=True)
    path = absolute(source.removeprefix("file://"))
    folder = path if Path(path).is_dir() and corpus.description != OWN_OUTPUT else None
    print(describe_inspection(inspect_source(corpus, folder, THOROUGH if thorough else Patience())))
