"""Bringing the ledger up to date with a listing of the source.

Clips pass through a scratch SQLite database, so that memory does not grow with the corpus.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from catalogs.audio.storage import GZIP_DAMAGE, file_version
from catalogs.clip import Seconds
from catalogs.store import ledger, schema
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.ledger import Entry, Shard
from catalogs.store.shards import MAX_SECONDS

MIN_SECONDS = 30.0
MAX_CLIPS = 2_000
_SHARES = 4  # A new shard takes at most this part of what is left for each worker.

_TABLES = """
CREATE TABLE known (
    id TEXT PRIMARY KEY, shard TEXT, fingerprint TEXT, source TEXT, path TEXT, recording TEXT,
    listed INT
) WITHOUT ROWID;
CREATE TABLE edits (shard TEXT, id TEXT, line TEXT);  -- No line: the entry is removed.
CREATE INDEX edits_by_shard ON edits (shard);
CREATE TABLE new (id TEXT, fingerprint TEXT, seconds REAL, line TEXT);
CREATE TABLE reread (id TEXT PRIMARY KEY);  -- Recordings whose old pieces no longer stand.
"""
_ABSENT = "NOT listed AND id NOT IN reread AND coalesce(recording, id) NOT IN reread"


@dataclass
class Changes:
    """Clips, by how the listing compares with the ledger."""

    new: int = 0
    changed: int = 0
    unchanged: int = 0
    absent: int = 0
    superseded: int = 0  # What a recording became before it changed.


class Planner:
    """Offer it every clip, by `is_settled` and then `add`."""

    def __init__(self, folder: OutputFolder, prune: bool) -> None:
        self.folder, self._prune = folder, prune
        self._database = sqlite3.connect("")  # A private file that vanishes with the process.
        self._database.executescript(_TABLES)
        self._shards: dict[str, Shard] = {}
        self._recordings: dict[str, str] = {}  # The source of each recording that was cut.
        self._changes = Changes()
        self._new_seconds = 0.0
        self.columns: schema.ColumnTypes = {}  # Of new and changed clips, by the source's names.
        self._load()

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
        known = self._run("SELECT fingerprint, path, shard FROM known WHERE id = ?", clip.id)
        fingerprint, path, shard = known.fetchone() or (None, None, None)
        if fingerprint == entry.fingerprint:
            self._changes.unchanged += 1
            self._run("UPDATE known SET listed = 1 WHERE id = ?", clip.id)
            has_moved = path != ascii(clip.audio.path)
            if has_moved or (entry.recording and entry.recording not in self._recordings):
                self._run("INSERT INTO edits VALUES (?, ?, ?)", shard, clip.id, entry.to_line())
            return True
        # A file that has gone may lie on a disk that is not mounted: what it became is kept.
        cleaned_before = fingerprint is not None or clip.id in self._recordings
        return cleaned_before and not self._prune and file_version(clip.audio.path) is None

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

    def settle(self, workers: int, least: Seconds = MIN_SECONDS) -> list[Shard]:
        """Write the ledger, and return all its shards. After a kill, the next listing mends it."""
        gone = "NOT listed" if self._prune else f"NOT listed AND NOT ({_ABSENT})"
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

    def _load(self) -> None:
        def read(name: str) -> tuple[str, list[Entry]]:
            try:
                return name, ledger.read_entries(self.folder, ledger.shard_path(name))
            except GZIP_DAMAGE:  # A kill cut it short.
                return name, []

        for name, entries in in_parallel(read, ledger.shard_names(self.folder)):
            if not entries:
                self.folder.remove(ledger.shard_path(name))
                continue
            self._shards[name] = ledger.describe(name, entries)
            self._recordings |= {
                e.recording: e.clip.source.partition("#t=")[0] for e in entries if e.recording
            }
            self._database.executemany(
                "INSERT INTO known VALUES (?, ?, ?, ?, ?, ?, 0)",
                [
                    (
                        e.clip.id,
                        name,
                        e.fingerprint,
                        e.clip.source,
                        ascii(e.clip.audio.path),
                        e.recording,
                    )
                    for e in entries
                ],
            )

    def _edit(self, name: str) -> None:
        edits = dict(self._run("SELECT id, line FROM edits WHERE shard = ?", name))
        path, entries = ledger.shard_path(name), []
        for old in ledger.read_entries(self.folder, path):
            if old.clip.id not in edits:
                entries.append(old)
            elif line := edits[old.clip.id]:
                new = Entry.from_line(line)
                entries.append(replace(new, seconds=new.seconds or old.seconds))
        if entries:
            ledger.write_lines(self.folder, path, (entry.to_line() for entry in entries))
            self._shards[name] = ledger.describe(name, entries)
        else:
            self.folder.remove(path)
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
