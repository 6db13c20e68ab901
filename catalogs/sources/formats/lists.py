"""Trainers' file lists, corpora's indexes and spreadsheets that lie among the audio.

They come last: they describe the audio to which no table, and no file beside it, gives a text.
"""

import os
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.beside.sidecars import is_bare
from catalogs.sources.formats.unread import disagreement, is_documentation
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import file_identities, split_in
from catalogs.sources.tables.cells import FESTIVAL
from catalogs.sources.tables.manifests import Table, is_table, precedence
from catalogs.sources.tables.spreadsheets import is_spreadsheet, sheets
from catalogs.sources.tree import Folder

_LIST = re.compile(r"\.(txt|list|lst|data|[ctp]sv|tab)(\.gz)?$|^text$", re.IGNORECASE)
_HAS_COLUMNS = re.compile(r"[|\t]|^[^\s:,;]+[:,;]|\.\w{3,4}[,;]|^\{\"")
_MOST_TRIED = 256  # More than this in one folder are transcripts, one for each clip.
_LINES_EXAMINED = 5


def find_lists(folder: Folder, read_already: Iterable[str]) -> list[Table]:
    """Those that can be read, and whose audio is there. Any other is for `unread` to judge."""
    taken = set(read_already)
    names = (name for name in folder.others() if is_spreadsheet(name) or _LIST.search(name))
    names = (name for name in names if is_spreadsheet(name) or not folder.describes_one_clip(name))
    tables = []
    for name in islice(names, _MOST_TRIED):
        listing = folder.listing(name, split=split_in(folder.label + name))
        if listing.path in taken or is_documentation(name) or not os.path.isfile(listing.path):  # noqa: PTH113
            continue
        if folder.settings.columns.speaker == "folder":
            listing = listing.with_roles(speaker="")
        with suppress(SourceError, PermissionError):
            if is_spreadsheet(name) or is_table(name) or _has_columns(listing):
                tables += [table for table in tables_in(listing) if table.paths.found]
    return tables


def tables_in(listing: Listing) -> list[Table]:
    """The file's one table, or each sheet of a workbook that lists audio."""
    if not is_spreadsheet(listing.name):
        return [Table(listing)]
    tables, errors = [], []
    for sheet in sheets(listing):
        try:
            tables.append(Table(sheet))
        except SourceError as error:
            if any(re.search(r"\.(wav|flac|mp3|ogg|m4a)\b", line, re.I) for line in sheet.lines()):
                raise
            errors.append(error)
    if not tables:
        raise errors[0] if errors else SourceError(f"{listing.label} is empty.")
    return [table for table in tables if table.names_audio] or tables[:1]


def _has_columns(listing: Listing) -> bool:
    lines = islice(filter(str.strip, listing.lines()), _LINES_EXAMINED)
    return bool(listing.settings.fields) or any(
        _HAS_COLUMNS.search(line) or FESTIVAL.fullmatch(line) for line in lines
    )


def describe_lists(tables: list[Table]) -> str:
    names: dict[str, list[str]] = {}
    for table in tables:
        names.setdefault(table.description, []).append(table.listing.label)
    return "; ".join(
        f"{', '.join(some[:4])}{', ...' if some[4:] else ''}: {description}"
        for description, some in islice(names.items(), 8)
    )


def described_by_lists(loose: Iterable[Clip], tables: list[Table], root: str) -> Iterator[Clip]:
    """A file keeps the id that it has without a list, unless the list gives ids of its own."""
    rows, identity = _Rows(tables), file_identities()
    for clip in loose:
        listed = rows.take(identity(clip.audio.path))
        if not listed or not is_bare(clip):
            yield clip
            continue
        for index, row in listed:
            yield replace(
                row,
                id=row.id if "id" in tables[index].roles else clip.id,
                speaker=row.speaker or clip.speaker,
                split=row.split or clip.split,
            )
    for row in rows.left():  # Files that are there belong to another layout, which has read them.
        if not (row.audio.path.startswith(f"{root}/") and os.path.exists(row.audio.path)):  # noqa: PTH110
            yield row


class _Rows:
    """The rows of several lists, by their audio file. The first list that names a file has it."""

    def __init__(self, tables: list[Table]) -> None:
        self._rows, self._taken = DiskMap(), DiskMap()
        firsts, identity = DiskMap(), file_identities()
        order = sorted(range(len(tables)), key=lambda index: precedence(tables[index]))
        for index in order:
            for number, clip in enumerate(tables[index].clips()):
                file = identity(clip.audio.path) if clip.audio.path else clip.source
                said = ascii(" ".join((clip.text or "").split()) if not clip.audio.duration else "")
                if not firsts.add(file, f"{index} {said}"):
                    first, _, other = (firsts.get(file) or "").partition(" ")
                    if int(first) != index:
                        if clip.text and "''" not in (said, other) and said != other:
                            raise disagreement(clip, tables[int(first)], tables[index])
                        continue
                stored = pickle.dumps((index, clip)).decode("latin-1")
                self._rows.add(f"{file}\n{number:012}", stored)

    def take(self, file: str) -> list[tuple[int, Clip]]:
        found = [pickle.loads(row.encode("latin-1")) for _, row in self._rows.items(f"{file}\n")]
        return found if found and self._taken.add(file) else []

    def left(self) -> Iterator[Clip]:
        for key, row in self._rows.items():
            if key.rpartition("\n")[0] not in self._taken:
                yield pickle.loads(row.encode("latin-1"))[1]
