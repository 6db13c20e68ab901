"""Scoring targets, to leave out those that are not clean: clips by VQScore, speakers by opinion."""

import fnmatch
import json
from pathlib import Path

import numpy as np

from configs.errors import SettingsError
from configs.process.limits import usable_cores
from configs.process.threads import in_threads
from configs.training import CurationSettings
from enhancer.inference.vqscore import VqScorer
from enhancer.metrics.opinion import Predictor
from enhancer.simulation.pool import Pool
from enhancer.training.loop import Report

CUTS = 12
OPINION_SECONDS = 7.68  # What Distill-MOS hears at once.
SECONDS_PER_RATING, MOST_RATINGS = 150, 8
WIDE_BAND_RATE = 24_000


def score_pool(pool: Pool, scorer: VqScorer, report: Report) -> np.ndarray:
    scores = np.zeros(len(pool), np.float32)
    results = in_threads(
        lambda entry: scorer.score(pool.read(entry), int(entry["rate"])), pool.index, usable_cores()
    )
    for number, score in enumerate(results):
        report(number / len(pool), "Scoring targets")
        scores[number] = score
    return scores


def rate_speakers(pool: Pool, predict: Predictor, report: Report) -> np.ndarray:
    """For each recording, its speaker's mean opinion score over a few of their longer clips."""
    groups, ratings = pool.index["group"], np.zeros(len(pool.groups), np.float32)
    order = np.lexsort((pool.seconds < OPINION_SECONDS / 2, groups))
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        report(groups[members[0]] / len(ratings), "Rating speakers")
        count = min(1 + int(pool.seconds[members].sum() / SECONDS_PER_RATING), MOST_RATINGS)
        longer = members[: max(1, len(members) // 2)]
        sample = pool.index[longer[np.linspace(0, len(longer) - 1, count).astype(int)]]
        ratings[groups[members[0]]] = np.mean(
            [predict(pool.read(e, 0, int(OPINION_SECONDS * e["rate"])), e["rate"]) for e in sample]
        )
    return ratings[groups]


def best_share(pool: Pool, scores: np.ndarray, share: float, kinds: np.ndarray) -> np.ndarray:
    """A mask of the best `share` of the hours of each kind."""
    keep = np.zeros(len(pool), bool)
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        ranked = members[np.argsort(-scores[members], kind="stable")]
        seconds = pool.seconds[ranked]
        keep[ranked[np.cumsum(seconds) - seconds <= share * seconds.sum()]] = True
    return keep


def best_rated(pool: Pool, ratings: np.ndarray, share: float) -> np.ndarray:
    """Full-band speech is scarce, so it competes only with its like."""
    return best_share(pool, ratings, share, pool.index["rate"] > WIDE_BAND_RATE)


def cleanest(pool: Pool, scores: np.ndarray, settings: CurationSettings) -> Pool:
    """The speech for the last fine-tune: named sources, or else the best hours at each rate."""
    if settings.cleanest_sources:
        named = [
            any(fnmatch.fnmatchcase(s, p) for p in settings.cleanest_sources) for s in pool.sources
        ]
        keep = np.array(named)[pool.index["source"]]
        if not keep.any():
            raise SettingsError(
                f"curation.cleanest_sources matches none of {', '.join(pool.sources)}."
            )
        return pool.where(keep)
    return pool.where(best_share(pool, scores, settings.cleanest_share, pool.index["rate"]))


def write_report(folder: Path, pool: Pool, scores: np.ndarray, cut: float) -> str:
    """Write the hours kept at each cut and a histogram for each source; return the table."""
    from matplotlib.figure import Figure

    cuts = sorted({cut, *np.linspace(scores.min(), scores.max(), CUTS).round(3).tolist()})
    hours = pool.seconds / 3600
    figure = Figure(figsize=(8, 0.6 + 1.3 * len(pool.sources)), layout="constrained")
    axes = figure.subplots(len(pool.sources), sharex=True, squeeze=False)[:, 0]
    kept = {}
    for number, (name, axis) in enumerate(zip(pool.sources, axes, strict=True)):
        own = pool.index["source"] == number
        kept[name] = [float(hours[own & (scores >= c)].sum()) for c in cuts]
        axis.hist(scores[own], 50, (scores.min(), scores.max()), weights=hours[own])
        axis.axvline(cut, color="crimson")
        axis.set_title(name, loc="left", fontsize=9, parse_math=False)
    figure.supxlabel("VQScore")
    figure.supylabel("Hours")
    figure.savefig(folder / "histograms.png")
    (folder / "hours.json").write_text(
        json.dumps({"format_version": 1, "cut": cut, "cuts": cuts, "hours_kept": kept})
    )
    rows = [
        f"| {c:.3f}{' (used)' if c == cut else ''} | {total:.2f} | {total / hours.sum():.0%} |"
        for c, total in zip(cuts, np.sum(list(kept.values()), axis=0), strict=True)
    ]
    return "\n".join(["| Cut | Hours kept | Share |", "|---|---|---|", *rows])
