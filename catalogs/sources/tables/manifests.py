"""JSONL manifests with NeMo's keys, and CSV, TSV and pipe-separated tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

from catalogs.clip import AudioRef, Clip
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import SAMPLED_PATHS, AudioPaths, is_audio, without_suffix
from catalogs.sources.tables.delimited import delimited_rows, find_dialect
from catalogs.sources.tables.json_rows import BadRow, Numbered, json_rows
from catalogs.sources.tables.roles import check_roles, describe_roles, find_roles
from catalogs.sources.tables.rows import RowReader, source_of

_JSON = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_DELIMITED = re.compile(r"\.(csv|tsv|psv)(\.gz)?$", re.IGNORECASE)
_LJSPEECH_ID = re.compile(r"LJ\d{3}-\d{4}")
_KINDS = {",": "CSV table", ";": "CSV table with semicolons", "\t": "TSV table"}


def is_json(name: str) -> bool:
    return bool(_JSON.search(name))


def is_table(name: str) -> bool:
    return is_json(name) or bool(_DELIMITED.search(name))


class Table:
    """Reads the head of the file at once, and raises `SourceError` if it lists no audio."""

    def __init__(self, listing: Listing, unescape: bool = True) -> None:
        self._listing = listing
        self._unescape = unescape
        first = next((line.lstrip() for line in listing.lines() if line.strip()), "")
        as_json = is_json(listing.name) or first.startswith('{"')
        self._dialect = None if as_json else find_dialect(listing)
        head = [row for _, row in islice(self._rows(), SAMPLED_PATHS) if isinstance(row, dict)]
        self.columns = list(dict.fromkeys(chain.from_iterable(head)))
        if self._dialect and not head:
            self.columns = self._dialect.columns
        elif not head:
            raise SourceError(f"{listing.label} lists no clips: it needs one JSON object a line.")
        roles = find_roles(self.columns, listing.settings.columns)
        if "audio" not in roles and "id" in roles and self._dialect:
            # `id|text`, with the audio named after the id.
            self._listing = listing = listing.with_roles(audio=roles["id"])
            roles = find_roles(self.columns, listing.settings.columns)
        check_roles(listing, self.columns)
        self.roles = roles
        self._sample = [path for row in head if isinstance(path := row.get(roles["audio"]), str)]
        self.paths = AudioPaths(listing, self._sample)
        self._in_ljspeech_style = bool(self._dialect and not self._dialect.has_header)

    @property
    def names_audio(self) -> bool:
        """Whether it looks like a list of recordings, rather than of something else."""
        return any(is_audio(path) for path in self._sample) or self.paths.found

    @property
    def description(self) -> str:
        if self._dialect is None:
            kind = "JSONL manifest"
        elif self._dialect.delimiter == "|" and self._in_ljspeech_style:
            return f"table in LJSpeech's style ({'|'.join(['id', *self._dialect.columns[1:]])})"
        else:
            kind = _KINDS.get(self._dialect.delimiter, "table with | between columns")
        return f"{kind} ({describe_roles(self.roles)})"

    def clips(self) -> Iterator[Clip]:
        clips = self._clips()
        if self._in_ljspeech_style:
            return map(_as_ljspeech, clips)
        return _with_missing_offsets(clips)

    def _clips(self) -> Iterator[Clip]:
        decimal_comma = bool(self._dialect and self._dialect.delimiter == ";")
        reader = RowReader(self._listing, self.paths, decimal_comma)
        for number, row in self._rows():
            if isinstance(row, BadRow):
                yield self._listing.unusable(row.reason, f"line={number}", row.content)
            else:
                yield reader.clip(row, f"line={number}")

    def _rows(self) -> Numbered:
        if self._dialect is None:
            return json_rows(self._listing)
        return delimited_rows(self._listing, self._dialect, self._unescape)


def read_table(listing: Listing) -> Iterator[Clip]:
    """Audio paths start from the table's own folder."""
    return Table(listing).clips()


def _as_ljspeech(clip: Clip) -> Clip:
    """The original corpus is known by its ids; others only borrow its format."""
    name = without_suffix(clip.source.rpartition("/")[2])
    if not _LJSPEECH_ID.fullmatch(name):
        return clip
    return replace(clip, id=name, speaker=clip.speaker or "ljspeech", language="en")


def _with_missing_offsets(clips: Iterator[Clip]) -> Iterator[Clip]:
    """A row without an offset is a whole file, unless its neighbours cut that file up."""
    before = AudioRef("")
    for clip, following in pairwise(chain(clips, [None])):
        assert clip is not None
        audio, length = clip.audio, clip.stated_duration
        if length and audio.duration is None:
            if before.path == audio.path and before.offset >= length:
                clip = replace(clip, problem="no offset, though it is only a part of its file")
            elif following and following.audio.offset and following.audio.path == audio.path:
                # Writers leave out an offset of 0.
                span = replace(audio, duration=length)
                name = clip.source.removesuffix(source_of("", audio))
                clip = replace(clip, audio=span, source=source_of(name, span))
        before = audio if audio.offset or audio.path != before.path else before
        yield clip
