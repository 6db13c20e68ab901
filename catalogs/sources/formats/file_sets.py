"""Folders that hold tables, Parquet files or WebDataset shards."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from catalogs.audio.storage import is_url
from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.folders import with_texts_beside
from catalogs.sources.formats.unread import disagreement, ignoring
from catalogs.sources.formats.webdataset import is_tar, members, read_webdataset
from catalogs.sources.languages import UNKNOWN
from catalogs.sources.listing import Listing, SourceError, short_hash
from catalogs.sources.paths import file_identities, is_audio, split_in
from catalogs.sources.tables.manifests import Table, is_table, precedence
from catalogs.sources.tables.roles import describe_roles
from catalogs.sources.tables.rows import source_of
from catalogs.sources.tree import Folder, Part

_MAIN_TABLE = re.compile(r"(metadata|manifest)\.(jsonl|csv|tsv|json|txt)(\.gz)?", re.IGNORECASE)
_SPLIT_TABLE = re.compile(r"(train|dev|test|validation)\.(jsonl|csv|tsv)(\.gz)?", re.IGNORECASE)
_MOST_TABLES = 4096
_MEMBERS_EXAMINED = 20
_LINES_EXAMINED = 20
_SUFFIX = re.compile(r"\.\w+")


def find_tables(folder: Folder) -> Part | None:
    """metadata.* or manifest.* speaks for the whole folder. Other tables speak for their rows."""
    main = [*folder.others("manifest."), *folder.others("metadata.")]
    for name in sorted(filter(_MAIN_TABLE.fullmatch, main), key=lambda name: "jsonl" not in name):
        if table := _table(folder, name, split_in(folder.label)):
            return tables_part(f"{name}, a {table.description}", [table], owns_folder=True)
    names = (name for name in folder.others() if is_table(name))
    tables = {
        name: table
        for name in islice((n for n in names if not folder.describes_one_clip(n)), _MOST_TABLES)
        if (table := _table(folder, name, split_in(folder.label + name)))
        and table.is_plainly_a_list
    }
    if not tables:
        return None
    order = sorted(tables, key=lambda name: precedence(tables[name]))
    shown = ", ".join(order[:4]) + (", ..." if order[4:] else "")
    description = f"{shown}: {tables[order[0]].description}"
    return tables_part(description, [tables[name] for name in order], owns_folder=False)


def tables_part(description: str, tables: list[Table], owns_folder: bool) -> Part:
    """A clip that several of the tables list belongs to the first that has texts."""
    return Part(
        description,
        lambda: read_tables(tables),
        owns_folder=owns_folder,
        lacks_text=not any("text" in table.roles for table in tables),
        lists=tuple(table.listing.path for table in tables if table.paths.found),
    )


def read_tables(tables: list[Table]) -> Iterator[Clip]:
    return _each_once(sorted(tables, key=precedence)) if tables[1:] else _clips(tables[0])


def _clips(table: Table) -> Iterator[Clip]:
    if "text" in table.roles or is_url(table.listing.path):
        return table.clips()
    return with_texts_beside(table.clips(), table.listing.settings)


def _table(folder: Folder, name: str, split: str) -> Table | None:
    """None for another program's file. One that seems meant to list clips must be readable."""
    promising = _MAIN_TABLE.fullmatch(name) or _SPLIT_TABLE.fullmatch(name)
    must_be_read = promising and not name.lower().endswith((".json", ".txt"))
    listing = folder.listing(name, split=split)
    try:
        table = Table(listing)
    except SourceError as error:
        if not (must_be_read or _may_list_audio(listing, bool(promising))):
            return None
        raise SourceError(f"{error}\nTo pass over that file: --set {ignoring(listing)}") from None
    return table if must_be_read or table.names_audio else None


def _may_list_audio(listing: Listing, promising: bool) -> bool:
    """To pass over such a list would be to clean its audio without its text."""
    is_common = listing.name.lower().endswith(".json") and not promising  # Many programs write it.
    try:
        head = "\n".join(islice(listing.lines(), _LINES_EXAMINED))
    except SourceError:
        return not is_common
    return "audio_filepath" in head if is_common else any(map(is_audio, _SUFFIX.findall(head)))


def _each_once(tables: list[Table]) -> Iterator[Clip]:
    """A table without texts still gives its speakers, languages and splits."""
    firsts, labels, identity = DiskMap(), DiskMap(), file_identities()

    def name_of(clip: Clip) -> str:
        path = clip.audio.path
        return clip.source if is_url(path) or not path else source_of(identity(path), clip.audio)

    textless = [table for table in tables if "text" not in table.roles]
    for clip in (clip for table in textless for clip in table.clips()):
        labels.add(name_of(clip), json.dumps([clip.speaker, clip.language, clip.split]))
    for index, table in enumerate(tables):
        for clip in _clips(table):
            name = name_of(clip)
            has_text = clip.text and "text" in table.roles
            said = short_hash(" ".join((clip.text or "").split())) if has_text else ""
            if not firsts.add(name, f"{index} {said}"):
                first, _, other = (firsts.get(name) or "").partition(" ")
                if int(first) != index:
                    if said and other and said != other:
                        raise disagreement(clip, tables[int(first)], table)
                    continue
            if textless and (stored := labels.get(name)):
                speaker, language, split = json.loads(stored)
                language = language if clip.language == UNKNOWN else clip.language
                clip = replace(
                    clip.placed(language, clip.split or split), speaker=clip.speaker or speaker
                )
            yield clip


def find_parquet(folder: Folder) -> Part | None:
    names = [name for name in folder.others() if is_parquet(name)]
    if not names:
        return None
    from catalogs.sources.formats.parquet import names_audio

    listings = [folder.listing(name, split=split_in(folder.label + name)) for name in names]
    try:
        return parquet_part(listings)
    except SourceError as error:
        if any(folder.audio()) and not names_audio(listings[0]):
            return None  # Some other table, beside the audio.
        raise SourceError(f"{error}\nTo pass over it: --set {ignoring(listings[0])}") from None


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def parquet_part(listings: list[Listing]) -> Part:
    from catalogs.sources.formats.parquet import parquet_roles, read_parquet

    roles = parquet_roles(listings[0])
    read, told = _chained(read_parquet, listings), f"Parquet ({describe_roles(roles)})"
    return Part(told, read, owns_folder=False, lacks_text="text" not in roles)


def find_webdataset(folder: Folder) -> Part | None:
    names = [name for name in folder.others() if is_tar(name)]
    listings = [folder.listing(name, split=split_in(folder.label + name)) for name in names]
    return webdataset_part(listings) if listings and _is_shard(listings[0]) else None


def webdataset_part(listings: list[Listing]) -> Part:
    return Part(
        "WebDataset", _chained(read_webdataset, listings), owns_folder=False, lacks_text=True
    )


def _is_shard(listing: Listing) -> bool:
    """Not the download that a corpus was unpacked from, which would double its clips."""
    names = [name for name, _, _ in islice(members(listing), _MEMBERS_EXAMINED)]
    sounds = [f"{listing.folder}/{name}" for name in names if is_audio(name)]
    return bool(sounds) and not any(map(os.path.exists, sounds))


def _chained(
    read: Callable[[Listing], Iterator[Clip]], listings: list[Listing]
) -> Callable[[], Iterator[Clip]]:
    return lambda: (clip for listing in listings for clip in read(listing))
