"""Scoring every target with VQScore, to leave out those that are not clean."""

import fnmatch
import json
from pathlib import Path

import numpy as np

from configs.errors import SettingsError
from configs.process.limits import usable_cores
from configs.process.threads import in_threads
from configs.training import CurationSettings
from enhancer.inference.vqscore import VqScorer
from enhancer.simulation.pool import Pool
from enhancer.training.loop import Report

CUTS = 12


def score_pool(pool: Pool, scorer: VqScorer, report: Report) -> np.ndarray:
    scores = np.zeros(len(pool), np.float32)
    results = in_threads(
        lambda entry: scorer.score(pool.read(entry), int(entry["rate"])), pool.index, usable_cores()
    )
    for number, score in enumerate(results):
        report(number / len(pool), "Scoring targets")
        scores[number] = score
    return scores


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
    keep = np.zeros(len(pool), bool)
    for rate in np.unique(pool.index["rate"]):
        members = np.flatnonzero(pool.index["rate"] == rate)
        ranked = members[np.argsort(-scores[members])]
        seconds = pool.seconds[ranked]
        keep[ranked[np.cumsum(seconds) - seconds <= settings.cleanest_share * seconds.sum()]] = True
    return pool.where(keep)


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
