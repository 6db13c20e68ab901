"""The rows of an output without their audio, and a copy of them in a few large files.

A million rows lie in ten thousand files, which take seconds to open. Each part of the index is
named after the files that it copies, so it is never stale, and any part may be deleted. It is
an Arrow stream, which is mapped into memory as it is, followed by its CRC-32.
"""

import contextlib
import itertools
import posixpath
import zlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.store.folder import WORK, in_parallel
from catalogs.store.ledger import digest_of
from catalogs.store.reader import CleanedCorpus
from catalogs.store.shards import ShardFile

FORMAT_VERSION = 1
INDEX = f"{WORK}/index"
_FEWEST_FILES = 64  # Fewer are read as quickly as they are.
_SHARDS_PER_PART = 256
_BLOCK = 2**18
_CRC_OF_A_WHOLE_PART = 0x2144DF1C  # Of any bytes that end in their own CRC-32.


def listed_files(corpus: CleanedCorpus) -> tuple[list[ShardFile], list[ShardFile]]:
    """The files of kept clips and of dropped ones, in the order in which their rows are read."""
    return corpus.shards(), [ShardFile(**file) for file in corpus.run["files"]["dropped"]]


def read_light(
    corpus: CleanedCorpus, files: Sequence[ShardFile], columns: Sequence[str] | None
) -> Iterator[pa.Table]:
    """Asking for every column but the audio, with None, also fills in the index."""
    for path, part in _parts(files):
        table = _read_part(corpus, path, columns) if path else None
        if table is None:
            table = _read_files(corpus, part, columns)
            if path and columns is None:
                _write_part(corpus, path, table)
        yield table


def update_index(corpus: CleanedCorpus) -> None:
    """Add the parts that are missing, and remove those that hold rows which are gone."""
    stored = set(corpus.folder.sizes(INDEX))
    for files in listed_files(corpus):
        for path, part in _parts(files):
            if path and path not in stored:
                _write_part(corpus, path, _read_files(corpus, part, None))
            stored.discard(path or "")
    for path in stored:
        with contextlib.suppress(PermissionError):  # On Windows, while a review has it open.
            corpus.folder.remove(path)


def _parts(files: Sequence[ShardFile]) -> Iterator[tuple[str | None, list[ShardFile]]]:
    def number(file: ShardFile) -> int:
        return int(posixpath.basename(file.path).partition("-")[0]) // _SHARDS_PER_PART

    for _, group in itertools.groupby(files, number):
        part = list(group)
        name = f"{FORMAT_VERSION}-{digest_of(file.path for file in part)}.arrows"
        yield f"{INDEX}/{name}" if len(files) >= _FEWEST_FILES else None, part


def _read_part(corpus: CleanedCorpus, path: str, columns: Sequence[str] | None) -> pa.Table | None:
    """None for one that is missing or damaged."""
    folder, crc = corpus.folder, 0
    try:
        if folder.is_local:
            with folder.open(path) as file:  # Through the map, every column would take memory.
                while block := file.read(_BLOCK):
                    crc = zlib.crc32(block, crc)
            content = pa.memory_map(folder.path(path)).read_buffer()
        else:
            crc = zlib.crc32(content := folder.read(path))
    except OSError:
        return None
    if crc != _CRC_OF_A_WHOLE_PART:
        return None
    table = pa.ipc.open_stream(content).read_all()
    table = table.select(columns) if columns else table
    if folder.is_local or not columns:
        return table
    return pa.table([pa.concat_arrays(c.chunks) for c in table.columns], table.schema)  # A copy.


def _write_part(corpus: CleanedCorpus, path: str, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    content = sink.getvalue().to_pybytes()
    with contextlib.suppress(OSError):  # An output may be read-only.
        corpus.folder.write(path, content + zlib.crc32(content).to_bytes(4, "little"))


def _read_files(
    corpus: CleanedCorpus, files: Sequence[ShardFile], columns: Sequence[str] | None
) -> pa.Table:
    light = [name for name in corpus.schema.names if name != "audio"]

    def read(file: ShardFile) -> pa.Table:
        if not file.language:  # Of dropped clips, and small.
            return pq.ParquetFile(pa.BufferReader(corpus.checked_bytes(file))).read(columns)
        # Checking the digest means reading the audio, so that waits unless the rows look wrong.
        try:
            table = corpus.table(file, columns or light)
        except Exception:  # Damage can surface as nearly any error.
            corpus.checked_bytes(file)
            raise
        if table.num_rows != file.rows or table["id"].null_count or table["duration"].null_count:
            corpus.checked_bytes(file)
        return table

    tables = map(read, files) if corpus.folder.is_local else in_parallel(read, files)
    return pa.concat_tables(tables).combine_chunks()
