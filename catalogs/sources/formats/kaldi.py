"""Kaldi data directories: wav.scp, with text, utt2spk and segments where there are any."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.listing import LINE_TOO_LONG, Listing
from catalogs.sources.paths import SAMPLED_PATHS, AudioPaths, split_in
from catalogs.sources.tables.keyed_lines import keyed_lines
from catalogs.sources.tables.rows import Row, RowReader
from catalogs.sources.tree import Folder, Part
from configs.sources import ColumnRoles

_BY_UTTERANCE = {
    "text": "text",
    "speaker": "utt2spk",
    "language": "utt2lang",
    "duration": "utt2dur",
}
_ARCHIVE_OFFSET = re.compile(r"\.ark:\d+$")


def find_kaldi(folder: Folder) -> Part | None:
    if not folder.find("wav.scp"):
        return None
    names = ("wav.scp", "segments", *_BY_UTTERANCE.values())
    split = split_in(folder.name)
    files = {n: folder.listing(found, split=split) for n in names if (found := folder.find(n))}
    return Part(
        f"Kaldi data directory ({', '.join(files)})", lambda: _read(files), owns_corpus=True
    )


class _Index:
    """One file's values by key, with what is wrong with any of them."""

    def __init__(self, listing: Listing) -> None:
        self.values, self.problems = DiskMap(), DiskMap()
        self._has_problems = False
        for key, value in keyed_lines(listing):
            if value is None:
                self._note(key, LINE_TOO_LONG)
            if not self.values.add(key, value or "") and self.values.get(key) != value:
                self._note(key, f"id has two different lines in {listing.name}")

    def _note(self, key: str, problem: str) -> None:
        self._has_problems = True
        self.problems.add(key, problem)

    def problem(self, key: str) -> str | None:
        return self.problems.get(key) if self._has_problems else None


def _read(files: dict[str, Listing]) -> Iterator[Clip]:
    scp = files["wav.scp"]
    sample = (path for _, path in islice(keyed_lines(scp), SAMPLED_PATHS) if path)
    settings = scp.settings.model_copy(update={"columns": ColumnRoles()})
    reader = RowReader(replace(scp, settings=settings), AudioPaths(scp, map(_unquoted, sample)))
    indexes = {role: _Index(files[name]) for role, name in _BY_UTTERANCE.items() if name in files}
    listed = DiskMap()
    for key, row, problem in _segments(files) if "segments" in files else _recordings(scp):
        listed.add(key)
        for role, index in indexes.items():
            row[role] = index.values.get(key)
            problem = problem or index.problem(key)
        if _ARCHIVE_OFFSET.search(row.get("audio", "")):
            problem = "audio is inside a Kaldi archive"
        if problem:
            yield scp.unusable(problem, key, key, key)
        else:
            yield reader.clip(row | {"id": key}, key)
    for key, _ in indexes["text"].values.items() if "text" in indexes else ():
        if key not in listed:
            yield files["text"].unusable("text without audio", key, key, key)


def _recordings(scp: Listing) -> Iterator[tuple[str, Row, str | None]]:
    for key, path in keyed_lines(scp):
        yield key, {"audio": _unquoted(path or "")}, LINE_TOO_LONG if path is None else None


def _segments(files: dict[str, Listing]) -> Iterator[tuple[str, Row, str | None]]:
    recordings = _Index(files["wav.scp"])
    for key, value in keyed_lines(files["segments"]):
        cells = (value or "").split()
        if len(cells) not in (3, 4):
            yield key, {}, "segments line is not: id, recording, start, end"
        elif (path := recordings.values.get(cells[0])) is None:
            yield key, {}, "recording is not in wav.scp"
        else:
            row = dict(zip(("offset", "end", "channel"), cells[1:], strict=False))
            if re.fullmatch(r"-1(\.0*)?", row["end"]):  # To the end of the recording.
                del row["end"]
            yield key, row | {"audio": _unquoted(path)}, recordings.problem(cells[0])


def _unquoted(path: str) -> str:
    return path[1:-1] if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'" else path
