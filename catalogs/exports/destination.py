"""The folder that an export writes. It logs each file first, and removes only what it logged."""

import contextlib
import gzip
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

import regex

from catalogs.atomic import replacing
from catalogs.selection.clips import ExportError

FORMAT_VERSION = 1
LOG = ".speechwash-export.jsonl"
_LONGEST_NAME = 150  # Bytes. File systems take 255, and trainers add suffixes of their own.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


class Destination:
    """Index files appear last, so that an interrupted export does not pass for a whole one."""

    def __init__(self, root: Path, request: dict[str, Any], overwrite: bool) -> None:
        self.root = root
        self._indexes: dict[str, IO[str]] = {}
        self._renames = contextlib.ExitStack()
        self._folders: set[str] = set()
        self._clear(request, overwrite)
        root.mkdir(parents=True, exist_ok=True)
        self._log = (root / LOG).open("w", encoding="utf-8", buffering=1)
        self._note(format_version=FORMAT_VERSION, request=request)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._log, self._renames:
            for file in self._indexes.values():
                file.close()
            if error is not None:
                self._renames.__exit__(type(error), error, trace)
                return
            for name in self._indexes:
                self._note(file=name, digest=_digest(self.root / _partial(name)))

    def reserve_audio(self, folder: str, clip_id: str, suffix: str) -> str:
        """Create an empty file that is named after the id, safely and uniquely."""
        if folder not in self._folders:
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            self._folders.add(folder)
        stem = regex.sub(r"[^\w-]", "_", clip_id).lstrip("_-") or "clip"
        stem = stem.encode()[:_LONGEST_NAME].decode(errors="ignore")
        name, salt = f"{folder}/{stem}{suffix}", clip_id
        while (self.root / name).exists():
            salt = hashlib.blake2b(salt.encode(), digest_size=4).hexdigest()
            name = f"{folder}/{stem}-{salt}{suffix}"
        self._note(file=name)
        (self.root / name).touch(exist_ok=False)
        return name

    def index(self, name: str) -> IO[str]:
        """A text file to append to, compressed where its name ends in .gz."""
        if name not in self._indexes:
            if (self.root / name).exists():
                raise ExportError(f"{self.root / name} is not from an export. Move it away.")
            self._note(file=_partial(name))
            path = self._renames.enter_context(
                replacing(self.root / name, self.root / _partial(name))
            )
            self._indexes[name] = (
                gzip.open(path, "wt", compresslevel=3, encoding="utf-8", newline="")  # noqa: SIM115
                if name.endswith(".gz")
                else path.open("w", encoding="utf-8", newline="")
            )
        return self._indexes[name]

    def _note(self, **entry: Any) -> None:
        self._log.write(json.dumps(entry) + "\n")

    def _logged(self) -> Iterator[dict[str, Any]]:
        with (self.root / LOG).open("rb") as log:
            for line in log:
                with contextlib.suppress(ValueError):  # A kill can cut the last line short.
                    yield json.loads(line)

    def _clear(self, request: dict[str, Any], overwrite: bool) -> None:
        root = self.root
        if not (root / LOG).is_file():
            if root.is_file() or (root.exists() and {p.name for p in root.iterdir()} - _CLUTTER):
                raise ExportError(f"{root} holds something else. Name a new or empty folder.")
            return
        header = next(self._logged(), {"format_version": FORMAT_VERSION})
        if header.get("format_version") != FORMAT_VERSION:
            raise ExportError(f"{root} is from another version of speechwash. Name a new folder.")
        if not overwrite:
            self._check_replaceable(header.get("request") == request)
        folders = set()
        for entry in self._logged():
            path = root / entry.get("file", LOG)
            if "file" in entry and path.parent.resolve().is_relative_to(root):
                path.unlink(missing_ok=True)
                folders.add(path.parent)
        for folder in sorted(folders - {root}, reverse=True):
            with contextlib.suppress(OSError):  # The user has files of their own in it.
                folder.rmdir()

    def _check_replaceable(self, same_request: bool) -> None:
        fix = "Name a new folder, or replace it with --overwrite."
        for entry in self._logged():
            if "digest" in entry and (path := self.root / entry["file"]).exists():
                if not same_request:
                    raise ExportError(f"{self.root} holds a different export. {fix}")
                if _digest(path) != entry["digest"]:
                    raise ExportError(f"{path} was edited after the export. {fix}")


def _partial(name: str) -> str:
    folder, slash, base = name.rpartition("/")
    return f"{folder}{slash}.partial-{base}"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
