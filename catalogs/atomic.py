"""Writing a local file whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path


def partial_name(suffix: str = "") -> str:
    """A hidden name that no other writer has."""
    return f".{secrets.token_hex(8)}.partial{suffix}"


@contextlib.contextmanager
def replacing(path: Path, partial: Path | None = None, sync: bool = True) -> Iterator[Path]:
    """Write to the path that this yields; it becomes `path` if the block ends without an error.

    `partial` must be on the same file system. By default it lies beside `path` and has its suffix,
    which some writers go by. Without `sync`, the file outlasts a kill but perhaps not a power cut.
    """
    partial = partial or path.with_name(partial_name(path.suffix))
    for folder in {path.parent, partial.parent}:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        if sync:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
