"""report.html: what became of a corpus, with clips to listen to."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml

from catalogs.pages.shell import render_page
from catalogs.store import statistics
from catalogs.store.disclosure import shown_row, shown_run
from catalogs.store.folder import OutputError
from catalogs.store.reader import CleanedCorpus, open_output
from catalogs.store.run import REPORT
from catalogs.wording import counted
from configs.reporting import ReportSettings
from flows.report.distributions import other_plots, score_plots
from flows.report.listening import listening_tabs, voice_sample
from flows.report.survey import survey
from flows.report.totals import totals, totals_by_language

MAX_REASONS = 40
MAX_LANGUAGES = 200
MAX_SPEAKERS = 12
DROPS_SHOWN = 3
_LACKS_A_TAKE = b'<p class="hint lacking">'


def write_report(
    out: str | os.PathLike[str] | CleanedCorpus, settings: ReportSettings | None = None
) -> str:
    """Write the report into a finished output, and say where it is."""
    corpus = out if isinstance(out, CleanedCorpus) else open_output(out)
    folder, page = corpus.folder, render_report(corpus, settings or ReportSettings()).encode()
    old = folder.read(REPORT) if folder.exists(REPORT) else b""
    if b"<audio" in old and page.count(_LACKS_A_TAKE) > old.count(_LACKS_A_TAKE):
        raise OutputError(
            f"{folder}/{REPORT} is left as it is: a new one could not play all the originals and "
            "refused takes, which come from the output's .work folder and the source. "
            f"Put those back, or delete {REPORT} to rebuild it without them."
        )
    folder.write(REPORT, page)
    return f"{folder}/{REPORT}"


def render_report(corpus: CleanedCorpus, settings: ReportSettings) -> str:
    run, found = shown_run(corpus.run), survey(corpus)
    total, languages = totals(run), totals_by_language(run)
    may_have_removed = found.has_pieces or run["settings"].get("output", {}).get("trim")
    speakers = found.speakers[:MAX_SPEAKERS]
    drops, unread = _drops(corpus)
    by_reason = statistics.amounts(run["tally"], "outcome", "reason").items()
    reasons = [(outcome, reason, amount) for (outcome, reason), amount in by_reason if reason]
    return render_page(
        "flows.report",
        "report.html",
        run=run,
        name=run["source"]["name"],
        model=statistics.enhanced_by(run),
        settings=yaml.safe_dump(run["settings"], allow_unicode=True),
        total=total,
        unmeasured=total.unmeasured if may_have_removed else 0,
        unread=unread,
        languages=languages[:MAX_LANGUAGES],
        language_count=len(languages),
        reasons=reasons[:MAX_REASONS],
        reason_count=len(reasons),
        drops=drops if settings.clips else {},  # A detail may quote the text.
        score_title=statistics.score_title(found.score),
        score_tiles=list(_score_tiles(run, found.score)),
        score_plots=list(score_plots(found)),
        other_plots=list(other_plots(found)),
        speakers=[(one, voice_sample(corpus, one) if settings.clips else "") for one in speakers],
        speaker_count=len(found.speakers),
        tabs=listening_tabs(corpus, found, settings.clips),
        wants_audio=settings.clips > 0,
    )


def _score_tiles(run: dict[str, Any], headline: str) -> Iterator[tuple[str, str, str]]:
    kept = statistics.fates(run["tally"]).kept.clips
    scores = statistics.telling_scores(run).items()
    for name, score in sorted(scores, key=lambda item: item[0] != headline):
        before, after = score["before"], score["after"]
        sample = f", on {counted(score['clips'])}" if score["clips"] < kept else ""
        note = f"{before:.3f} → {after:.3f}{sample}"
        yield statistics.score_title(name), f"{after - before:+.3f}", note


def _drops(corpus: CleanedCorpus) -> tuple[dict[str, list[dict[str, Any]]], int]:
    """The first few for each reason, and how many have no length."""
    drops: dict[str, list[dict[str, Any]]] = defaultdict(list)
    unread = 0
    for row in corpus.dropped():
        unread += row["duration"] is None
        if len(drops[row["reason"]]) < DROPS_SHOWN:
            drops[row["reason"]].append(shown_row(row))
    return dict(drops), unread
