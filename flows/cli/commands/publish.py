"""`speechwash publish`."""

from typing import Annotated

import typer

from flows.cli.options import (
    DATASETS,
    Config,
    Overrides,
)
from flows.cli.selection_options import SelectionFlags, with_selection_flags


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(publish)


@with_selection_flags
def publish(
    out: Annotated[
        str,
        typer.Argument(
            metavar="OUT", help="An output of clean, or a model's folder or .safetensors file."
        ),
    ],
    repo: Annotated[
        str, typer.Argument(metavar="REPO", help="OWNER/NAME on the Hugging Face Hub.")
    ],
    public: Annotated[bool, typer.Option("--public", help="Let anyone see it.")] = False,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="Other columns of the source to include.")
    ] = None,
    licence: Annotated[
        str | None,
        typer.Option("--licence", "--license", help="The licence to state, such as cc-by-4.0."),
    ] = None,
    rights: Annotated[
        bool,
        typer.Option(
            "--i-hold-the-rights", help="Publish although the known terms do not allow it."
        ),
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Use a repository that holds something else.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the clips, files and columns that would go.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
    *,
    selection: SelectionFlags,
) -> None:
    """Upload a cleaned dataset or a trained enhancer to the Hub. Private by default."""
    from configs.loading import load_settings
    from configs.publishing import PublishSettings
    from flows.publishing import plan_release, publish_with_progress

    flags = {
        "repo": repo,
        "public": public or None,
        "columns": columns,
        "licence": licence,
        "i_hold_the_rights": rights or None,
        "overwrite": overwrite or None,
    }
    settings = load_settings(PublishSettings, "publish", config, overrides, flags | selection)
    if not dry_run:
        print(publish_with_progress(out, settings))
        return
    release = plan_release(out, settings)
    print(f"Would publish to {release.repo}, {'in public' if settings.public else 'privately'}:")
    print(release.describe())
    release.terms.check(settings, settings.public)
