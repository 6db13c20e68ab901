"""The folder that an export writes. The new export is built beside the old one, and swapped in.

It is built inside the folder, which may be a mount point and may hold the user's own files. Only
files that the log lists are ever replaced or removed.
"""

import contextlib
import gzip
import hashlib
import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import regex
from filelock import FileLock, Timeout

from catalogs.exports.errors import ExportError
from catalogs.exports.log import LOG, Log, file_digest, file_line, header_line, read_log
from catalogs.wording import counted
from configs.process.limits import usable_cores
from configs.process.threads import in_threads

STAGING = ".speechwash-export.partial"
LOCK = ".speechwash-export.lock"
_LONGEST_NAME = 150  # Bytes. File systems take 255, and trainers add suffixes of their own.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", STAGING, LOCK, LOG}
_FIX = "Name a new folder, or replace it with --overwrite."


class Destination:
    """The new export, while it is built in `staging`. Its files will lie under `root`."""

    def __init__(self, root: Path, old_files: dict[str, tuple[str, ...]], log: IO[str]) -> None:
        self.root, self.staging = root, root / STAGING
        self.indexes: dict[str, IO[str]] = {}
        self._old_files, self._log = old_files, log
        self._folders: set[str] = set()
        self._digest = hashlib.sha256()

    @property
    def audio_digest(self) -> str:
        """Of all the audio so far, in order."""
        return self._digest.hexdigest()

    def reserve_audio(self, folder: str, clip_id: str, suffix: str) -> str:
        """Create an empty file that is named after the id, safely and uniquely."""
        if folder not in self._folders:
            if (self.root / folder).is_file():
                raise ExportError(f"{self.root / folder} is not from an export. Move it away.")
            (self.staging / folder).mkdir(exist_ok=True)
            self._folders.add(folder)
        stem = regex.sub(r"[^\w-]", "_", clip_id).lstrip("_-") or "clip"
        stem = stem.encode()[:_LONGEST_NAME].decode(errors="ignore")
        name, salt = f"{folder}/{stem}{suffix}", clip_id
        while (self.staging / name).exists() or self._is_the_users(name):
            salt = hashlib.blake2b(salt.encode(), digest_size=4).hexdigest()
            name = f"{folder}/{stem}-{salt}{suffix}"
        (self.staging / name).touch(exist_ok=False)
        return name

    def log_audio(self, name: str, digest: str) -> None:
        self._log.write(file_line(name, digest))
        self._digest.update(digest.encode())

    def index(self, name: str) -> IO[str]:
        """A text file to append to, compressed where its name ends in .gz."""
        if name not in self.indexes:
            if self._is_the_users(name):
                raise ExportError(f"{self.root / name} is not from an export. Move it away.")
            path = self.staging / name
            path.parent.mkdir(exist_ok=True)
            self.indexes[name] = (
                io.TextIOWrapper(gzip.GzipFile(path, "wb", 3, mtime=0), "utf-8", newline="")
                if name.endswith(".gz")
                else path.open("w", encoding="utf-8", newline="")
            )
        return self.indexes[name]

    def close_indexes(self) -> None:
        with contextlib.ExitStack() as closing:  # All of them, even if the disk is full.
            for file in self.indexes.values():
                closing.callback(file.close)

    def _is_the_users(self, name: str) -> bool:
        return name not in self._old_files and (self.root / name).exists()


@contextlib.contextmanager
def building(root: Path, request: dict[str, Any], overwrite: bool) -> Iterator[Destination]:
    """What the block writes takes the old export's place, unless the block fails."""
    if root.is_file() or (not (root / LOG).is_file() and _holds_anything(root)):
        raise _foreign(root)
    root.mkdir(parents=True, exist_ok=True)
    with _locked(root), _empty_folder(root / STAGING) as staging:
        old = read_log(root)
        if old is None and _holds_anything(root):
            raise _foreign(root)
        old = old or Log(request, {})
        begun = staging.stat().st_mtime_ns  # By the disk's clock, which may not be ours.
        if not overwrite:
            _check_replaceable(root, old, request)
        with (staging / LOG).open("w", encoding="utf-8") as log:
            log.write(header_line(request))
            destination = Destination(root, old.digests, log)
            try:
                yield destination
            finally:
                destination.close_indexes()
            log.writelines(file_line(n, file_digest(staging / n)) for n in destination.indexes)
        stale = [n for n in old.digests if not (staging / n).exists() and (root / n).is_file()]
        if not overwrite:
            _check_nothing_is_lost(root, old, stale, begun)
        _swap(root, list(destination.indexes), stale)


def _holds_anything(root: Path) -> bool:
    return root.exists() and any(path.name not in _CLUTTER for path in root.iterdir())


def _foreign(root: Path) -> ExportError:
    return ExportError(f"{root} holds something else. Name a new or empty folder.")


def _locked(root: Path) -> contextlib.AbstractContextManager[Any]:
    try:
        return FileLock(root / LOCK).acquire(blocking=False)
    except Timeout:
        raise ExportError(f"Another export is writing to {root}. Wait for it.") from None


@contextlib.contextmanager
def _empty_folder(path: Path) -> Iterator[Path]:
    shutil.rmtree(path, ignore_errors=True)  # What a killed export left.
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _check_replaceable(root: Path, old: Log, request: dict[str, Any]) -> None:
    present = [name for name in old.digests if (root / name).is_file()]
    if present and _given(old.request or {}) != _given(request):
        raise ExportError(f"{root} holds a different export. {_FIX}")
    known = [name for name in present if old.digests[name]]
    digests = in_threads(file_digest, (root / name for name in known), usable_cores())
    for name, digest in zip(known, digests, strict=True):
        if digest not in old.digests[name]:
            raise _edited(root / name)


def _given(request: dict[str, Any]) -> dict[str, Any]:
    """An older log does not list the newer settings."""
    return {name: value for name, value in request.items() if value}


def _check_nothing_is_lost(root: Path, old: Log, stale: list[str], begun: int) -> None:
    """What can be told only now: clips that would go, and edits that the first check cannot see."""
    # An export of version 1 that was cut short left empty and hidden files.
    if going := [n for n in stale if (root / n).stat().st_size and Path(n).name[0] != "."]:
        raise ExportError(
            f"{root} holds {counted(len(going), 'file')} that this export would not, "
            f"such as {going[0]}. {_FIX}"
        )
    logged = (root / LOG).stat().st_mtime_ns if old.digests else 0
    for name, digests in old.digests.items():
        path, new = root / name, root / STAGING / name
        is_recent = path.is_file() and path.stat().st_mtime_ns > (begun if digests else logged)
        if is_recent and new.exists() and file_digest(path) not in (*digests, file_digest(new)):
            raise _edited(path)


def _edited(path: Path) -> ExportError:
    return ExportError(f"{path} was edited after the export. {_FIX}")


def _swap(root: Path, indexes: list[str], stale: list[str]) -> None:
    """Index files go first and come last, so that a swap cut short does not pass for an export."""
    staging = root / STAGING
    with (root / LOG).open("ab") as both, (staging / LOG).open("rb") as new:
        both.write(b"\n")  # Its last line may be cut short.
        shutil.copyfileobj(new, both)
    for name in indexes:
        (root / name).unlink(missing_ok=True)
    for name in reversed(stale):  # The log lists the indexes last.
        (root / name).unlink()
    last = {staging / name for name in indexes}
    for folder in [path for path in staging.iterdir() if path.is_dir()]:
        if not (root / folder.name).exists() and all(path.parent != folder for path in last):
            folder.rename(root / folder.name)
            continue
        (root / folder.name).mkdir(exist_ok=True)
        for path in folder.iterdir():
            if path not in last:
                shutil.move(path, root / folder.name / path.name)  # It may link to another disk.
    for name in indexes:
        shutil.move(staging / name, root / name)
    (staging / LOG).replace(root / LOG)
    for folder in {(root / name).parent for name in stale} - {root}:
        with contextlib.suppress(OSError):  # It is still in use.
            folder.rmdir()
