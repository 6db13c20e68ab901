"""Small work shards, joined into files of the size that the Hub likes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.hash_sampling import hash_fraction
from catalogs.store.disclosure import shown_row
from catalogs.store.reader import CleanedCorpus
from catalogs.store.shards import ROW_GROUP, ShardFile

FORMAT_VERSION = 1
MAX_GROUP_BYTES = 100_000_000  # The Hub's viewer gives up on row groups much larger than this.
PACK_NAME = re.compile(r"data/[^/]+/[^/]+/part-[\w-]+-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class Pack:
    """One file on the Hub. Its name follows from its content, so it is known before it is made."""

    corpus: CleanedCorpus
    shards: tuple[ShardFile, ...]
    schema: pa.Schema
    conceals: bool = False  # Whether its ids or sources name folders that must not leave.

    @property
    def language(self) -> str:
        return self.shards[0].language

    @property
    def split(self) -> str:
        return self.shards[0].split

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def size(self) -> int:
        """In bytes, near enough."""
        return sum(shard.size for shard in self.shards)

    @property
    def digest(self) -> str:
        made_of = (FORMAT_VERSION, self.schema.names, [shard.digest for shard in self.shards])
        return hashlib.sha256(
            ascii((*made_of, "concealed") if self.conceals else made_of).encode()
        ).hexdigest()

    @property
    def path(self) -> str:
        first = self.shards[0]
        return f"{PurePosixPath(first.path).parent}/part-{_place(first)}-{self.digest[:16]}.parquet"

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
            for shard in self.shards:
                waiting = pa.concat_tables([waiting, self._read(shard)])
                while waiting.num_rows >= ROW_GROUP or waiting.nbytes > MAX_GROUP_BYTES:
                    writer.write_table(waiting.slice(0, ROW_GROUP))
                    waiting = waiting.slice(min(ROW_GROUP, waiting.num_rows))
            if waiting.num_rows:
                writer.write_table(waiting)

    def _read(self, shard: ShardFile) -> pa.Table:
        content = self.corpus.checked_bytes(shard)
        table = pq.ParquetFile(pa.BufferReader(content)).read(self.schema.names)
        if self.conceals:
            return pa.Table.from_pylist(list(map(shown_row, table.to_pylist())), self.schema)
        return table


def concealing(pack: Pack) -> Pack:
    """The pack, made to hide any folders outside the corpus that its rows name."""
    rows = pack.corpus.rows(["id", "source"], pack.shards)
    return replace(pack, conceals=any(shown_row(row) != row for row in rows))


def plan_packs(
    corpus: CleanedCorpus, shards: Sequence[ShardFile], schema: pa.Schema, target_bytes: float
) -> list[Pack]:
    groups = defaultdict(list)
    for shard in sorted(shards, key=lambda shard: shard.path):
        groups[shard.language, shard.split].append(shard)
    return [
        Pack(corpus, run, schema) for some in groups.values() for run in _runs(some, target_bytes)
    ]


def _runs(shards: Sequence[ShardFile], target_bytes: float) -> Iterator[tuple[ShardFile, ...]]:
    """Runs of half to one and a half times the target.

    Filling each to the brim would let one changed shard shift every later boundary, and so have
    the whole corpus uploaded again. Here the hash of its name lets a shard end a run.
    """
    run: list[ShardFile] = []
    size = 0
    for shard in shards:
        if run and size + shard.size > 1.5 * target_bytes:
            yield tuple(run)
            run, size = [], 0
        run.append(shard)
        size += shard.size
        if (
            size >= target_bytes / 2
            and hash_fraction(_place(shard)) < 2 * shard.size / target_bytes
        ):
            yield tuple(run)
            run, size = [], 0
    if run:
        yield tuple(run)


def _place(shard: ShardFile) -> str:
    """The shard's name without its digest, which stays when the shard is redone."""
    return PurePosixPath(shard.path).stem.rpartition("-")[0]
