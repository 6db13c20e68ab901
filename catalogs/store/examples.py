"""The source's audio, and any refused take, of the few clips that the report is likely to play."""

import functools
import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from catalogs.audio.encode import flac_bytes
from catalogs.audio.offset import find_offset
from catalogs.audio.samples import Waveform
from catalogs.clip import Seconds
from catalogs.hash_sampling import hash_fraction
from catalogs.pages.players import MAX_SECONDS, Span, window_start
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.rewriting import read_rows
from catalogs.store.schema import Kept
from catalogs.store.shards import EXTRAS, Marker, ShardFile, ShardWriter, write_table

KINDS = ("best", "worst", "reverted", "random")
PER_KIND = 6
_IN_ALL = 600  # Candidates of a kind that a run of many shards holds until it ends.

SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "rank": pa.float64(),
        "id": pa.string(),
        "before": pa.binary(),
        "after": pa.binary(),
        "start": pa.float64(),
        "offset": pa.float64(),
    }
)

_SPOT = re.compile(r"(?:(\d+\.\d+) s )?(?:near|at) (\d+\.\d+) s|(\d+\.\d+)-(\d+\.\d+)")


@dataclass(frozen=True)
class ListeningExample:
    id: str
    before: bytes  # FLAC of a window of the source.
    after: bytes  # For a reverted clip, that window of the enhancement that the guard refused.
    start: Seconds = 0.0  # Of the window, in the source.
    offset: Seconds | None = None  # Of the stored audio, in the source. Release 0.1.0 noted none.

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{field.name: row[field.name] for field in fields(cls) if field.name in row})


Ranked = tuple[str, float, ListeningExample]  # With its kind and its rank. The lowest ranks win.


def headline_score(columns: Container[str]) -> str:
    """The score by which clips are ranked."""
    return "mos" if "mos_before" in columns and "mos_after" in columns else "vqscore"


def guard_spots(*remarks: str | None) -> list[Span]:
    """The places in a clip's source that its `reason` and the like point to."""
    spots = []
    for length, middle, start, end in _SPOT.findall(" ".join(filter(None, remarks))):
        reach = float(length or 0) / 2
        around = (max(0.0, float(middle or 0) - reach), float(middle or 0) + reach)
        spots.append(around if middle else (float(start), float(end)))
    return spots


def ranks(row: Mapping[str, Any], score: str) -> dict[str, float]:
    """The row's rank in each kind that it may be played in."""
    before, after = row.get(f"{score}_before"), row.get(f"{score}_after")
    if row["outcome"] == "original":
        kind = "random" if row["reason"] == "no_model" else "reverted"
        by_chance = 10 + hash_fraction(row["id"])  # After every score.
        return {kind: after if kind == "reverted" and after is not None else by_chance}
    if before is None or after is None:
        return {"random": hash_fraction(row["id"])}
    return {"random": hash_fraction(row["id"]), "best": before - after, "worst": after - before}


class Shortlist:
    """One shard's candidates. Only those that stay to the end are encoded.

    In a very large run a shard holds fewer than it might win, and the report reads the source.
    """

    def __init__(self, shards_in_all: int = 1) -> None:
        self._per_kind = min(PER_KIND, math.ceil(_IN_ALL / shards_in_all))
        self._held: dict[str, list[tuple[float, Callable[[], ListeningExample]]]] = defaultdict(
            list
        )

    def offer(
        self, row: Kept, stored: Waveform, before: Waveform, after: Waveform, rate: int
    ) -> None:
        @functools.cache
        def example() -> ListeningExample:
            offset = find_offset(stored, row.sample_rate, before, rate)
            spots = guard_spots(row.reason, row.guard)
            start = window_start(len(before) / rate, offset, spots)
            window = slice(round(start * rate), round((start + MAX_SECONDS) * rate))
            refused = np.nan_to_num(after[window], posinf=0, neginf=0)
            is_refused = row.outcome == "original" and len(refused) > 0
            takes = (
                flac_bytes(before[window], rate),
                flac_bytes(refused, rate) if is_refused else b"",
            )
            return ListeningExample(row.id, *takes, start, offset)

        for kind, rank in ranks(vars(row) | row.columns, headline_score(row.columns)).items():
            self._held[kind].append((rank, example))
            self._held[kind].sort(key=itemgetter(0))
            del self._held[kind][PER_KIND if kind == "reverted" else self._per_kind :]

    def ranked(self) -> list[Ranked]:
        return [(kind, rank, make()) for kind, held in self._held.items() for rank, make in held]


def store_examples(writer: ShardWriter, ranked: Iterable[Ranked]) -> None:
    rows = [{"kind": kind, "rank": rank, **asdict(example)} for kind, rank, example in ranked]
    if rows:
        writer.add_extra("examples", pa.Table.from_pylist(rows, SCHEMA))
        writer.marker.notes["examples"] = [(row["kind"], row["rank"]) for row in rows]


def stored_examples(folder: OutputFolder, marker: Marker) -> list[Ranked]:
    rows = read_rows(folder, marker.extras.get("examples"))
    return [(row["kind"], row["rank"], ListeningExample.from_row(row)) for row in rows]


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
