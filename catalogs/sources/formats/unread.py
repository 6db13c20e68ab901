"""Stops a listing in which a clip has no text, although a file that was not read names it."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from catalogs.audio.storage import GZIP_DAMAGE, is_url, open_archive, open_file
from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.beside.sidecars import SIDECARS, is_bare
from catalogs.sources.formats.folders import AUDIO_FOLDERS, TEXT_FOLDERS, twins_of
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import is_audio, printable, split_in, without_suffix
from catalogs.sources.tables.cells import first_rows, is_sentence
from catalogs.sources.tables.manifests import Table
from catalogs.sources.tables.spreadsheets import is_spreadsheet, sheets
from catalogs.sources.tree import Folder

_DOCUMENTATION = re.compile(
    r"read_?me|licen[cs]e|copying|changelog|changes|notice|citation|attribution|credits|authors|"
    r"annotations$|checksum|(md5|sha\d+)sum|requirements|speaker[-_]?info|speakers\.|~\$",
    re.IGNORECASE,
)
# Named after one clip, these are its transcript.
_OF_ONE_CLIP = re.compile(
    r"(?P<stem>.+?)(?:[-_ ](?:transcri\w+|text|labels?|subs|subtitles)|\.\w{2,10}(?:-\w+)?)?"
    r"\.(?:txt|lab|textgrid|srt|vtt|ass|ssa|sbv|lrc|ttml|srv3|json3|eaf|trs|cha|trn|stm|ctm|"
    r"docx?|rtf|odt)",
    re.IGNORECASE,
)
_MAY_LIST = re.compile(
    r"[^.]+|.+\.(txt|text|list|lst|data|dat|[ctp]sv|tab|jsonl?|ndjson|xml|ya?ml|trn|stm|ctm|mlf|"
    r"transcription|cleaned|xls[xmb]?|ods)(\.gz)?",
    re.IGNORECASE,
)
_BETWEEN_CELLS = re.compile(r"[\t|,;:\"<>()=\[\]{}]+")
_KEY_OF_TEXT = re.compile(r"[\"<\s](text|transcript\w*|sentence)[\">:=]", re.IGNORECASE)
_LETTERS = re.compile(r"[^\W\d_]{2}|[^\W\d\0-\x7f]")
_CHECKSUM = re.compile(r"[0-9a-f]{16,}")
_BYTES_READ = 256 << 10
_MOST_READ = 64 << 20
_LEAST_BYTES = 4  # Below this, a file holds only a byte order mark or a line end.


def is_documentation(name: str) -> bool:
    return bool(_DOCUMENTATION.match(name))


def may_hold_text(name: str) -> bool:
    return bool(_MAY_LIST.fullmatch(name) or _OF_ONE_CLIP.fullmatch(name)) and not is_documentation(
        name
    )


def ignoring(listing: Listing) -> str:
    """The setting that passes over a file, as it is typed in a shell."""
    label = listing.label.partition(":")[0] if listing.is_sheet else listing.label
    return shlex.quote(f"source.ignore={label.replace(',', '?')}")


def disagreement(clip: Clip, first: Table, second: Table) -> SourceError:
    return SourceError(
        f"{first.listing.label} and {second.listing.label} give {clip.source} different texts. "
        f"Pass over one of them, as in: --set {ignoring(second.listing)}"
    )


def unread_in(folder: Folder) -> Iterator[Listing]:
    """Its files that may hold a text, less those that are read with their own audio."""
    owners = [folder, *twins_of(folder, TEXT_FOLDERS, AUDIO_FOLDERS)]
    for name in filter(may_hold_text, folder.others()):
        is_of_one_clip = any(owner.describes_one_clip(name) for owner in owners)
        stem = without_suffix(name)
        is_read = name.lower().endswith(SIDECARS) and any(
            stem in (without_suffix(audio), audio) for o in owners for audio in o.audio(stem)
        )
        if not is_read and (
            _OF_ONE_CLIP.fullmatch(name) or is_spreadsheet(name) or not is_of_one_clip
        ):
            yield folder.listing(name, split=split_in(folder.label + name))


class UnreadFiles:
    """Nothing is opened until a clip turns out to have no text."""

    def __init__(self, listings: Callable[[], Iterable[Listing]]) -> None:
        self._listings = listings
        self._kept: list[Listing] = []

    def checked(self, clips: Iterable[Clip]) -> Iterator[Clip]:
        for clip in clips:
            if is_bare(clip) and self._names is not None:
                stem = without_suffix(clip.source.partition("#t=")[0].rpartition("/")[2])
                if place := self._names.get(stem.lower()):
                    raise self._refusal(clip, place)
            yield clip

    @cached_property
    def _names(self) -> DiskMap | None:
        """From a clip's name to the label of a transcript, or to the number of a list."""
        names, left = DiskMap(), _MOST_READ
        for listing in self._listings():
            of_one_clip = _OF_ONE_CLIP.fullmatch(listing.name)
            if not is_url(listing.path) and _size(listing.path) < _LEAST_BYTES:
                continue
            for stem in (of_one_clip["stem"], without_suffix(listing.name)) if of_one_clip else ():
                names.add(stem.lower(), f"/{listing.label}")
            if left > 0 and _MAY_LIST.fullmatch(listing.name):
                for table in _openable(listing):
                    head = _head(table)
                    left -= max(len(head), 16 << 10)
                    added = [names.add(name, str(len(self._kept))) for name in _named_in(head)]
                    self._kept += [table] if any(added) else []
        return names if any(names.items()) else None

    def _refusal(self, clip: Clip, place: str) -> SourceError:
        if place.startswith("/"):
            return SourceError(
                f"{clip.source} would have no text, although {place[1:]} seems to be its "
                "transcript. Put it beside the audio under the same name, as .txt, .TextGrid, "
                ".srt or .vtt. To pass over such files: "
                f"--set 'source.ignore=*.{place.rpartition('.')[2]}'"
            )
        listing = self._kept[int(place)]
        return SourceError(
            f"{clip.source} would have no text, although {listing.label} names it. "
            f"{_why_unread(listing)}\nTo pass over that file: --set {ignoring(listing)}"
        )


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) and os.access(path, os.R_OK) else 0  # noqa: PTH113, PTH202


def _openable(listing: Listing) -> list[Listing]:
    if not is_spreadsheet(listing.name):
        return [listing]
    try:
        return sheets(listing)
    except SourceError as error:
        raise SourceError(
            f"Some clips would have no text, and {error} To pass over it: --set {ignoring(listing)}"
        ) from None


def _head(listing: Listing) -> str:
    """Names can be told in any encoding. This does not count as reading the file."""
    try:
        raw = listing.opener() if listing.opener else open_file(listing.path)
        with open_archive(listing.label, raw) as file:
            data = file.read(_BYTES_READ)
    except GZIP_DAMAGE:
        return ""
    return data.replace(b"\0", b"").decode(errors="replace").lstrip("\ufeff\ufffd")


def _named_in(head: str) -> set[str]:
    """The names that have words beside them. A playlist or a list of checksums has none."""
    has_texts, found = bool(_KEY_OF_TEXT.search(head)), set()
    for line in re.split(r"[\r\n]+", head):
        cells = [cell for part in _BETWEEN_CELLS.split(line) if (cell := part.strip(" '"))]
        if not cells:
            continue
        if not is_audio(cells[0]):  # A blank may part the name from the text.
            cells[:1] = cells[0].split(None, 1) or [""]
        worded = [at for at, cell in enumerate(cells) if _is_words(cell)]
        has_sentence = any(is_sentence(cells[at]) for at in worded[:50])
        for at, cell in enumerate(cells):
            is_name = at == 0 or is_audio(cell) or (len(cell) > 3 and " " not in cell)
            is_followed = bool(worded) and worded[-1] > at and (at == 0 or is_audio(cell))
            if is_name and (has_texts or has_sentence or is_followed):
                name = printable(cell.replace("\\", "/").rpartition("/")[2].lower())
                found.add(without_suffix(name) if is_audio(name) else name)
    return found


def _is_words(cell: str) -> bool:
    is_letters = _LETTERS.search(cell) is not None and not _CHECKSUM.fullmatch(cell)
    return is_letters and not is_audio(cell) and (" " in cell or "/" not in cell)


def _why_unread(listing: Listing) -> str:
    if is_url(listing.path):
        return "Download the dataset with `hf download`, and clean that folder."
    try:
        table = Table(listing)
    except SourceError as error:
        has_rows = "\n" in str(error)
        return (
            str(error)
            if has_rows
            else f"{error} It starts:{first_rows(_head(listing).splitlines())}".rstrip()
        )
    shown = f"It starts:{first_rows(listing.lines())}"
    if table.paths.found:
        return f"{shown}To read it, give that file as the source."
    return f"{shown}Its paths lead to no audio. Say where that is: --set source.audio_root=FOLDER"
