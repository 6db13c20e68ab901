"""A download of Common Voice Spontaneous Speech: ss-corpus-LOCALE.tsv, and audios/."""

import re
from collections.abc import Iterator
from dataclasses import replace

from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.common_voice import licence_of, with_length
from catalogs.sources.languages import to_bcp47
from catalogs.sources.listing import Listing
from catalogs.sources.paths import without_suffix
from catalogs.sources.tables.manifests import Table
from catalogs.sources.tree import Folder, Part

_CORPUS = re.compile(r"ss-corpus-([\w-]+).*\.[ct]sv", re.IGNORECASE)
_REPORTED = "reported in Common Voice"


def find_spontaneous_speech(folder: Folder, only: str | None = None) -> Part | None:
    names = [only] if only else folder.others("ss-corpus-")
    tables = [
        folder.listing(name, to_bcp47(found[1]), "unassigned")
        for name in names
        if (found := _CORPUS.fullmatch(name))
    ]
    if not tables:
        return None
    reports = [
        folder.listing(name, split="unassigned")
        for name in folder.others("ss-reported-audios")
        if name.lower().endswith((".tsv", ".csv"))
    ]
    return Part(
        "Common Voice Spontaneous Speech (without the reported recordings)",
        lambda: _read(tables, reports),
        licence=licence_of(tables),
        rehosting_forbidden=True,
    )


def _read(tables: list[Listing], reports: list[Listing]) -> Iterator[Clip]:
    """A reported recording is listed, so that an output which holds it loses it."""
    reported = DiskMap()
    for listing in reports:
        if not any(map(str.strip, listing.lines())):
            continue
        # The other columns are about whoever made the report.
        for clip in Table(listing.with_roles(id="", text=""), unescape=False).clips():
            if clip.audio.path and reported.add(clip.source.rpartition("/")[2].lower()):
                name, language = without_suffix(clip.source), tables[0].language
                yield Clip(
                    name,
                    clip.audio,
                    clip.source,
                    None,
                    None,
                    language,
                    clip.split,
                    problem=_REPORTED,
                )
    for listing in tables:
        # The table spells out the language's name, and the file has its code.
        for clip in Table(listing.with_roles(id="", language="")).clips():
            if not clip.audio.path:
                yield clip
            elif clip.source.rpartition("/")[2].lower() not in reported:
                clip = replace(clip, id=without_suffix(clip.source))
                yield with_length(clip, clip.columns.get("duration_ms"))
