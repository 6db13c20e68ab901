"""A Common Voice download: one folder a language, with tables that overlap."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from catalogs.clip import Clip, Seconds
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
RELEASED_NAME = re.compile(r"(common_voice_|spontaneous-speech-)[\w-]+[-_]\d+\.\w", re.IGNORECASE)
_MP3_PADDING: Seconds = 0.25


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
    licence = licence_of(tables)
    # Its columns are widely borrowed. Its votes and other tables mark a copy with renamed files.
    is_release = bool(licence or durations or names.keys() & {"validated", "other"}) or any(
        "up_votes" in line or RELEASED_NAME.search(line)
        for table in tables
        for line in islice(table.lines(), 200)
    )
    kind = "Common Voice" if is_release else "tables in Common Voice's style"
    return Part(
        f"{kind} (each clip once, whichever tables list it)",
        lambda: _read(tables, durations, keep_rejected),
        licence=licence,
        rehosting_forbidden=is_release,
    )


def licence_of(tables: list[Listing]) -> str | None:
    """CC0 only if every file is named as Mozilla names them: people add rows of their own."""
    rows = (line for table in tables for line in islice(table.lines(), 1, None) if line.strip())
    is_released = map(RELEASED_NAME.search, rows)
    return "cc0-1.0" if next(is_released, None) and all(is_released) else None


def with_length(clip: Clip, milliseconds: str | None) -> Clip:
    """Mozilla measures each MP3, so a shorter one was cut short. A WAV copy may be trimmed."""
    if not (milliseconds and milliseconds.isdecimal()):
        return clip
    seconds = int(milliseconds) / 1000
    at_least = max(0.0, seconds - _MP3_PADDING) if clip.audio.path[-4:].lower() == ".mp3" else 0.0
    return replace(clip, audio=replace(clip.audio, at_least=at_least), stated_duration=seconds)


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
                problem = "voted down in Common Voice" if rejected else clip.problem
                clip = replace(clip, id=without_suffix(name), problem=problem)
                yield with_length(clip, milliseconds.get(name))
