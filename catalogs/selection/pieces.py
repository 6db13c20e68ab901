"""The selected rows of one file, and reading them with their audio and the reviewer's changes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.clip import Seconds
from catalogs.selection.decisions import ClipDecisions
from catalogs.selection.reviewed import Row, reviewed_row, take_audio, take_in_use
from catalogs.store.ledger import digest_of
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import audio_name
from catalogs.store.shards import ShardFile

_FLAC_BYTES_A_SECOND = 40_000  # Near enough, for clips that no file has held yet.


@dataclass(frozen=True, eq=False)
class Piece:
    """Rows of one file that have the same language and go to the same split."""

    file: ShardFile
    language: str
    split: str
    rows: np.ndarray  # Their numbers in the file.
    seconds: Seconds
    edits: Mapping[int, ClipDecisions] = field(default_factory=dict)  # By row.
    speakers: Mapping[str, str] = field(default_factory=dict)  # New names, by stored name.

    @property
    def is_the_file(self) -> bool:
        return len(self.rows) == self.file.rows and not (self.edits or self.speakers)

    @property
    def size(self) -> int:
        """In bytes, near enough."""
        if not self.file.language:
            return round(self.seconds * _FLAC_BYTES_A_SECOND)
        return self.file.size * len(self.rows) // self.file.rows

    @property
    def digest(self) -> str:
        """Changes with anything that changes its rows."""
        if self.is_the_file:
            return self.file.digest
        edits = [
            (row, [part and part.model_dump_json() for part in (edit.take, edit.correction)])
            for row, edit in sorted(self.edits.items())
        ]
        made_of = self.file.digest, self.rows.tolist(), edits, sorted(self.speakers.items())
        return digest_of([ascii(made_of)])


def read_pieces(corpus: CleanedCorpus, pieces: Iterable[Piece]) -> Iterator[tuple[Piece, pa.Table]]:
    """Each with the output's schema. A file is checked against its digest first."""
    file, whole = None, None
    for piece in pieces:
        if whole is None or piece.file != file:
            file = piece.file
            whole = pq.ParquetFile(pa.BufferReader(corpus.checked_bytes(file))).read()
        table = whole if piece.is_the_file else whole.take(piece.rows)
        if piece.edits or piece.speakers:
            rows = zip(piece.rows.tolist(), table.to_pylist(), strict=True)
            table = pa.Table.from_pylist([_edited(corpus, piece, *r) for r in rows], corpus.schema)
        yield piece, table


def _edited(corpus: CleanedCorpus, piece: Piece, number: int, row: Row) -> Row:
    if not piece.file.language:
        known = {name: row[name] for name in ("id", "source", "language")}
        row = dict.fromkeys(corpus.schema.names) | known | {"outcome": "dropped"}
    if decided := piece.edits.get(number):
        if take := take_in_use(row["outcome"], decided):
            audio = take_audio(corpus, take, row["id"])
            row["audio"] = {"bytes": audio, "path": audio_name(row["id"])}
        row = reviewed_row(corpus, row, decided)
    return row | {"speaker": piece.speakers.get(row["speaker"], row["speaker"])}
