"""report.html: what became of a corpus, with clips to listen to."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from catalogs.pages.shell import render_page
from catalogs.store import statistics
from catalogs.store.disclosure import shown_row, shown_run
from catalogs.store.reader import CleanedCorpus, open_output
from catalogs.store.run import REPORT
from catalogs.wording import counted
from configs.reporting import ReportSettings
from flows.report.distributions import survey
from flows.report.listening import listening_tabs

MAX_REASONS = 40
MAX_LANGUAGES = 200
DROPS_SHOWN, DROPS_READ = 3, 50_000


def write_report(
    out: str | os.PathLike[str] | CleanedCorpus, settings: ReportSettings | None = None
) -> str:
    """Write the report into a finished output, and say where it is."""
    corpus = out if isinstance(out, CleanedCorpus) else open_output(out)
    corpus.folder.write(REPORT, render_report(corpus, settings or ReportSettings()).encode())
    return f"{corpus.folder}/{REPORT}"


def render_report(corpus: CleanedCorpus, settings: ReportSettings) -> str:
    run = shown_run(corpus.run)
    by_language = statistics.fates_by_language(run["tally"]).items()
    languages = sorted(by_language, key=lambda item: -item[1].given.seconds)
    by_reason = statistics.amounts(run["tally"], "outcome", "reason").items()
    reasons = [(outcome, reason, amount) for (outcome, reason), amount in by_reason if reason]
    return render_page(
        "flows.report",
        "report.html",
        run=run,
        name=run["source"]["name"],
        model=statistics.enhanced_by(run),
        settings=yaml.safe_dump(run["settings"], allow_unicode=True),
        total=statistics.fates(run["tally"]),
        languages=languages[:MAX_LANGUAGES],
        language_count=len(languages),
        reasons=reasons[:MAX_REASONS],
        reason_count=len(reasons),
        drops=_first_drops(corpus) if settings.clips else {},  # A detail may quote the text.
        survey=survey(corpus),
        tabs=listening_tabs(corpus, settings.clips),
        score_tiles=list(_score_tiles(run)),
    )


def _score_tiles(run: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    kept = statistics.fates(run["tally"]).kept.clips
    for name, score in statistics.telling_scores(run).items():
        before, after = score["before"], score["after"]
        sample = f", on {counted(score['clips'])}" if score["clips"] < kept else ""
        note = f"{before:.3f} → {after:.3f}{sample}"
        yield statistics.score_title(name), f"{after - before:+.3f}", note


def _first_drops(corpus: CleanedCorpus) -> dict[str, list[dict[str, Any]]]:
    drops: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in islice(corpus.dropped(), DROPS_READ):
        if len(drops[row["reason"]]) < DROPS_SHOWN:
            drops[row["reason"]].append(shown_row(row))
    return dict(drops)
