"""From the files that share a recording's name to its clips."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from pydantic_core import from_json

from catalogs.audio.storage import is_url
from catalogs.clip import Clip
from catalogs.sources.formats.beside.caption_files import with_captions
from catalogs.sources.formats.beside.labels import segment_clips, table_clips, timed_clips
from catalogs.sources.formats.beside.textgrids import textgrid_clips
from catalogs.sources.listing import LONGEST_TEXT, Listing, NotText, SourceError
from catalogs.sources.tables.cells import first_rows, is_sentence
from catalogs.sources.tables.roles import find_roles, setting
from catalogs.sources.tables.rows import Row, as_name

_TRANSCRIPTS = (".txt", ".lab", ".normalized.txt")
_STRUCTURED = (".textgrid", ".json", ".csv", ".tsv")
SIDECARS = (*_TRANSCRIPTS, *_STRUCTURED, ".srt", ".vtt")
_TIMED_PHONES = re.compile(r"(\d+(\.\d+)?[ \t]+\d+(\.\d+)?[ \t]+\S.*(\n+|$))+")
_CUE = re.compile(r"^[\d:.,]+ *--> *[\d:.,]+ *$", re.MULTILINE)
_KEY_OF_TEXT = re.compile(
    r'"([\w -]*(?:te?xt|transcri\w*|sentence|utterance|words?|content))"\s*:\s*\[?\s*"[^"]',
    re.IGNORECASE,
)


class _Unreadable(Exception):
    """Its message is the reason for dropping the clip."""


def described(clip: Clip, beside: Mapping[str, Listing]) -> list[Clip]:
    """`beside` has the files by what follows the recording's name, in lower case: `.en.vtt`."""
    if not beside or next(iter(beside.values())).settings.columns.text == "":
        return [clip]
    try:
        transcript = next((beside[suffix] for suffix in _TRANSCRIPTS if suffix in beside), None)
        clips = _from_transcript(clip, transcript) if transcript else [clip]
        if clips[0].audio.duration is None and (len(beside) > 1 or not transcript):
            clips = [with_captions(clips[0], beside, bool(clips[0].text))]
        for suffix in _STRUCTURED:
            if suffix in beside and is_bare(clips[0]) and not clips[1:]:
                clips = _from_structured(clips[0], suffix, beside[suffix])
    except _Unreadable as error:
        return [replace(clip, problem=str(error))]
    return clips


def is_bare(clip: Clip) -> bool:
    return not (clip.text or clip.captions or clip.problem)


def _read(listing: Listing) -> str:
    try:
        if not is_url(listing.path) and not os.path.isfile(listing.path):  # noqa: PTH113
            raise FileNotFoundError
        with listing.text() as file:
            text = file.read(LONGEST_TEXT + 1)
            if "\0" in text:
                raise UnicodeError
    except NotText:
        encoding = listing.settings.encoding
        raise _Unreadable(f"transcript is not {encoding} text (see source.encoding)") from None
    except (FileNotFoundError, PermissionError):
        raise _Unreadable("transcript cannot be opened") from None
    if len(text) > LONGEST_TEXT:
        raise _Unreadable("transcript longer than 16 MB")
    return text.removeprefix("\ufeff").strip()


def _from_transcript(clip: Clip, listing: Listing) -> list[Clip]:
    text = _read(listing)
    if listing.name.lower().endswith(".lab") and _TIMED_PHONES.fullmatch(text):
        labels = (line.split(None, 2)[-1] for line in text.split("\n") if line)
        if not any(map(is_sentence, labels)):
            return [clip]  # Phones with their times, as HTK writes them, are no transcript.
    if "-->" in text and _CUE.search(text):
        return [replace(clip, captions=listing.path, captions_encoding=listing.settings.encoding)]
    return timed_clips(clip, text) or [replace(clip, text=text or None)]


def _from_structured(clip: Clip, suffix: str, listing: Listing) -> list[Clip]:
    if suffix == ".textgrid":
        if not is_url(listing.path) and not os.path.isfile(listing.path):  # noqa: PTH113
            raise _Unreadable("transcript cannot be opened")
        return textgrid_clips(clip, listing)
    if suffix == ".json":
        return _from_json(clip, listing, _read(listing))
    return table_clips(clip, listing, _read(listing)) or [clip]


def _from_json(clip: Clip, listing: Listing, text: str) -> list[Clip]:
    """One object with a text, or timed segments. Many programs write other JSON beside audio."""
    try:
        content = from_json(text)
    except ValueError:
        if _KEY_OF_TEXT.search(text):
            raise _Unreadable("the JSON beside it is not valid") from None
        return [clip]
    chosen = listing.settings.columns
    row: Row = content if isinstance(content, dict) else {"segments": content}
    roles = find_roles(row, chosen, embedded=True)
    said = row.get(roles.get("text", ""))
    segments = row.get("segments")
    is_timed = isinstance(segments, list) and all(isinstance(one, dict) for one in segments)
    is_timed = is_timed and bool(segments) and "text" in find_roles(row["segments"][0], chosen)
    if isinstance(said, str) or is_timed:
        speaker, language = (as_name(row.get(roles.get(r, ""))) for r in ("speaker", "language"))
        clip = replace(clip, speaker=speaker or clip.speaker, language=language or clip.language)
    if is_timed and (not isinstance(said, str) or len(_speakers(row["segments"])) > 1):
        return segment_clips(clip, listing, row["segments"])
    if isinstance(said, str):
        others = {k: v for k, v in row.items() if k not in roles.values()}
        columns = {k: v for k, v in others.items() if not isinstance(v, list | dict)}
        return [replace(clip, text=said.strip() or None, columns=clip.columns | columns)]
    if key := _KEY_OF_TEXT.search(text):
        fix = f"If it is '{key[1]}', add: --set {setting('text', key[1])}"
        nested = "Only a key at the top is read: write the text to a .txt beside the audio."
        raise SourceError(
            f"{listing.label} seems to hold a text, but not under a known key. It starts:"
            f"{first_rows(text.splitlines())}{fix if key[1] in row else nested}\n"
            "To pass over such files: --set 'source.ignore=*.json'"
        )
    return [clip]


def _speakers(segments: list[Row]) -> set[str | None]:
    return {as_name(segment.get("speaker")) for segment in segments}
