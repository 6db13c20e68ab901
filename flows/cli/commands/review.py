"""`speechwash review`."""

import sys
from typing import Annotated

import typer

from flows.cli.options import DATASETS, Device, Output


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(review)


def review(
    out: Output,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="By default, any that is free.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the app, when run in a terminal.")] = True,
    device: Device = None,
) -> None:
    """Hear every clip in your browser, and keep, reject or correct it."""
    from flows.review.server import serve

    def announce(url: str) -> None:
        print(f"Review at {url}\nDecisions are saved as you make them. Ctrl-C stops.", flush=True)

    serve(out, port, device or "auto", browser and sys.stdout.isatty(), announce)
