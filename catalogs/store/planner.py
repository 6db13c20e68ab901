"""Bringing the ledger up to date with a listing of the source.

Clips pass through a scratch SQLite database, so that memory does not grow with the corpus.
"""

import posixpath
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from catalogs.audio.storage import file_version
from catalogs.clip import Seconds
from catalogs.store import ledger, schema
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.inventory import Inventory
from catalogs.store.ledger import Entry, Shard
from catalogs.store.shards import MAX_SECONDS

MIN_SECONDS = 30.0
MAX_CLIPS = 2_000
_SHARES = 4  # A new shard takes at most this part of what is left for each worker.

_TABLES = """
CREATE TABLE known (
    id TEXT PRIMARY KEY, shard TEXT, fingerprint TEXT, source TEXT, path TEXT, recording TEXT,
    version TEXT, listed INT
) WITHOUT ROWID;
CREATE TABLE edits (shard TEXT, id TEXT, line TEXT);  -- No line: the entry is removed.
CREATE INDEX edits_by_shard ON edits (shard);
CREATE TABLE new (id TEXT, fingerprint TEXT, seconds REAL, line TEXT);
CREATE TABLE reread (id TEXT PRIMARY KEY);  -- Recordings whose old pieces no longer stand.
"""
_ABSENT = "NOT listed AND id NOT IN reread AND coalesce(recording, id) NOT IN reread"
_SUPERSEDED = f"NOT listed AND NOT ({_ABSENT})"


@dataclass
class Changes:
    """Clips, by how the listing compares with the ledger."""

    new: int = 0
    changed: int = 0
    unchanged: int = 0
    absent: int = 0
    superseded: int = 0  # What a recording became before it changed.


class Planner:
    """Offer it every clip, by `is_settled` and then `add`.

    With an `inventory`, the parts of the ledger that are damaged or lost are rebuilt first.
    """

    def __init__(
        self, folder: OutputFolder, prune: bool, inventory: Inventory | None = None
    ) -> None:
        self.folder, self._prune, self._inventory = folder, prune, inventory
        self._database = sqlite3.connect("")  # A private file that vanishes with the process.
        self._database.executescript(_TABLES)
        self._shards: dict[str, Shard] = {}
        self._recordings: dict[str, str] = {}  # The source of each recording that was cut.
        self._changes = Changes()
        self._new_seconds = 0.0
        self.columns: schema.ColumnTypes = {}  # Of new and changed clips, by the source's names.
        self.has_untouched_audio = False
        # Under `prune`, by folder: the clips listed, and those whose file is newly not there.
        self.listed: Counter[str] = Counter()
        self.missing: Counter[str] = Counter()
        self.vanished = 0  # Those of the missing that have been cleaned.
        self._load(inventory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def source_of(self, clip_id: str) -> str | None:
        """The source of the clip that an earlier run gave this id to."""
        if not self._shards:
            return None
        known = self._run("SELECT source FROM known WHERE id = ?", clip_id).fetchone()
        return known[0] if known else self._recordings.get(clip_id)

    def is_piece(self, clip_id: str) -> bool:
        """Whether an earlier run gave this id to a piece of a recording."""
        query = "SELECT 1 FROM known WHERE id = ? AND recording != id"
        return bool(self._recordings and self._run(query, clip_id).fetchone())

    def is_taken(self, piece_id: str, recording: str) -> bool:
        """Whether the id belongs to something other than an earlier piece of this recording."""
        self._run("CREATE INDEX IF NOT EXISTS new_by_id ON new (id)")  # Most corpora never need it.
        query = """
            SELECT 1 FROM known WHERE id = :id AND recording IS NOT :recording
            UNION ALL SELECT 1 FROM new WHERE id = :id
            UNION ALL SELECT 1 FROM reread WHERE id = :id
        """
        holders = self._database.execute(query, {"id": piece_id, "recording": recording})
        return bool(holders.fetchall()) or piece_id in self._recordings

    def is_settled(self, entry: Entry) -> bool:
        """Whether the ledger's word on this clip stands."""
        if not self._shards:
            return False
        clip = entry.clip
        if self._prune:
            self.listed[posixpath.dirname(clip.audio.path)] += 1
        query = "SELECT fingerprint, path, shard, version FROM known WHERE id = ?"
        fingerprint, path, shard, version = self._run(query, clip.id).fetchone() or (None,) * 4
        if fingerprint == entry.fingerprint:
            self._changes.unchanged += 1
            if not self.has_untouched_audio:
                self.has_untouched_audio = file_version(clip.audio.path) is not None
            self._run("UPDATE known SET listed = 1 WHERE id = ?", clip.id)
            has_moved = path != ascii(clip.audio.path)
            if version is None:  # Format 1 has none, and nor has a rebuilt ledger.
                entry = replace(entry, audio_version=file_version(clip.audio.path))
            is_newly_cut = entry.recording and entry.recording not in self._recordings
            if has_moved or is_newly_cut or (version is None and entry.audio_version):
                self._run("INSERT INTO edits VALUES (?, ?, ?)", shard, clip.id, entry.to_line())
            return True
        # A file that has gone may lie on a disk that is not mounted: what it became is kept.
        cleaned_before = fingerprint is not None or clip.id in self._recordings
        if not self._prune:
            is_away = cleaned_before and file_version(clip.audio.path) is None
            return is_away and not (self._inventory and clip.id in self._inventory.never_found)
        if clip.audio.path and file_version(clip.audio.path) is None:
            self.missing[posixpath.dirname(clip.audio.path)] += 1
            self.vanished += cleaned_before
        return False

    def outlasts_its_file(self, entry: Entry) -> bool:
        """Whether what a clip became is kept, now that its file cannot be read.

        A copy that failed leaves an empty or broken file where the cleaned one was.
        """
        if self._prune:
            return False
        column = "recording" if entry.clip.id in self._recordings else "id"
        known = self._run(f"SELECT version FROM known WHERE {column} = ?", entry.clip.id).fetchone()
        return bool(known) and known[0] not in (None, entry.audio_version)

    def add(self, entry: Entry) -> None:
        """A new clip waits for a new shard; a changed one stays in its own."""
        clip = entry.clip
        if clip.id in self._recordings:
            self.supersede(clip.id)
        if clip.columns:
            found = schema.types_of(clip.columns)
            if not found.items() <= self.columns.items():
                self.columns = schema.widen([self.columns, found])
        known = (
            self._shards and self._run("SELECT shard FROM known WHERE id = ?", clip.id).fetchone()
        )
        if known:
            self._changes.changed += 1
            self._run("UPDATE known SET listed = 1 WHERE id = ?", clip.id)
            self._run("INSERT INTO edits VALUES (?, ?, ?)", known[0], clip.id, entry.to_line())
        else:
            self._changes.new += 1
            self._new_seconds += entry.seconds
            self._run(
                "INSERT INTO new VALUES (?, ?, ?, ?)",
                clip.id,
                entry.fingerprint,
                entry.seconds,
                entry.to_line(),
            )

    def supersede(self, recording: str) -> None:
        """Whatever this recording became before is removed, unless it is offered again."""
        self._run("INSERT OR IGNORE INTO reread VALUES (?)", recording)

    def changes(self) -> Changes:
        (absent,) = self._run(f"SELECT count(*) FROM known WHERE {_ABSENT}").fetchone()
        (unlisted,) = self._run("SELECT count(*) FROM known WHERE NOT listed").fetchone()
        return replace(self._changes, absent=absent, superseded=unlisted - absent)

    def absent_entries(self) -> Iterator[Entry]:
        for name in self._shards:
            yield from (old for old in self._entries(name) if self._holds(old, _ABSENT))

    def replaced_entries(self) -> Iterator[tuple[str, Entry, Entry | None]]:
        """The entries that would be replaced, each with its shard and any successor."""
        for name in self._shards:
            edits = dict(self._run("SELECT id, line FROM edits WHERE shard = ?", name))
            for old in self._entries(name):
                new = Entry.from_line(edits[old.clip.id]) if old.clip.id in edits else None
                if new.fingerprint != old.fingerprint if new else self._holds(old, _SUPERSEDED):
                    yield name, old, new

    def settle(self, workers: int, least: Seconds = MIN_SECONDS) -> list[Shard]:
        """Write the ledger, and return all its shards. After a kill, the next listing mends it."""
        gone = "NOT listed" if self._prune else _SUPERSEDED
        self._run(f"INSERT INTO edits SELECT shard, id, NULL FROM known WHERE {gone}")
        first = max(map(int, self._shards), default=-1) + 1
        for (name,) in self._run("SELECT DISTINCT shard FROM edits").fetchall():
            self._edit(name)
        for shard in in_parallel(
            self._write_new, enumerate(self._group_new(workers, least), first)
        ):
            self._shards[shard.name] = shard
        return list(self._shards.values())

    def _run(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(query, values)

    def _entries(self, name: str) -> list[Entry]:
        return ledger.read_entries(self.folder, ledger.shard_path(name))

    def _holds(self, entry: Entry, condition: str = "1") -> bool:
        query = f"SELECT 1 FROM known WHERE id = ? AND {condition}"
        return bool(self._run(query, entry.clip.id).fetchone())

    def _load(self, inventory: Inventory | None) -> None:
        def read(name: str) -> tuple[str, list[Entry] | None]:
            return name, ledger.intact_entries(self.folder, ledger.shard_path(name))

        intact = set()
        for name, entries in in_parallel(read, ledger.shard_names(self.folder)):
            if entries is not None:
                intact.add(name)
                self._know(name, entries)
        if inventory:
            for name in sorted(inventory.markers.keys() - intact):
                entries = [entry for entry in inventory.entries(name) if not self._holds(entry)]
                self._write(name, entries)
                self._know(name, entries)

    def _know(self, name: str, entries: list[Entry]) -> None:
        if entries:
            self._shards[name] = ledger.describe(name, entries)
        self._recordings |= {
            e.recording: e.clip.source.partition("#t=")[0] for e in entries if e.recording
        }
        for entry in entries:
            clip = entry.clip
            place = (clip.source, ascii(clip.audio.path), entry.recording, entry.audio_version)
            row = (clip.id, name, entry.fingerprint, *place)
            self._run("INSERT INTO known VALUES (?, ?, ?, ?, ?, ?, ?, 0)", *row)

    def _write(self, name: str, entries: list[Entry]) -> None:
        """Even without entries: until the run ends, that tells a removed shard from a lost one."""
        lines = (entry.to_line() for entry in entries)
        ledger.write_lines(self.folder, ledger.shard_path(name), lines)

    def _edit(self, name: str) -> None:
        edits = dict(self._run("SELECT id, line FROM edits WHERE shard = ?", name))
        entries = []
        for old in self._entries(name):
            if old.clip.id not in edits:
                entries.append(old)
            elif line := edits[old.clip.id]:
                new = Entry.from_line(line)
                seconds = new.seconds or old.seconds
                version = new.audio_version or old.audio_version
                entries.append(replace(new, seconds=seconds, audio_version=version))
        self._write(name, entries)
        if entries:
            self._shards[name] = ledger.describe(name, entries)
        else:
            del self._shards[name]

    def _group_new(self, workers: int, least: Seconds) -> Iterator[list[tuple[str, Seconds, str]]]:
        """Shards shrink towards the end, so that all workers finish together."""
        left = self._new_seconds
        least = min(least, left / workers)
        group: list[tuple[str, Seconds, str]] = []
        held = 0.0
        for row in self._run("SELECT fingerprint, seconds, line FROM new ORDER BY rowid"):
            enough = held > max(least, left / (workers * _SHARES)) or len(group) == MAX_CLIPS
            if group and (enough or held + row[1] > MAX_SECONDS):
                yield group
                group, left, held = [], left - held, 0.0
            group.append(row)
            held += row[1]
        if group:
            yield group

    def _write_new(self, numbered: tuple[int, list[tuple[str, Seconds, str]]]) -> Shard:
        name = f"{numbered[0]:06d}"
        fingerprints, seconds, lines = zip(*numbered[1], strict=True)
        ledger.write_lines(self.folder, ledger.shard_path(name), lines)
        return Shard(name, ledger.digest_of(fingerprints), len(lines), sum(seconds))
