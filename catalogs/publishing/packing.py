"""The selected rows of small work files, joined into files of the size that the Hub likes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.hash_sampling import hash_fraction
from catalogs.selection.pieces import Piece, read_pieces
from catalogs.store.disclosure import shown_row
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import DUPLICATE_OF
from catalogs.store.shards import ROW_GROUP

FORMAT_VERSION = 1
MAX_GROUP_BYTES = 100_000_000  # The Hub's viewer gives up on row groups much larger than this.
PACK_NAME = re.compile(r"data/[^/]+/[^/]+/part-[\w-]+-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class Pack:
    """One file on the Hub. Its name follows from its content, so it is known before it is made."""

    corpus: CleanedCorpus
    pieces: tuple[Piece, ...]
    schema: pa.Schema
    conceals: bool = False  # Whether its ids or sources name folders that must not leave.
    shown_ids: Mapping[str, str] = field(default_factory=dict)  # For the ids that copies point at.

    @property
    def language(self) -> str:
        return self.pieces[0].language

    @property
    def split(self) -> str:
        return self.pieces[0].split

    @property
    def rows(self) -> int:
        return sum(len(piece.rows) for piece in self.pieces)

    @property
    def size(self) -> int:
        """In bytes, near enough."""
        return sum(piece.size for piece in self.pieces)

    @property
    def digest(self) -> str:
        made_of = (FORMAT_VERSION, self.schema.names, [piece.digest for piece in self.pieces])
        return hashlib.sha256(
            ascii((*made_of, "concealed") if self.conceals else made_of).encode()
        ).hexdigest()

    @property
    def path(self) -> str:
        name = f"part-{_place(self.pieces[0])}-{self.digest[:16]}.parquet"
        return f"data/{self.language}/{self.split}/{name}"

    def write(self, target: Path) -> None:
        light = [name for name in self.schema.names if name != "audio"]
        with pq.ParquetWriter(
            target,
            self.schema,
            compression=dict.fromkeys(light, "zstd"),
            use_dictionary=light,
            write_statistics=light,
            write_page_index=True,
            # Lets the Hub's storage skip the part of a grown file that it already has.
            use_content_defined_chunking=True,
        ) as writer:
            waiting = pa.Table.from_batches([], self.schema)  # empty_table() imports pandas.
            for table in self._tables():
                waiting = pa.concat_tables([waiting, table])
                while waiting.num_rows >= ROW_GROUP or waiting.nbytes > MAX_GROUP_BYTES:
                    writer.write_table(waiting.slice(0, ROW_GROUP))
                    waiting = waiting.slice(min(ROW_GROUP, waiting.num_rows))
            if waiting.num_rows:
                writer.write_table(waiting)

    def _tables(self) -> Iterator[pa.Table]:
        for _, whole in read_pieces(self.corpus, self.pieces):
            table = whole.select(self.schema.names)
            if self.conceals:
                table = pa.Table.from_pylist(list(map(self._shown, table.to_pylist())), self.schema)
            yield table

    def _shown(self, row: dict[str, Any]) -> dict[str, Any]:
        first = row.get(DUPLICATE_OF) or ""
        return shown_row(row) | (
            {DUPLICATE_OF: self.shown_ids[first]} if first in self.shown_ids else {}
        )


def plan_packs(
    corpus: CleanedCorpus, pieces: Sequence[Piece], schema: pa.Schema, target_bytes: float
) -> list[Pack]:
    groups = defaultdict(list)
    for piece in sorted(pieces, key=_place):
        groups[piece.language, piece.split].append(piece)
    return [
        Pack(corpus, run, schema) for some in groups.values() for run in _runs(some, target_bytes)
    ]


def _runs(pieces: Sequence[Piece], target_bytes: float) -> Iterator[tuple[Piece, ...]]:
    """Runs of half to one and a half times the target.

    Filling each to the brim would let one changed piece shift every later boundary, and so have
    the whole corpus uploaded again. Here the hash of its name lets a piece end a run.
    """
    run: list[Piece] = []
    size = 0
    for piece in pieces:
        if run and size + piece.size > 1.5 * target_bytes:
            yield tuple(run)
            run, size = [], 0
        run.append(piece)
        size += piece.size
        if (
            size >= target_bytes / 2
            and hash_fraction(_place(piece)) < 2 * piece.size / target_bytes
        ):
            yield tuple(run)
            run, size = [], 0
    if run:
        yield tuple(run)


def _place(piece: Piece) -> str:
    """Its file's name without the digest, which stays when the file is redone."""
    return PurePosixPath(piece.file.path).stem.rpartition("-")[0]
