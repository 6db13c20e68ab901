"""Audio fingerprints wait beside their shard, and are matched across the whole output."""

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.ledger import digest_of
from catalogs.store.rewriting import read_rows, read_table
from catalogs.store.shards import Marker, Measured, ShardWriter, distrust_files
from enhancer.judges.fingerprints import FINGERPRINT, first_copies
from flows.cleaning.steps.fingerprint import Fingerprint

Copies = dict[str, str]  # By the id of a later copy, that of the first.

_KIND = "fingerprints"
_NOTE = "duplicates"
_TABLE = pa.schema(
    {"id": pa.string(), "fingerprint": pa.binary(FINGERPRINT.itemsize), "is_kept": pa.bool_()}
)


def stored(folder: OutputFolder, marker: Marker) -> dict[str, bytes]:
    return {row["id"]: row["fingerprint"] for row in read_rows(folder, marker.extras.get(_KIND))}


def standing_measurements(folder: OutputFolder, marker: Marker) -> dict[str, Measured]:
    """The shard's measurements. Fingerprints that can no longer be read are due again."""
    record = marker.measured.get(Fingerprint.name)
    if record and read_table(folder, marker.extras.get(_KIND)) is None:
        return marker.measured | {Fingerprint.name: record | {"version": ""}}
    return marker.measured


def store(
    writer: ShardWriter,
    fingerprints: Mapping[str, bytes],
    ids: Iterable[str],
    kept: Mapping[str, str | None],
) -> None:
    """In the order of `ids`. `kept` holds each kept row's `duplicate_of`, as it was written."""
    rows = [
        {"id": id_, "fingerprint": fingerprints[id_], "is_kept": id_ in kept}
        for id_ in ids
        if id_ in fingerprints
    ]
    writer.add_extra(_KIND, pa.Table.from_pylist(rows, _TABLE))
    writer.marker.notes |= note({id_: first for id_, first in kept.items() if first})


def note(copies: Copies) -> dict[str, str]:
    """For a marker, to tell whether its rows already say this."""
    return {_NOTE: digest_of([json.dumps(copies, sort_keys=True)])}


def are_written(marker: Marker, copies: Copies) -> bool:
    return note(copies).items() <= marker.notes.items()


def find(folder: OutputFolder, markers: Sequence[Marker]) -> dict[str, Copies]:
    """By shard. The first copy is the kept clip that came first to the ledger."""

    def read(marker: Marker) -> pa.Table:
        table = read_table(folder, marker.extras[_KIND])
        if table is None:
            distrust_files(folder)
            raise OSError(f"{marker.extras[_KIND].path} is damaged. The next run mends it.")
        return table.filter(table["is_kept"])

    in_order = sorted(markers, key=lambda marker: int(marker.shard))
    prints = np.empty(sum(marker.extras[_KIND].rows for marker in markers), FINGERPRINT)
    ids, ends = [], [0]
    for table in in_parallel(read, in_order):
        ends.append(ends[-1] + len(table))
        prints[ends[-2] : ends[-1]] = np.frombuffer(
            b"".join(table["fingerprint"].to_pylist()), FINGERPRINT
        )
        ids += table["id"].chunks
    first = first_copies(prints[: ends[-1]])
    later = np.flatnonzero(first != np.arange(len(first)))
    names = pa.chunked_array(ids, pa.string()).cast(pa.large_string())
    shards = np.searchsorted(ends, later, side="right") - 1
    copies: dict[str, Copies] = {marker.shard: {} for marker in markers}
    pairs = (names.take(indices).to_pylist() for indices in (later, first[later]))
    for shard, copy, original in zip(shards, *pairs, strict=True):
        copies[in_order[shard].shard][copy] = original
    return copies
