"""What a stranger asks of a dataset, counted so that shards add up and no row is read again."""

from collections.abc import Iterable, Mapping
from typing import Any

from catalogs.store.schema import DUPLICATE_OF, TEXT_ORIGIN, Kept
from catalogs.store.tally import Tally, add_to

PROFILE = "profile"  # Its key in a marker's notes, and in run.json.
ADDED_TREBLE = 1.1  # Times the source's bandwidth. The measure itself moves by less.
MEANS = ("snr_before", "c50_before")


def count_row(row: Mapping[str, Any]) -> Tally:
    """`row` is a kept clip's columns. Those that it lacks count for nothing."""
    amount = {"clips": 1, "seconds": row["duration"]}
    recorded, stored = row.get("bandwidth_before"), row.get("bandwidth") or 0
    has_treble = recorded and row.get("outcome") == "enhanced" and stored > ADDED_TREBLE * recorded
    kinds = {
        "all": True,
        "text": (row.get("text") or "").strip(),
        "machine_text": row.get("text") and row.get(TEXT_ORIGIN) == "machine",
        "reviewed_text": row.get("text") and row.get(TEXT_ORIGIN) == "reviewed",
        "source_measured": recorded,
        "music": row.get("music_before"),
        "overlap": row.get("overlap"),
        "copies": row.get(DUPLICATE_OF),
    }
    counts: Tally = {kind: amount for kind, holds in kinds.items() if holds}
    counts |= {n: {"clips": 1, "sum": row[n]} for n in MEANS if isinstance(row.get(n), float)}
    if has_treble:
        counts["treble"] = amount | {"from": recorded, "to": stored}
    return counts | {"speakers": {row["speaker"]: amount} if row.get("speaker") else {}}


def count_kept(row: Kept) -> Tally:
    return count_row(row.columns | vars(row))


def profile_of(counts: Iterable[Tally]) -> dict[str, Any]:
    """The `profile` of run.json, from the counts of rows or of shards. It names no speaker."""
    total: Tally = {}
    for count in counts:
        add_to(total, count)
    speakers = total.pop("speakers", {}).values()
    return total | {
        "speakers": {
            "count": len(speakers),
            "clips": sum(speaker["clips"] for speaker in speakers),
            "most_seconds": max((speaker["seconds"] for speaker in speakers), default=0),
        }
    }
