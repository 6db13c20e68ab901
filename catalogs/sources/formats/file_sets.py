"""Folders that hold tables, Parquet files or WebDataset shards."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from catalogs.audio.storage import is_url
from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.folders import with_texts_beside
from catalogs.sources.formats.unread import ignoring
from catalogs.sources.formats.webdataset import is_tar, members, read_webdataset
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import file_identities, is_audio, split_in
from catalogs.sources.tables.manifests import Table, is_table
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
    # A list of everything often lies beside the lists of the splits, which say more.
    order = sorted(tables, key=lambda name: (not split_in(name), "train" in name.lower()))
    shown = ", ".join(order[:4]) + (", ..." if order[4:] else "")
    description = f"{shown}: {tables[order[0]].description}"
    return tables_part(description, [tables[name] for name in order], owns_folder=False)


def tables_part(description: str, tables: list[Table], owns_folder: bool) -> Part:
    """A clip that several of the tables list belongs to the first."""
    return Part(
        description,
        lambda: _each_once(tables) if tables[1:] else _clips(tables[0]),
        owns_folder=owns_folder,
        lacks_text=not any("text" in table.roles for table in tables),
        lists=tuple(table.listing.path for table in tables if table.paths.found),
    )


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


def _each_once(tables: Iterable[Table]) -> Iterator[Clip]:
    first_table, identity = DiskMap(), file_identities()
    for index, table in enumerate(tables):
        for clip in _clips(table):
            path = clip.audio.path
            name = (
                clip.source if is_url(path) or not path else source_of(identity(path), clip.audio)
            )
            if first_table.add(name, str(index)) or first_table.get(name) == str(index):
                yield clip


def find_parquet(folder: Folder) -> Part | None:
    names = [name for name in folder.others() if is_parquet(name)]
    listings = [folder.listing(name, split=split_in(folder.label + name)) for name in names]
    try:
        return parquet_part(listings) if listings else None
    except SourceError:
        if any(folder.audio()):
            return None  # Some other table, beside the audio.
        raise


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def parquet_part(listings: list[Listing]) -> Part:
    from catalogs.sources.formats.parquet import describe_parquet, read_parquet

    roles = describe_parquet(listings[0])
    return Part(f"Parquet ({roles})", _chained(read_parquet, listings), owns_folder=False)


def find_webdataset(folder: Folder) -> Part | None:
    names = [name for name in folder.others() if is_tar(name)]
    listings = [folder.listing(name, split=split_in(folder.label + name)) for name in names]
    return webdataset_part(listings) if listings and _is_shard(listings[0]) else None


def webdataset_part(listings: list[Listing]) -> Part:
    return Part("WebDataset", _chained(read_webdataset, listings), owns_folder=False)


def _is_shard(listing: Listing) -> bool:
    """Not the download that a corpus was unpacked from, which would double its clips."""
    names = [name for name, _, _ in islice(members(listing), _MEMBERS_EXAMINED)]
    sounds = [f"{listing.folder}/{name}" for name in names if is_audio(name)]
    return bool(sounds) and not any(map(os.path.exists, sounds))


def _chained(
    read: Callable[[Listing], Iterator[Clip]], listings: list[Listing]
) -> Callable[[], Iterator[Clip]]:
    return lambda: (clip for listing in listings for clip in read(listing))
