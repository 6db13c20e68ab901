"""`speechwash score`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import (
    DATASETS,
    Config,
    Device,
    Language,
    Limit,
    Overrides,
    Source,
    Split,
    Workers,
    local,
)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=DATASETS)(score)


def score(
    source: Source,
    reference: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="The clean clips, with the same ids.")
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="quick (the default, which downloads nothing), all, or a list from: dnsmos, "
            "vqscore, distill_mos, nisqa, utmos, cacc, and with a reference pesq, estoi, sdr, "
            "si_sdr, mcd, lsd, speechbertscore, lps, spksim.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=local, help="Write each clip's scores as .csv or .jsonl."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    language: Language = None,
    split: Split = None,
    limit: Limit = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Only N clips, from all over the corpus.")
    ] = None,
    workers: Workers = None,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Measure the quality of a corpus, alone or against clean references."""
    import contextlib
    import json

    from configs.loading import load_settings
    from configs.scoring import ScoreSettings
    from flows.pipelines.score import score_corpus
    from flows.report.score_file import clip_writer
    from flows.report.score_text import print_summary

    flags = {
        "metrics": metrics,
        "source.language": language,
        "source.split": split,
        "source.limit": limit,
        "reference.language": language,
        "reference.split": split,
        "sample": sample,
        "workers": workers,
        "device": device,
    }
    settings = load_settings(ScoreSettings, "score", config, overrides, flags)
    with clip_writer(out, overwrite) if out else contextlib.nullcontext() as write:
        summary = score_corpus(source, reference, settings, write)
    if as_json:
        print(json.dumps(summary.as_dict(), indent=2))
    else:
        print_summary(summary)
