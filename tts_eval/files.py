"""Files that are whole or absent, and fingerprints of what they were made from."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from catalogs.atomic import replacing
from configs.errors import SpeechwashError
from configs.loading import Settings

FORMAT_VERSION = 1
CHUNK = 128  # Clips in one file of a cache: the most work that a kill can lose.

T = TypeVar("T")
Progress = Callable[[int, int], None]  # Told how much is done, and of how much.


class ExperimentError(SpeechwashError):
    """The corpora or the experiment's folder cannot be used as asked."""


def chunks(items: Sequence[T], size: int = CHUNK) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(
        {"format_version": FORMAT_VERSION} | content, indent=1, ensure_ascii=False, allow_nan=False
    )
    with replacing(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    content = json.loads(path.read_bytes())
    if content.pop("format_version", None) != FORMAT_VERSION:
        raise ExperimentError(f"{path} was written by another version of speechwash. Use that one.")
    return content


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as partial:
            partial.write_bytes(content)


def write_arrays(path: Path, **arrays: Any) -> None:
    with replacing(path) as partial:
        np.savez(partial, **arrays)


def fingerprint(*parts: Any) -> str:
    """Of settings, arrays, files and plain values. It names caches, so it covers their version."""
    text = json.dumps([FORMAT_VERSION, *parts], default=_plain, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def _plain(value: np.ndarray | Path | Settings) -> Any:
    if isinstance(value, Path):  # By content, so that a copied experiment keeps its scores.
        if not value.is_file():
            return None
        with value.open("rb") as file:
            return hashlib.file_digest(file, "blake2b").hexdigest()
    if isinstance(value, np.ndarray):
        return hashlib.blake2b(value.tobytes(), digest_size=12).hexdigest()
    return value.model_dump(mode="json")
