"""The ledger: one file for each shard, which fixes its clips and their fingerprints."""

import gzip
import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from catalogs.audio import storage
from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.store.folder import WORK, OutputFolder

LEDGER = f"{WORK}/ledger"
CACHE = f"{WORK}/cache"  # A folder for each recipe.
_SHARD = re.compile(r"/(\d{6,})\.jsonl\.gz$")
_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode


@dataclass(frozen=True)
class Entry:
    clip: Clip
    fingerprint: str
    seconds: Seconds = 0.0  # An estimate.
    recording: str | None = None  # The id of the recording that it was cut from.
    audio_version: str | None = None  # Its file's size and time, when it was planned.
    # What cutting left out of its recording. The first piece has it all, and the others have 0.
    cut_out: Seconds | None = None

    def to_line(self) -> str:
        clip = vars(self.clip) | {"audio": vars(self.clip.audio)}
        return _encode(vars(self) | {"clip": clip})

    @classmethod
    def from_line(cls, line: str) -> "Entry":
        stored = json.loads(line)
        clip = stored["clip"] | {"audio": AudioRef(**stored["clip"]["audio"])}
        return cls(**stored | {"clip": Clip(**clip)})


@dataclass(frozen=True)
class Shard:
    """A unit of work."""

    name: str
    fingerprint: str
    clips: int
    seconds: Seconds


def clip_fingerprint(clip: Clip, recipe: str) -> str:
    """Changes with anything that could change the clip's row, but not when the corpus moves."""
    captions = clip.captions and (storage.file_version(clip.captions), clip.captions_encoding)
    labels = (clip.id, clip.source, clip.text, clip.speaker, clip.language, clip.split)
    facts = (recipe, storage.fingerprint(clip.audio), captions, labels, clip.problem, clip.columns)
    return digest_of([_encode((*facts, clip.history) if clip.history else facts)])


def is_as_planned(entry: Entry, recipe: str) -> bool:
    """Whether the clip's files are there, and are those that the ledger means."""
    return clip_fingerprint(entry.clip, recipe) == entry.fingerprint


def digest_of(parts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=12).hexdigest()


def shard_names(folder: OutputFolder) -> list[str]:
    return sorted(found[1] for found in map(_SHARD.search, folder.sizes(LEDGER)) if found)


def shard_path(shard: str) -> str:
    return f"{LEDGER}/{shard}.jsonl.gz"


def read_entries(folder: OutputFolder, path: str) -> list[Entry]:
    return _parse(folder.read(path))


def intact_entries(folder: OutputFolder, path: str) -> list[Entry] | None:
    """None for a file that is damaged. One that was written without entries still has a header."""
    content = folder.read(path)
    try:
        return _parse(content) if content else None
    except (*storage.GZIP_DAMAGE, KeyError, TypeError, ValueError):
        return None


def _parse(content: bytes) -> list[Entry]:
    return [Entry.from_line(line) for line in gzip.decompress(content).decode().splitlines()]


def write_lines(folder: OutputFolder, path: str, lines: Iterable[str]) -> None:
    folder.write(path, gzip.compress("\n".join(lines).encode(), compresslevel=1, mtime=0))


def describe(name: str, entries: list[Entry]) -> Shard:
    fingerprint = digest_of(entry.fingerprint for entry in entries)
    return Shard(name, fingerprint, len(entries), sum(entry.seconds for entry in entries))
