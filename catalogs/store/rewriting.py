"""Using a shard's rows again without cleaning them again: the source may be gone."""

import contextlib
import io
import json
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from catalogs.clip import Seconds
from catalogs.store import schema, upgrade
from catalogs.store.folder import WORK, OutputFolder
from catalogs.store.ledger import digest_of
from catalogs.store.profile import PROFILE, count_kept
from catalogs.store.schema import ColumnTypes, Dropped, Kept
from catalogs.store.shards import Marker, ShardFile, ShardWriter, distrust_files, write_table
from catalogs.store.tally import Tally, add_to, tally_removed

DAMAGED = f"{WORK}/damaged"
UNKNOWN = ""  # The fingerprint of a row whose origin is in doubt. It is cleaned again if it can be.
UNKNOWN_MAKER = "{}"

_ORIGINS = pa.schema(
    {**dict.fromkeys(("id", "fingerprint", "made_by"), pa.string()), "source_seconds": pa.float64()}
)
_SET_ASIDE = pa.schema(
    {"audio": pa.binary(), **dict.fromkeys(("row", "dropped", "dropped_by"), pa.string())}
)
_UNREADABLE = (pa.ArrowException, OSError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class StoredClip:
    """A row, and what a later run needs to know of it."""

    row: Kept | Dropped
    fingerprint: str  # Of the clip that it came from.
    made_by: str  # The weights, and the version of each step that cannot run alone.
    dropped_by: str | None = None  # The user's step that dropped it.
    set_aside: Kept | None = None  # Its row until then, so that a change of mind needs no enhancer.
    source_seconds: Seconds | None = None  # Before any trimming. Release 0.1.0 did not note it.


class ClipWriter(ShardWriter):
    """Also keeps what `stored_clips` reads."""

    def __init__(self, folder: OutputFolder, shard: str, columns: ColumnTypes) -> None:
        super().__init__(folder, shard, "", columns)
        self._origins: list[dict[str, Any]] = []
        self._set_aside: list[dict[str, Any]] = []

    def add_clip(self, clip: StoredClip, cut_out: Seconds | None = 0.0) -> None:
        self.add(clip.row)
        add_to(self.marker.tally, tally_removed(clip.row, clip.source_seconds, cut_out))
        about = {name: getattr(clip, name) for name in _ORIGINS.names[1:]}
        self._origins.append({"id": clip.row.id, **about})
        if row := clip.set_aside:
            rest = json.dumps(vars(row) | {"audio": None})
            why = {"dropped": json.dumps(vars(clip.row)), "dropped_by": clip.dropped_by}
            self._set_aside.append({"audio": row.audio, "row": rest, **why})

    def commit(self) -> Marker:
        origins = self._origins
        self.add_extra("origins", pa.Table.from_pylist(origins, _ORIGINS))
        if self._set_aside:
            self.add_extra("set_aside", pa.Table.from_pylist(self._set_aside, _SET_ASIDE))
        self.marker.fingerprint = digest_of(origin["fingerprint"] for origin in origins)
        self.marker.notes["made_by"] = dict(Counter(origin["made_by"] for origin in origins))
        return super().commit()


def read_table(folder: OutputFolder, file: ShardFile | None) -> pa.Table | None:
    """None for a file that is missing or damaged."""
    content = _content(folder, file)
    return _table(content) if file and file.matches(content) else None


def read_rows(folder: OutputFolder, file: ShardFile | None) -> list[dict[str, Any]]:
    """A file that is missing or damaged has no rows."""
    table = read_table(folder, file)
    return [] if table is None else table.to_pylist()


def stored_clips(
    folder: OutputFolder, marker: Marker, planned: Mapping[str, str], first_model: str
) -> dict[str, StoredClip]:
    """By id, every row that can still be read. `planned` holds the ledger's fingerprints."""
    origins = {row["id"]: row for row in read_rows(folder, marker.extras.get("origins"))}
    if not origins and marker.fingerprint == digest_of(planned.values()):
        origins = {id_: {"fingerprint": key} for id_, key in planned.items()}
    is_old = marker.format_version == 1
    makers = [upgrade.made_by_1(first_model)] if is_old else [*marker.notes.get("made_by", ())]
    usual_maker = makers[0] if len(makers) == 1 else UNKNOWN_MAKER

    def as_stored(row: Kept | Dropped, is_sure: bool) -> StoredClip:
        origin = origins.get(row.id, {})
        fingerprint = origin.get("fingerprint", UNKNOWN) if is_sure else UNKNOWN
        row = upgrade.row_1(row, first_model) if is_old else row
        maker, seconds = origin.get("made_by", usual_maker), origin.get("source_seconds")
        return StoredClip(row, fingerprint, maker, source_seconds=seconds)

    aside_file = marker.extras.get("set_aside")
    aside, is_aside_whole = _readable_rows(folder, aside_file) if aside_file else ([], True)
    clips = {}
    for file in marker.dropped:
        for row in read_rows(folder, file):
            clips[row["id"]] = as_stored(Dropped(**row), is_aside_whole)
    for row in aside:
        kept = Kept(**json.loads(row["row"]) | {"audio": row["audio"]})
        if is_aside_whole or _decodes(kept):
            clip = as_stored(Dropped(**json.loads(row["dropped"])), is_aside_whole)
            clips[kept.id] = replace(clip, dropped_by=row["dropped_by"], set_aside=kept)
    for file in marker.data:
        rows, is_whole = _readable_rows(folder, file)
        known = {*schema.FIXED.names, *marker.columns}
        for row in rows:
            if is_whole or known >= row.keys() >= set(schema.FIXED.names):
                kept = _kept(row, file)
                if is_whole or (kept.id in (origins or planned) and _decodes(kept)):
                    clips[kept.id] = as_stored(kept, is_whole)
    return {id_: clips[id_] for id_ in origins if id_ in clips} | clips


def _content(folder: OutputFolder, file: ShardFile | None) -> bytes:
    return folder.read(file.path) if file and folder.exists(file.path) else b""


def _table(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read()


def _readable_rows(folder: OutputFolder, file: ShardFile) -> tuple[list[dict[str, Any]], bool]:
    """The rows, and whether the file is whole. A damaged one is first copied to safety."""
    content = _content(folder, file)
    if file.matches(content):
        return _table(content).to_pylist(), True
    if content:
        folder.write(f"{DAMAGED}/{posixpath.basename(file.path)}", content)
    rows: list[dict[str, Any]] = []
    with contextlib.suppress(*_UNREADABLE):
        # A page of audio holds many clips, so FLAC's own checksums judge those one by one.
        labels = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        audio = pq.ParquetFile(pa.BufferReader(content))
        names = [name for name in labels.schema_arrow.names if name != "audio"]
        for group in range(labels.num_row_groups):
            with contextlib.suppress(*_UNREADABLE):
                sounds = audio.read_row_group(group, ["audio"])["audio"]
                table = labels.read_row_group(group, names).append_column("audio", sounds)
                rows += table.to_pylist()
    return rows, False


def _decodes(row: Kept) -> bool:
    try:
        samples = round(row.duration * row.sample_rate)
        waveform, rate = soundfile.read(io.BytesIO(row.audio), samples + 1, dtype="int16")
    except (soundfile.SoundFileError, *_UNREADABLE):
        return False
    return rate == row.sample_rate and waveform.shape == (samples,)


def _kept(row: dict[str, Any], file: ShardFile) -> Kept:
    fixed = {name: row.pop(name) for name in schema.FIXED.names}
    fixed["audio"] = fixed["audio"] and fixed["audio"]["bytes"]  # Damage can leave it empty.
    return Kept(**fixed, split=file.split, columns=row)


def conforms(marker: Marker, columns: ColumnTypes) -> bool:
    if not marker.data:
        return True
    same = marker.columns == columns
    return marker.uniform and (
        same or schema.build_schema(marker.columns).equals(schema.build_schema(columns))
    )


def revised(
    folder: OutputFolder,
    marker: Marker,
    columns: ColumnTypes,
    speakers: Mapping[str, str],
    copies: Mapping[str, str],
    values: Mapping[str, Mapping[str, Any]],
) -> Marker:
    """Rewrite the shard's data with these columns, and by id these speakers, copies and values.

    The caller commits it.
    """
    files = []
    counts: Tally = {}
    for file in marker.data:
        kept = [_kept(row, file) for row in read_rows(folder, file)]
        if len(kept) != file.rows:
            distrust_files(folder)
            raise OSError(f"{file.path} is damaged. The next run mends it.")
        rows = [replace(row, speaker=speakers.get(row.id, row.speaker)) for row in kept]
        for row in rows:
            row.columns[schema.DUPLICATE_OF] = copies.get(row.id)
            row.columns.update(values.get(row.id, {}))
            add_to(counts, count_kept(row))
        table = schema.kept_table(rows, schema.build_schema(columns))
        about = {"language": file.language, "split": file.split, "seconds": file.seconds}
        files.append(write_table(folder, file.path.rpartition("-")[0], table, **about))
    notes = marker.notes | {PROFILE: counts}
    return replace(marker, data=files, columns=columns, uniform=True, notes=notes)


def remove_replaced(folder: OutputFolder, old: Sequence[ShardFile], new: Marker) -> None:
    for path in {file.path for file in old} - {file.path for file in new.files}:
        folder.remove(path)
