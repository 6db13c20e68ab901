"""`speechwash enhance`."""

import atexit
import gc
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import (
    AUDIO,
    Config,
    Device,
    Model,
    Overrides,
    Workers,
    local,
)
from flows.cli.realtime_options import ExitLayer, LookAhead

if TYPE_CHECKING:
    from configs.enhancing import EnhanceSettings


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=AUDIO)(enhance)


def enhance(
    source: Annotated[
        str, typer.Argument(metavar="IN", callback=local, help="An audio file, or a folder.")
    ],
    target: Annotated[
        str, typer.Argument(metavar="OUT", callback=local, help="A file, or a folder.")
    ],
    model: Model = None,
    device: Device = None,
    sample_rate: Annotated[
        int | None,
        typer.Option(metavar="HZ", help="Of the results. By default each file keeps its own."),
    ] = None,
    format: Annotated[
        str | None, typer.Option(help="wav, flac, mp3, ogg, opus or m4a, in place of each file's.")
    ] = None,
    exit_layer: ExitLayer = None,
    look_ahead: LookAhead = None,
    workers: Workers = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also replace audio that enhance did not write.")
    ] = False,
    skip_existing: Annotated[
        bool, typer.Option("--skip-existing", help="Do only the files that have no result yet.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Enhance a file, or a folder tree, into audio files of the same names."""
    from configs.enhancing import EnhanceSettings
    from configs.loading import load_settings

    flags = {
        "model": model,
        "device": device,
        "sample_rate": sample_rate,
        "format": format,
        "exit_layer": exit_layer,
        "look_ahead": look_ahead,
        "workers": workers,
        "overwrite": overwrite or None,
        "skip_existing": skip_existing or None,
    }
    # Importing torch makes many objects and little garbage. Searching them, then and again at
    # exit, would take a third of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    _run(source, target, load_settings(EnhanceSettings, "enhance", config, overrides, flags))


def _run(source: str, target: str, settings: "EnhanceSettings") -> None:
    from catalogs.sources.mirror import MirrorError, pair_files
    from catalogs.wording import counted, spell_time
    from flows.runtime.file_pool import enhance_all
    from flows.runtime.progress import progress_bar

    started = time.monotonic()
    count = size = 0
    for pair in pair_files(source, target, settings):
        count, size = count + 1, size + pair.size
    if not count:
        if not settings.skip_existing:
            raise MirrorError(f"Found no audio files in {source}.")
        print(f"No audio file in {source} lacks a result.")
        return

    done = failed = 0
    seconds = finished = 0.0
    with progress_bar("Enhancing", size) as bar:
        pairs = pair_files(source, target, settings)
        for result in enhance_all(pairs, count, size, settings, bar.advance):
            finished += result.pair.size
            bar.update(finished)
            if result.problem:
                failed += 1
                print(f"Skipped {result.pair.source}: {result.problem}.", file=sys.stderr)
            else:
                done, seconds = done + 1, seconds + result.seconds
    if done:
        length, taken = spell_time(seconds), spell_time(time.monotonic() - started)
        print(f"Enhanced {counted(done, 'file')} ({length}) into {target} in {taken}.")
    if failed:
        if count > 1:
            print(f"Error: {failed:,} of {count:,} files were skipped.", file=sys.stderr)
        raise typer.Exit(1)
