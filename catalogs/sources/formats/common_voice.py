"""A Common Voice download: one folder a language, with tables that overlap."""

from collections.abc import Iterator
from dataclasses import replace

from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.languages import UNKNOWN, is_known, to_bcp47
from catalogs.sources.listing import Listing, NotText, SourceError
from catalogs.sources.paths import without_suffix
from catalogs.sources.tables.keyed_lines import keyed_lines
from catalogs.sources.tables.manifests import Table
from catalogs.sources.tree import Folder, Part

# A clip belongs to the first of these that lists it. Test and dev lead, so that none is trained on.
_TABLES = ("test", "dev", "train", "validated", "invalidated", "other")
_COLUMNS = {"client_id", "path", "sentence"}


def find_common_voice(folder: Folder, only: str | None = None) -> Part | None:
    names = {table: name for table in _TABLES if (name := folder.find(f"{table}.tsv"))}
    if only:
        names = {without_suffix(only).lower(): only}
    if not any(_is_common_voice(folder.listing(name)) for name in names.values()):
        return None
    asked = folder.settings.splits
    splits = {table: table if table in _TABLES else "" for table in names}
    if "validated" in names and "train" not in names and "validated" not in asked:
        splits["validated"] = "train"
    language = code if is_known(code := to_bcp47(folder.name)) and len(folder.name) < 4 else UNKNOWN
    tables = [
        folder.listing(name, language, splits[table])
        for table, name in names.items()
        if only or not asked or splits[table] in asked
    ]
    durations = folder.listing(name) if (name := folder.find("clip_durations.tsv")) else None
    keep_rejected = bool(only) or "invalidated" in asked
    return Part(
        "Common Voice (each clip once, whichever tables list it)",
        lambda: _read(tables, durations, keep_rejected),
        licence="cc0-1.0",
        rehosting_forbidden=True,
    )


def _is_common_voice(listing: Listing) -> bool:
    try:
        return {column.lower() for column in Table(listing).columns} >= _COLUMNS
    except NotText:
        raise
    except SourceError:
        return False


def _read(tables: list[Listing], durations: Listing | None, keep_rejected: bool) -> Iterator[Clip]:
    lengths = keyed_lines(durations) if durations else ()
    milliseconds = DiskMap((name, value) for name, value in lengths if value and value.isdecimal())
    seen = DiskMap()
    for listing in tables:
        if not any(listing.lines()):
            continue
        rejected = listing.split == "invalidated" and not keep_rejected
        for clip in Table(listing, unescape=False).clips():
            if not clip.audio.path:
                yield clip
            elif seen.add(name := clip.source.rpartition("/")[2]):
                length = milliseconds.get(name)
                yield replace(
                    clip,
                    id=without_suffix(name),
                    stated_duration=int(length) / 1000 if length else clip.stated_duration,
                    problem="voted down in Common Voice" if rejected else clip.problem,
                )
