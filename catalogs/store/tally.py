"""Counts that add up over shards, so that a summary never has to read the rows."""

import math
from collections.abc import Iterable
from typing import Any

from catalogs.clip import Seconds
from catalogs.store.schema import MODEL, Dropped, Kept

# Nested mappings with numbers for leaves.
Tally = dict[str, Any]


def tally_row(row: Kept | Dropped) -> Tally:
    outcome = row.outcome if isinstance(row, Kept) else "dropped"
    amount = {"clips": 1, "seconds": row.duration or 0.0}
    columns = row.columns if isinstance(row, Kept) else {}
    scores = {}
    for name in (name.removesuffix("_before") for name in columns if name.endswith("_before")):
        pair = columns[f"{name}_before"], columns.get(f"{name}_after")
        if not name.startswith("source_") and all(_is_number(value) for value in pair):
            scores[name] = {"clips": 1, "before": pair[0], "after": pair[1]}
    reason = (row.reason or "").partition(":")[0]
    models = {columns[MODEL]: 1} if columns.get(MODEL) else {}
    amounts = {row.language: {outcome: {reason: amount}}}
    return {"amounts": amounts, "scores": scores, "models": models}


def tally_removed(
    row: Kept | Dropped, source_seconds: Seconds | None, cut_out: Seconds | None
) -> Tally:
    """The audio that is in neither `data` nor `dropped`. `clips` counts where that is known."""
    if source_seconds is None or cut_out is None:
        return {}
    trimmed = source_seconds - (row.duration or 0.0)
    trimmed = trimmed if trimmed > 1e-3 else 0.0  # Resampling rounds a length.
    return {"removed": {row.language: {"clips": 1, "trimmed": trimmed, "cut": cut_out}}}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def add_to(total: Tally, more: Tally) -> None:
    for key, value in more.items():
        if isinstance(value, dict):
            add_to(total.setdefault(key, {}), value)
        else:
            total[key] = total.get(key, 0) + value


def summarise(tallies: Iterable[Tally]) -> dict[str, Any]:
    """The `counts`, `tally`, `scores`, `models` and `removed` of run.json."""
    total: Tally = {"amounts": {}, "scores": {}, "models": {}, "removed": {}}
    for tally in tallies:
        add_to(total, tally)
    lines = [
        {"language": language, "outcome": outcome, "reason": reason or None, **amount}
        for language, outcomes in sorted(total["amounts"].items())
        for outcome, reasons in sorted(outcomes.items())
        for reason, amount in sorted(reasons.items())
    ]
    counts = {
        outcome: sum(line["clips"] for line in lines if line["outcome"] == outcome)
        for outcome in ("enhanced", "original", "dropped")
    }
    means = {
        name: sums | {when: sums[when] / sums["clips"] for when in ("before", "after")}
        for name, sums in sorted(total["scores"].items())
    }
    sums = {name: total[name] for name in ("models", "removed")}
    return {"counts": counts, "tally": lines, "scores": means, **sums}
