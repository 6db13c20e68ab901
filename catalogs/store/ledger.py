"""The ledger: one file for each shard, which fixes its clips and their fingerprints."""

import gzip
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from catalogs.audio import storage
from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.store.folder import WORK, OutputFolder

LEDGER = f"{WORK}/ledger"
_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode


@dataclass(frozen=True)
class Entry:
    clip: Clip
    fingerprint: str
    seconds: Seconds = 0.0  # An estimate.
    recording: str | None = None  # The id of the recording that it was cut from.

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
    return digest_of([_encode(facts)])


def digest_of(parts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=12).hexdigest()


def shard_names(folder: OutputFolder) -> list[str]:
    return sorted(PurePosixPath(path).name.partition(".")[0] for path in folder.sizes(LEDGER))


def shard_path(shard: str) -> str:
    return f"{LEDGER}/{shard}.jsonl.gz"


def read_entries(folder: OutputFolder, path: str) -> list[Entry]:
    lines = gzip.decompress(folder.read(path)).decode().splitlines()
    return [Entry.from_line(line) for line in lines]


def write_lines(folder: OutputFolder, path: str, lines: Iterable[str]) -> None:
    folder.write(path, gzip.compress("\n".join(lines).encode(), compresslevel=1, mtime=0))


def describe(name: str, entries: list[Entry]) -> Shard:
    fingerprint = digest_of(entry.fingerprint for entry in entries)
    return Shard(name, fingerprint, len(entries), sum(entry.seconds for entry in entries))
