"""Writing a shard: Parquet files first, then the marker that commits them together."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.clip import LONGEST_CLIP
from catalogs.store import schema, upgrade
from catalogs.store.checksums import verified, with_checksum
from catalogs.store.folder import WORK, OutputFolder
from catalogs.store.profile import PROFILE, count_kept
from catalogs.store.schema import ColumnTypes, Dropped, Kept
from catalogs.store.tally import Tally, add_to, tally_row

MARKERS = f"{WORK}/markers"
EXTRAS = f"{WORK}/extras"
VERIFIED = f"{WORK}/verified.json"  # Each file's size and times when it last matched its digest.
MAX_SECONDS = LONGEST_CLIP
ROW_GROUP = 100


@dataclass(frozen=True)
class ShardFile:
    """One Parquet file. Its name holds its digest, so two attempts never write over each other."""

    path: str  # Relative to the output folder.
    rows: int
    size: int
    digest: str  # SHA-256 of the file.
    language: str = ""
    split: str = ""
    seconds: float = 0.0

    @property
    def is_well_named(self) -> bool:
        return self.path.endswith(f"-{self.digest[:12]}.parquet")

    def matches(self, content: bytes) -> bool:
        """By the part of the digest that is in its name, which outlasts the bookkeeping."""
        return hashlib.sha256(content).hexdigest()[:12] == self.digest[:12]


class Measured(TypedDict):
    """What a measurement, or a step of the user's, has done to a shard."""

    version: str
    columns: list[str]
    awaiting: list[str]  # The ids of clips whose source it needed and could not read.


@dataclass
class Marker:
    """What one shard of the ledger became."""

    shard: str
    fingerprint: str  # Of the clips and the recipe that it was made from.
    columns: ColumnTypes = field(default_factory=dict)
    data: list[ShardFile] = field(default_factory=list)
    dropped: list[ShardFile] = field(default_factory=list)
    extras: dict[str, ShardFile] = field(default_factory=dict)  # Kept in the work folder, by kind.
    tally: Tally = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    uniform: bool = True  # Whether all of `data` has exactly `columns`.
    measured: dict[str, Measured] = field(default_factory=dict)  # By step, in their order.
    format_version: int = schema.FORMAT_VERSION

    @property
    def files(self) -> list[ShardFile]:
        return [*self.data, *self.dropped, *self.extras.values()]

    def commit(self, folder: OutputFolder) -> None:
        folder.write_json(f"{MARKERS}/{self.shard}.json", with_checksum(asdict(self)))


def read_marker(folder: OutputFolder, shard: str) -> Marker | None:
    """None for one that is missing or damaged."""
    stored = verified(folder.read_json(f"{MARKERS}/{shard}.json"))
    if stored is None:
        return None
    try:
        for kind in ("data", "dropped"):
            stored[kind] = [ShardFile(**file) for file in stored[kind]]
        stored["extras"] = {kind: ShardFile(**file) for kind, file in stored["extras"].items()}
        if "format_version" not in stored:
            stored |= upgrade.MARKER_1
        marker = Marker(**stored)
        is_whole = marker.shard == shard and all(file.is_well_named for file in marker.files)
    except (AttributeError, KeyError, TypeError):  # Format 1 has no checksum.
        return None
    return marker if is_whole else None


def distrust_files(folder: OutputFolder) -> None:
    """Have the next `clean` read every file: a failing disk changes no file's size or time."""
    with contextlib.suppress(OSError):
        folder.remove(VERIFIED)


def write_table(folder: OutputFolder, stem: str, table: pa.Table, **about: Any) -> ShardFile:
    sink = pa.BufferOutputStream()
    # FLAC does not compress again, and statistics over it would only bloat the footer.
    light = [name for name in table.column_names if name not in ("audio", "before", "after")]
    pq.write_table(
        table,
        sink,
        row_group_size=ROW_GROUP,
        compression=dict.fromkeys(light, "zstd"),
        use_dictionary=light,
        write_statistics=light,
        write_page_checksum=True,
    )
    content = sink.getvalue().to_pybytes()
    digest = hashlib.sha256(content).hexdigest()
    path = f"{stem}-{digest[:12]}.parquet"
    folder.write(path, content)
    return ShardFile(path, table.num_rows, len(content), digest, **about)


class ShardWriter:
    """Holds at most ten minutes of audio. Nothing counts until `commit`."""

    def __init__(
        self, folder: OutputFolder, shard: str, fingerprint: str, columns: ColumnTypes
    ) -> None:
        self._folder = folder
        self.marker = Marker(shard, fingerprint, dict(columns))
        self._kept: list[Kept] = []
        self._dropped: list[Dropped] = []
        self._seconds = 0.0

    def add(self, row: Kept | Dropped) -> None:
        add_to(self.marker.tally, tally_row(row))
        if isinstance(row, Dropped):
            self._dropped.append(row)
            return
        add_to(self.marker.notes.setdefault(PROFILE, {}), count_kept(row))
        if self._seconds + row.duration > MAX_SECONDS:
            self._flush()
        self._kept.append(row)
        self._seconds += row.duration

    def add_extra(self, kind: str, table: pa.Table) -> None:
        """A table that belongs to the shard but not to the dataset."""
        stem = f"{EXTRAS}/{kind}/{self.marker.shard}"
        self.marker.extras[kind] = write_table(self._folder, stem, table)

    def commit(self) -> Marker:
        self._flush()
        if self._dropped:
            table = pa.Table.from_pylist([asdict(row) for row in self._dropped], schema.DROPPED)
            stem = f"dropped/{self.marker.shard}"
            self.marker.dropped.append(write_table(self._folder, stem, table))
        self.marker.commit(self._folder)
        return self.marker

    def _flush(self) -> None:
        marker = self.marker
        found = (schema.types_of(row.columns) for row in self._kept)
        columns = schema.widen([marker.columns, *found])
        if marker.data and columns != marker.columns:
            marker.uniform = False
        marker.columns = columns
        groups = defaultdict(list)
        for row in self._kept:
            groups[schema.folder_name(row.language), schema.split_name(row.split)].append(row)
        for (language, split), rows in groups.items():
            self._write(language, split, rows)
        self._kept, self._seconds = [], 0.0

    def _write(self, language: str, split: str, rows: Sequence[Kept]) -> None:
        marker = self.marker
        table = schema.kept_table(rows, schema.build_schema(marker.columns))
        stem = f"data/{language}/{split}/{marker.shard}-{len(marker.data):03d}"
        seconds = sum(row.duration for row in rows)
        marker.data.append(
            write_table(self._folder, stem, table, language=language, split=split, seconds=seconds)
        )
