"""An output folder, on a disk or at any fsspec URL."""

import contextlib
import json
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec

from catalogs.atomic import partial_name, replacing
from catalogs.audio.storage import without_secrets
from configs.errors import SpeechwashError
from configs.process.threads import in_threads

WORK = ".work"
PARTIAL = f"{WORK}/partial"
_REQUESTS = 16
_STAMP = ("size", "mtime", "created", "ETag", "etag", "LastModified")

T = TypeVar("T")
R = TypeVar("R")


class OutputError(SpeechwashError):
    """The output folder cannot be used as it is."""


class OutputFolder:
    """Names are relative and POSIX. They are never read as globs, so `[` and `*` are safe."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        location = os.fspath(location)
        self.is_local = "://" not in location or location.startswith("file://")
        if self.is_local:
            self.location = str(Path(location.removeprefix("file://")).expanduser().absolute())
            self.fs, self.root = fsspec.filesystem("file"), Path(self.location).as_posix()
            return
        self.location = location.rstrip("/")
        try:
            # Other processes write here, so a remembered listing would be stale.
            self.fs, self.root = fsspec.url_to_fs(self.location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise OutputError(f"Cannot open {self}: {error}.") from error

    def __str__(self) -> str:
        """For people, so without a password."""
        return without_secrets(self.location)

    def path(self, name: str) -> str:
        """The name as `self.fs` knows it."""
        return posixpath.join(self.root, name) if name else self.root

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    def open(self, name: str) -> IO[bytes]:
        return self.fs.open(self.path(name), "rb")

    def read(self, name: str) -> bytes:
        return self.fs.cat_file(self.path(name))

    def read_json(self, name: str) -> Any:
        """None for a file that is missing, or that a kill cut short."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write(self, name: str, content: bytes) -> None:
        """All or nothing on a disk or an object store. Readers allow for other file systems."""
        if not self.is_local:
            if not self.fs.async_impl:  # Object stores have no folders, and would make a bucket.
                self.fs.makedirs(posixpath.dirname(self.path(name)), exist_ok=True)
            self.fs.pipe_file(self.path(name), content)
            return
        target = Path(self.path(name))
        try:
            with replacing(target, Path(self.path(PARTIAL), partial_name())) as partial:
                partial.write_bytes(content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from error

    def write_json(self, name: str, value: Any, indent: int | None = None) -> None:
        self.write(name, json.dumps(value, indent=indent).encode())

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def sizes(self, under: str = "") -> dict[str, int]:
        """Every file below `under`, with its size in bytes."""
        found = self.fs.find(self.path(under), detail=True)
        return {posixpath.relpath(path, self.root): info["size"] for path, info in found.items()}

    def stamps(self, under: str) -> dict[str, str]:
        """Every file below `under`, with a value that changes whenever it is written to."""
        found = self.fs.find(self.path(under), detail=True)
        return {
            posixpath.relpath(path, self.root): " ".join(str(info[k]) for k in _STAMP if k in info)
            for path, info in found.items()
        }

    def entries(self) -> list[str]:
        """The names at the top."""
        try:
            paths = self.fs.ls(self.root, detail=False)
        except FileNotFoundError:
            return []
        except Exception as error:  # Each store's client has errors of its own.
            raise OutputError(f"Cannot read {self}: {error}") from error
        return sorted(posixpath.basename(path.rstrip("/")) for path in paths)


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` with a few calls in flight, since a store takes its time over each small file."""
    return in_threads(function, items, _REQUESTS)
