"""`speechwash review`."""

from typing import Annotated

import typer

from flows.cli.options import DATASETS, Config, Device, Output, Overrides


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(review)


def review(
    out: Output,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="By default, any that is free.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Hear every clip in your browser, and keep, reject or correct it."""
    from configs.loading import load_settings
    from configs.reviewing import ReviewSettings
    from flows.review.server import serve

    flags = {"port": port, "device": device, "browser": False if no_browser else None}
    serve(out, load_settings(ReviewSettings, "review", config, overrides, flags))
