"""The log of an export: what was asked for, and each file with its digest.

Version 1 gave digests only for the index files.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from catalogs.exports.errors import ExportError

FORMAT_VERSION = 2
LOG = ".speechwash-export.jsonl"


@dataclass(frozen=True)
class Log:
    request: dict[str, Any] | None
    # Most files have one digest. After a swap that was cut short, either of two may be in place.
    digests: dict[str, tuple[str, ...]]


def header_line(request: dict[str, Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "request": request}) + "\n"


def file_line(name: str, digest: str) -> str:
    return json.dumps({"file": name, "digest": digest}) + "\n"


def read_log(root: Path) -> Log | None:
    """Exports are passed around, so a name that leads out of `root` is passed over."""
    if not (root / LOG).is_file():
        return None
    is_inside = cache(lambda folder: (root / folder).resolve().is_relative_to(root))
    request = None
    digests: dict[str, tuple[str, ...]] = {}
    for entry in _entries(root / LOG):
        if entry.get("format_version", 1) not in (1, FORMAT_VERSION):
            raise ExportError(f"{root} is from a later version of speechwash. Name a new folder.")
        request = entry.get("request", request)
        name, digest = entry.get("file"), entry.get("digest")
        if isinstance(name, str) and is_inside(Path(name).parent):
            digests[name] = digests.get(name, ()) + ((digest,) if digest else ())
    return Log(request, digests) if request or digests else None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as log:
        for line in log:
            with contextlib.suppress(ValueError):  # A kill can cut a line short.
                if isinstance(entry := json.loads(line), dict):
                    yield entry
