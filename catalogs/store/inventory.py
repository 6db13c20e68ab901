"""What an output's Parquet files hold. Bookkeeping that is damaged or lost is rebuilt from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.audio.recording import MISSING
from catalogs.clip import AudioRef, Clip
from catalogs.store import ledger, rewriting, schema
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.ledger import Entry
from catalogs.store.shards import (
    EXTRAS,
    MARKERS,
    VERIFIED,
    Marker,
    Measured,
    ShardFile,
    read_marker,
)

SHARD_FILE = re.compile(r"/(\d{6,})(?:-\d{3,})?-([0-9a-f]{12})\.parquet$")
_MARKER = re.compile(r"/(\d{6,})\.json$")
_TIME_IN_ID = re.compile(r"_\d{8,}$")


class Inventory:
    """Make it while holding the lease. `run` is the last run.json, and `ours` our own columns."""

    def __init__(self, folder: OutputFolder, run: Mapping[str, Any], ours: Container[str]) -> None:
        self._folder, self._run, self._ours = folder, run, ours
        self._stamps = self._current_stamps()
        self.mended: list[str] = []  # The files that were found damaged or missing.
        self._paths: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self._stamps):
            if found := SHARD_FILE.search(path):
                self._paths[found[1]].append(path)
        self._marked = {found[1] for found in map(_MARKER.search, folder.sizes(MARKERS)) if found}
        names = sorted(self._marked | self._paths.keys())
        self.markers = {m.shard: m for m in in_parallel(self._marker, names) if m is not None}
        self._damaged = self._damaged_files()
        self.mended += sorted(self._damaged)

    def is_sound(self, marker: Marker) -> bool:
        return not any(file.path in self._damaged for file in marker.files)

    def remember_as_verified(self, paths: Collection[str]) -> None:
        """These files were sound at the start, or have been written since."""
        sound = {path: stamp for path, stamp in self._stamps.items() if path not in self._damaged}
        stamps = self._current_stamps() | sound
        self._folder.write_json(VERIFIED, {path: stamps.get(path) for path in sorted(paths)})

    def entries(self, shard: str) -> list[Entry]:
        """The shard's part of the ledger, from its rows. The next listing fills in their paths."""
        marker, entries = self.markers[shard], []
        measured = {name for step in marker.measured.values() for name in step["columns"]}
        for stored in rewriting.stored_clips(self._folder, marker, {}, "").values():
            row = stored.set_aside or stored.row
            clip = Clip(row.id, AudioRef(""), row.source, language=row.language)
            if isinstance(row, schema.Kept):
                columns = {
                    name: value
                    for name, value in row.columns.items()
                    if name not in measured and not self._is_ours(name)
                }
                clip = replace(
                    clip, text=row.text, speaker=row.speaker, split=row.split, columns=columns
                )
            recording = self._recordings.get(row.source)
            entries.append(Entry(clip, stored.fingerprint, row.duration or 0.0, recording))
        self.mended.append(ledger.shard_path(shard))
        return entries

    @cached_property
    def never_found(self) -> set[str]:
        """The ids that were dropped for want of their file."""
        files = (f.path for m in self.markers.values() if self.is_sound(m) for f in m.dropped)
        tables = (
            pq.read_table(pa.BufferReader(content), filters=[("reason", "=", MISSING)])
            for content in in_parallel(self._folder.read, files)
        )
        return {clip_id for table in tables for clip_id in table["id"].to_pylist()}

    @cached_property
    def _recordings(self) -> dict[str, str]:
        """By the `source` of each piece, the id of the recording that it was cut from."""
        cuts = (path for path in self._folder.sizes(ledger.CACHE) if "/cuts/" in path)
        pieces = (e.clip for path in cuts for e in ledger.intact_entries(self._folder, path) or ())
        return {p.source: _TIME_IN_ID.sub("", p.id) if p.audio.duration else p.id for p in pieces}

    def _is_ours(self, column: str) -> bool:
        return column in self._ours or column == schema.TEXT_ORIGIN

    def _current_stamps(self) -> dict[str, str]:
        tops = ("data", "dropped", EXTRAS)
        return {path: stamp for top in tops for path, stamp in self._folder.stamps(top).items()}

    def _damaged_files(self) -> set[str]:
        """Only files that have been touched since they were last verified are read."""
        verified = self._folder.read_json(VERIFIED)
        verified = verified if isinstance(verified, dict) else {}

        def is_damaged(file: ShardFile) -> bool:
            return file.path not in self._stamps or not file.matches(self._folder.read(file.path))

        doubtful = [
            file
            for marker in self.markers.values()
            for file in marker.files
            if verified.get(file.path, "") != self._stamps.get(file.path)
        ]
        verdicts = in_parallel(is_damaged, doubtful)
        return {file.path for file, damaged in zip(doubtful, verdicts, strict=True) if damaged}

    def _marker(self, shard: str) -> Marker | None:
        marker, paths = read_marker(self._folder, shard), set(self._paths.get(shard, ()))
        named = {file.path for file in marker.files} if marker else set()
        # Files that it misses while others lie there have been moved, or its paths are damaged.
        if not paths or (marker and not (named - paths and paths - named)):
            return marker
        if shard in self._marked or self._run.get("finished"):  # Or else, a kill came before it.
            self.mended.append(f"{MARKERS}/{shard}.json")
        marker = self._rebuilt_marker(shard)
        marker.commit(self._folder)
        return marker

    def _rebuilt_marker(self, shard: str) -> Marker:
        """It matches no ledger, so a worker goes over the shard, and copies the rows that stand."""
        marker = Marker(shard, "rebuilt", notes={"seconds": 0.0})
        ids: Counter[str] = Counter()
        origins: list[tuple[ShardFile, list[str]]] = []
        for path in self._paths[shard]:
            file, names, its_ids = self._describe(path)
            top, *folders, _ = path.split("/")
            if top == "data" and len(folders) == 2:
                marker.data.append(replace(file, language=folders[0], split=folders[1]))
                marker.columns |= {n: "null" for n in names if n not in schema.FIXED.names}
                ids.update(its_ids)
            elif top == "dropped":
                marker.dropped.append(file)
                ids.update(its_ids)
            elif path.startswith(f"{EXTRAS}/origins/"):
                origins.append((file, names))
            elif path.startswith(f"{EXTRAS}/"):
                marker.extras[folders[-1]] = file
        # With the files of two attempts, nothing tells which rows came from which clips.
        if len(origins) == 1 and ids.total() == len(ids):
            marker.extras["origins"] = origins[0][0]
        is_of_format_1 = self._run.get("format_version") == 1 or (
            bool(origins) and all(names and "made_by" not in names for _, names in origins)
        )
        marker.format_version = 1 if is_of_format_1 else schema.FORMAT_VERSION
        theirs = self._run.get("source_columns", ())
        added = [name for name in marker.columns if name not in theirs and not self._is_ours(name)]
        for step in self._run.get("settings", {}).get("steps", ()):
            marker.measured[step] = Measured(version="", columns=added, awaiting=[])
        return marker

    def _describe(self, path: str) -> tuple[ShardFile, list[str], list[str]]:
        """The file as its name says that it was written, its columns, and its ids."""
        content = self._folder.read(path)
        file = ShardFile(path, 0, len(content), path.removesuffix(".parquet")[-12:])
        if not file.matches(content):
            return file, [], []
        parquet = pq.ParquetFile(pa.BufferReader(content))
        names = parquet.schema_arrow.names
        ids = parquet.read(["id"])["id"].to_pylist() if "id" in names else []
        return replace(file, rows=parquet.metadata.num_rows), names, ids
