"""run.json, and the copy of it that stands in when it is damaged."""

from collections.abc import Mapping
from typing import Any

from catalogs.store.checksums import verified, with_checksum
from catalogs.store.folder import WORK, OutputError, OutputFolder
from catalogs.store.schema import FORMAT_VERSION, build_schema
from catalogs.store.shards import ShardFile
from catalogs.store.upgrade import upgraded_run

RUN = "run.json"
COPY = f"{WORK}/{RUN}"
_KEYS = {"finished", "source", "model", "settings", "source_columns", "columns"}
_KEYS_WHEN_FINISHED = {"tally", "scores", "files", "timings"}


def write_run(folder: OutputFolder, run: Mapping[str, Any]) -> None:
    """The copy comes first, so that it is never the older of the two."""
    for name in (COPY, RUN):
        folder.write_json(name, with_checksum(run), indent=1)


def read_run(folder: OutputFolder) -> dict[str, Any] | None:
    """The folder's run, finished or not; None where it has none of ours that can be read."""
    return read_run_file(folder, RUN) or read_run_file(folder, COPY)


def read_run_file(folder: OutputFolder, name: str) -> dict[str, Any] | None:
    stored = folder.read_json(name)
    if not isinstance(stored, dict) or "speechwash" not in stored:
        return None
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise OutputError(
            f"{folder} has format version {version}, and this speechwash reads up to version "
            f"{FORMAT_VERSION}. Use speechwash {stored['speechwash']}, which wrote it."
        )
    run = verified(stored)
    try:
        return upgraded_run(run) if run and _is_whole(run) else None
    except (AttributeError, KeyError, TypeError, ValueError):  # Format 1 has no checksum.
        return None


def _is_whole(run: dict[str, Any]) -> bool:
    if not run.keys() >= _KEYS | (_KEYS_WHEN_FINISHED if run["finished"] else set()):
        return False
    build_schema(run["columns"])
    kinds = ("data", "dropped", "examples") if run["finished"] else ()
    files = (ShardFile(**file) for kind in kinds for file in run["files"][kind])
    return all(file.is_well_named for file in files) and (
        run["columns"].keys() >= set(run["source_columns"])
    )
