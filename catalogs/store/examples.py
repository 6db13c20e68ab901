"""The few clips that are kept both before and after, so that the report can play them."""

import functools
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from catalogs.audio.encode import flac_bytes
from catalogs.audio.samples import Waveform
from catalogs.hash_sampling import hash_fraction
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.rewriting import read_rows
from catalogs.store.schema import Kept
from catalogs.store.shards import EXTRAS, Marker, ShardFile, ShardWriter, write_table

KINDS = ("best", "worst", "reverted", "random")
PER_KIND = 6
MAX_SECONDS = 12.0

SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "rank": pa.float64(),
        "id": pa.string(),
        "text": pa.string(),
        "language": pa.string(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "score_before": pa.float64(),
        "score_after": pa.float64(),
        "before": pa.binary(),
        "after": pa.binary(),
    }
)


@dataclass(frozen=True)
class ListeningExample:
    id: str
    text: str | None
    language: str
    outcome: str
    reason: str | None
    score_before: float | None
    score_after: float | None
    before: bytes  # FLAC of the clip's start.
    after: bytes  # For a reverted clip, the enhancement that the guard refused.


Ranked = tuple[str, float, ListeningExample]  # With its kind and its rank. The lowest ranks win.


class Shortlist:
    """One shard's candidates. Only those that stay to the end are encoded."""

    def __init__(self, per_kind: int) -> None:
        self._per_kind = min(per_kind, PER_KIND)
        self._held: dict[str, list[tuple[float, Callable[[], ListeningExample]]]] = defaultdict(
            list
        )

    def offer(self, row: Kept, before: Waveform, after: Waveform, rate: int) -> None:
        scores = row.columns.get("vqscore_before"), row.columns.get("vqscore_after")
        starts = [
            np.nan_to_num(audio[: round(MAX_SECONDS * rate)], posinf=0, neginf=0)
            for audio in (before, after)
        ]

        @functools.cache
        def example() -> ListeningExample:
            about = row.id, row.text, row.language, row.outcome, row.reason
            return ListeningExample(
                *about, *scores, flac_bytes(starts[0], rate), flac_bytes(starts[1], rate)
            )

        ranks = {"reverted" if row.outcome == "original" else "random": hash_fraction(row.id)}
        if row.outcome != "original" and scores[0] is not None and scores[1] is not None:
            ranks |= {"best": scores[0] - scores[1], "worst": scores[1] - scores[0]}
        for kind, rank in ranks.items():
            self._held[kind].append((rank, example))
            self._held[kind].sort(key=itemgetter(0))
            del self._held[kind][self._per_kind :]

    def ranked(self) -> list[Ranked]:
        return [(kind, rank, make()) for kind, held in self._held.items() for rank, make in held]


def store_examples(writer: ShardWriter, ranked: Iterable[Ranked]) -> None:
    rows = [{"kind": kind, "rank": rank, **asdict(example)} for kind, rank, example in ranked]
    if rows:
        writer.add_extra("examples", pa.Table.from_pylist(rows, SCHEMA))
        writer.marker.notes["examples"] = [(row["kind"], row["rank"]) for row in rows]


def stored_examples(folder: OutputFolder, marker: Marker) -> list[Ranked]:
    rows = read_rows(folder, marker.extras.get("examples"))
    return [(row.pop("kind"), row.pop("rank"), ListeningExample(**row)) for row in rows]


def gather_examples(folder: OutputFolder, markers: Sequence[Marker]) -> list[ShardFile]:
    """Copy the winners of all shards into one file, and let go of the shards that have none."""
    holders = [marker for marker in markers if "examples" in marker.extras]
    entries = [
        (kind, rank, index, row)
        for index, marker in enumerate(holders)
        for row, (kind, rank) in enumerate(marker.notes["examples"])
    ]
    winners = [
        entry
        for kind in KINDS
        for entry in heapq.nsmallest(PER_KIND, (entry for entry in entries if entry[0] == kind))
    ]
    rows: list[dict[str, Any]] = []
    for _, _, index, row in winners:
        rows += read_rows(folder, holders[index].extras["examples"])[row : row + 1]
    winning = {index for _, _, index, _ in winners}
    losers = [marker for index, marker in enumerate(holders) if index not in winning]
    for marker in losers:
        del marker.extras["examples"], marker.notes["examples"]
    list(in_parallel(lambda marker: marker.commit(folder), losers))
    if not rows:
        return []
    return [write_table(folder, f"{EXTRAS}/examples", pa.Table.from_pylist(rows, SCHEMA))]
