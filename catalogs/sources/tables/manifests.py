"""JSONL manifests with NeMo's keys, and CSV, TSV and pipe-separated tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

from catalogs.clip import AudioRef, Clip
from catalogs.sources.languages import UNKNOWN
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import SAMPLED_PATHS, AudioPaths, is_audio, without_suffix
from catalogs.sources.tables.cells import mostly
from catalogs.sources.tables.delimited import delimited_rows, find_dialect
from catalogs.sources.tables.headerless import FIELDS
from catalogs.sources.tables.json_rows import BadRow, Numbered, json_rows
from catalogs.sources.tables.known_layouts import COUNTRY_CODES, GPT_SOVITS, LJSPEECH_ID
from catalogs.sources.tables.roles import check_roles, describe_roles, find_roles
from catalogs.sources.tables.rows import Row, RowReader, source_of
from catalogs.sources.tables.text_column import check_text
from catalogs.sources.tables.times import are_cut_already, check_times

_JSON = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_DELIMITED = re.compile(r"\.(csv|tsv|psv)(\.gz)?$", re.IGNORECASE)
_LANGUAGE_BY_NAME = {
    r"transcripts?_utf8\.txt": "ja",
    r"transcript\.v\.1\.\d\.txt": "ko",
}  # JSUT, KSS.
_NO_OFFSET = "no offset, though it is only a part of its file"
_KINDS = {",": "CSV table", ";": "CSV table with semicolons", "\t": "TSV table"}


def is_json(name: str) -> bool:
    return bool(_JSON.search(name))


def is_table(name: str) -> bool:
    return is_json(name) or bool(_DELIMITED.search(name))


class Table:
    """Reads the head of the file at once, and raises `SourceError` if it lists no audio."""

    def __init__(self, listing: Listing, unescape: bool = True) -> None:
        self.listing = listing
        self._unescape = unescape
        first = next((line.lstrip() for line in listing.lines() if line.strip()), "")
        as_json = is_json(listing.name) or first.startswith('{"')
        self._dialect = None if as_json else find_dialect(listing)
        self.layout = self._dialect.layout if self._dialect else None  # Where it has no header.
        head = [row for _, row in islice(self._rows(), SAMPLED_PATHS) if isinstance(row, dict)]
        self.columns = list(dict.fromkeys(chain.from_iterable(head)))
        if self._dialect and not head:
            self.columns = self._dialect.columns
        elif not head:
            raise SourceError(f"{listing.label} lists no clips: it needs one JSON object a line.")
        roles = find_roles(self.columns, listing.settings.columns)
        if "audio" not in roles and "id" in roles and self._dialect:
            # `id|text`, with the audio named after the id.
            self.listing = listing = listing.with_roles(audio=roles["id"])
            roles = find_roles(self.columns, listing.settings.columns)
        check_roles(listing, self.columns)
        self.roles = roles
        self._sample = [path for row in head if isinstance(path := row.get(roles["audio"]), str)]
        self.paths = AudioPaths(listing, self._sample)
        self._is_ascii = mostly(str(row.get(roles.get("text", ""))).isascii() for row in head)
        if self.names_audio:
            check_text(listing, roles, head, listing.lines())
            self._settle_times(head)

    @property
    def names_audio(self) -> bool:
        """Whether it looks like a list of recordings, rather than of something else."""
        return any(is_audio(path) for path in self._sample) or self.paths.found

    @property
    def is_plainly_a_list(self) -> bool:
        """Bare ids between tabs or commas also begin tables of lengths, scores and speakers."""
        is_piped = self._dialect is not None and self._dialect.delimiter == "|"
        return not self.layout or is_piped or any(map(is_audio, self._sample))

    @property
    def description(self) -> str:
        if self._dialect is None:
            kind = "JSONL manifest"
        elif self.layout:
            columns = ",".join(self._dialect.columns).replace("audio", "file", 1)
            how = f"by {FIELDS}" if self.layout == FIELDS else f"as for {self.layout}"
            return f"list of {columns} ({how})"
        elif self.listing.is_sheet:
            kind = "spreadsheet"
        else:
            kind = _KINDS.get(self._dialect.delimiter, "table with | between columns")
        return f"{kind} ({describe_roles(self.roles)})"

    def clips(self) -> Iterator[Clip]:
        clips = self._clips(self._rows())
        if self.layout and "offset" not in self.roles:
            is_english = self._is_ascii and len(self.listing.settings.languages) != 1
            return (_as_ljspeech(clip, is_english) for clip in clips)
        return _with_missing_offsets(clips, leaves_out_zero=self._dialect is None)

    def _settle_times(self, head: list[Row]) -> None:
        check_times(self.listing, self.roles, head, self.listing.lines())
        if "offset" not in self.roles or self.listing.settings.columns.offset:
            return
        if are_cut_already(list(self._clips((0, dict(row)) for row in head))):
            self.listing = self.listing.with_roles(offset="", end="")
            self.roles = find_roles(self.columns, self.listing.settings.columns)

    def _clips(self, rows: Numbered) -> Iterator[Clip]:
        listing = self.listing
        if self.layout and listing.language == UNKNOWN and len(listing.settings.languages) != 1:
            named = (v for k, v in _LANGUAGE_BY_NAME.items() if re.fullmatch(k, listing.name))
            listing = replace(listing, language=next(named, UNKNOWN))
        decimal_comma = bool(self._dialect and self._dialect.delimiter == ";")
        reader = RowReader(listing, self.paths, decimal_comma, self.layout in (None, FIELDS))
        for number, row in rows:
            if isinstance(row, BadRow):
                yield listing.unusable(row.reason, f"line={number}", row.content)
                continue
            if self.layout == GPT_SOVITS:
                row["language"] = COUNTRY_CODES.get(row["language"].lower(), row["language"])
            yield reader.clip(row, f"line={number}")

    def _rows(self) -> Numbered:
        if self._dialect is None:
            return json_rows(self.listing)
        return delimited_rows(self.listing, self._dialect, self._unescape)


def precedence(table: Table) -> tuple[bool, ...]:
    """A list of everything often lies beside the lists of the splits, which say more."""
    split = table.listing.split
    return "text" not in table.roles, not split, split.startswith("train")


def _as_ljspeech(clip: Clip, may_be_english: bool) -> Clip:
    """The original corpus is known by its ids; which corpora in other languages also borrow."""
    name = without_suffix(clip.source.rpartition("/")[2])
    if not LJSPEECH_ID.fullmatch(name):
        return clip
    language = "en" if may_be_english and clip.language == UNKNOWN else clip.language
    return replace(clip, id=name, speaker=clip.speaker or "ljspeech", language=language)


def _with_missing_offsets(clips: Iterator[Clip], leaves_out_zero: bool) -> Iterator[Clip]:
    """A row without an offset is a whole file, unless its neighbours cut that file up."""
    before = AudioRef("")
    for clip, following in pairwise(chain(clips, [None])):
        assert clip is not None
        audio, length = clip.audio, clip.stated_duration
        if not leaves_out_zero and audio.duration is None and not audio.offset:
            near = following.audio if following and following.audio.path == audio.path else before
            if near.path == audio.path != "" and (near.offset or near.duration):
                clip = replace(clip, problem=clip.problem or _NO_OFFSET)
        elif length and audio.duration is None:
            if before.path == audio.path and before.offset >= length:
                clip = replace(clip, problem=_NO_OFFSET)
            elif following and following.audio.offset and following.audio.path == audio.path:
                # Writers leave out an offset of 0.
                span = replace(audio, duration=length)
                name = clip.source.removesuffix(source_of("", audio))
                clip = replace(clip, audio=span, source=source_of(name, span))
        before = audio if audio.offset or audio.path != before.path else before
        yield clip
