"""Using a shard's rows again without cleaning them again: the source may be gone."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.store import schema, upgrade
from catalogs.store.folder import OutputFolder
from catalogs.store.ledger import digest_of
from catalogs.store.schema import ColumnTypes, Dropped, Kept
from catalogs.store.shards import Marker, ShardFile, ShardWriter, write_table

_ORIGINS = pa.schema(dict.fromkeys(("id", "fingerprint", "made_by", "dropped_by"), pa.string()))
_SET_ASIDE = pa.schema({"audio": pa.binary(), "row": pa.string()})


@dataclass(frozen=True)
class StoredClip:
    """A row, and what a later run needs to know of it."""

    row: Kept | Dropped
    fingerprint: str  # Of the clip that it came from.
    made_by: str  # The weights, and the version of each step that cannot run alone.
    dropped_by: str | None = None  # The user's step that dropped it.
    set_aside: Kept | None = None  # Its row until then, so that a change of mind needs no enhancer.


class ClipWriter(ShardWriter):
    """Also keeps what `surviving_clips` reads."""

    def __init__(self, folder: OutputFolder, shard: str, columns: ColumnTypes) -> None:
        super().__init__(folder, shard, "", columns)
        self._origins: list[dict[str, Any]] = []
        self._set_aside: list[dict[str, Any]] = []

    def add_clip(self, clip: StoredClip) -> None:
        self.add(clip.row)
        about = {name: getattr(clip, name) for name in _ORIGINS.names[1:]}
        self._origins.append({"id": clip.row.id, **about})
        if row := clip.set_aside:
            rest = json.dumps(vars(row) | {"audio": None})
            self._set_aside.append({"audio": row.audio, "row": rest})

    def commit(self) -> Marker:
        origins = self._origins
        self.add_extra("origins", pa.Table.from_pylist(origins, _ORIGINS))
        if self._set_aside:
            self.add_extra("set_aside", pa.Table.from_pylist(self._set_aside, _SET_ASIDE))
        self.marker.fingerprint = digest_of(origin["fingerprint"] for origin in origins)
        self.marker.notes["made_by"] = dict(Counter(origin["made_by"] for origin in origins))
        return super().commit()


def read_rows(folder: OutputFolder, file: ShardFile | None) -> list[dict[str, Any]]:
    """A file that is missing or damaged has no rows."""
    if file is None or not folder.exists(file.path):
        return []
    content = folder.read(file.path)
    if hashlib.sha256(content).hexdigest() != file.digest:
        return []
    return pq.ParquetFile(pa.BufferReader(content)).read().to_pylist()


def surviving_clips(
    folder: OutputFolder, marker: Marker, planned: Mapping[str, str], first_model: str
) -> dict[str, StoredClip]:
    """By id, what is stored whole of the clips that still have their `planned` fingerprint."""
    origins = read_rows(folder, marker.extras.get("origins"))
    if not origins and marker.fingerprint == digest_of(planned.values()):
        origins = [{"id": id_, "fingerprint": key} for id_, key in planned.items()]
    origins = [origin for origin in origins if planned.get(origin["id"]) == origin["fingerprint"]]
    rows = {row.id: row for row in _stored_rows(folder, marker)} if origins else {}
    aside = read_rows(folder, marker.extras.get("set_aside"))
    kept = (Kept(**json.loads(row["row"]) | {"audio": row["audio"]}) for row in aside)
    set_aside = {row.id: row for row in kept}
    clips = {}
    for origin in origins:
        id_, dropped_by = origin["id"], origin.get("dropped_by")
        if id_ in rows and (id_ in set_aside or not dropped_by):
            row = upgrade.row_1(rows[id_], first_model) if marker.format_version == 1 else rows[id_]
            made_by = origin.get("made_by") or upgrade.made_by_1(first_model)
            clips[id_] = StoredClip(
                row, origin["fingerprint"], made_by, dropped_by, set_aside.get(id_)
            )
    return clips


def _stored_rows(folder: OutputFolder, marker: Marker) -> Iterator[Kept | Dropped]:
    for file in marker.dropped:
        yield from (Dropped(**row) for row in read_rows(folder, file))
    for file in marker.data:
        yield from _kept_rows(folder, file)


def _kept_rows(folder: OutputFolder, file: ShardFile) -> Iterator[Kept]:
    for row in read_rows(folder, file):
        fixed = {name: row.pop(name) for name in schema.FIXED.names}
        yield Kept(**fixed | {"audio": fixed["audio"]["bytes"]}, split=file.split, columns=row)


def conforms(marker: Marker, columns: ColumnTypes) -> bool:
    if not marker.data:
        return True
    same = marker.columns == columns
    return marker.uniform and (
        same or schema.build_schema(marker.columns).equals(schema.build_schema(columns))
    )


def revised(
    folder: OutputFolder, marker: Marker, columns: ColumnTypes, speakers: Mapping[str, str]
) -> Marker:
    """Write the shard's data again, with these columns and speakers. The caller commits it."""
    files = []
    for file in marker.data:
        rows = [
            replace(row, speaker=speakers.get(row.id, row.speaker))
            for row in _kept_rows(folder, file)
        ]
        if len(rows) != file.rows:
            folder.remove(file.path)
            raise OSError(f"{file.path} was damaged. The next run cleans its clips again.")
        table = schema.kept_table(rows, schema.build_schema(columns))
        about = {"language": file.language, "split": file.split, "seconds": file.seconds}
        files.append(write_table(folder, file.path.rpartition("-")[0], table, **about))
    return replace(marker, data=files, columns=columns, uniform=True)


def remove_replaced(folder: OutputFolder, old: Sequence[ShardFile], new: Marker) -> None:
    for path in {file.path for file in old} - {file.path for file in new.files}:
        folder.remove(path)
