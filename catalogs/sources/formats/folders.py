"""Audio files, with any transcripts and captions that lie beside them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from catalogs.clip import AudioRef, Clip
from catalogs.sources.listing import LONGEST_TEXT, UNSTATED
from catalogs.sources.paths import printable, without_suffix
from catalogs.sources.tree import Folder

_TRANSCRIPTS = (".txt", ".lab", ".normalized.txt")
_CAPTIONS = re.compile(r"(\.[a-z]{2,3}(-\w+)?)?\.(srt|vtt)")  # Downloaders add the language.
_TIMED_LABELS = re.compile(r"(\d+(\.\d+)?[ \t]+\d+(\.\d+)?[ \t]+\S.*(\n+|$))+")
_SPLITS = {"train", "dev", "test", "validation", "valid", "val", "eval"}


def read_folder(folder: Folder) -> Iterator[Clip]:
    """The audio files directly in it."""
    has_others = any(folder.others())
    for name in folder.audio():
        clip = bare_clip(folder, name)
        yield with_sidecars(clip, folder, name) if has_others else clip


def bare_clip(folder: Folder, name: str) -> Clip:
    source = folder.label + printable(name)
    top = folder.label.partition("/")[0].lower()
    return Clip(
        without_suffix(source),
        AudioRef(f"{folder.path}/{name}"),
        source,
        speaker=folder.name if folder.settings.columns.speaker == "folder" else None,
        split=top if top in _SPLITS else UNSTATED,
    )


def with_sidecars(clip: Clip, folder: Folder, name: str) -> Clip:
    stem = without_suffix(name)
    # What follows the stem, as in `talk.txt` or `talk.wav.txt`. An exact match in case wins.
    beside = {
        other[len(stem) :].lower().removeprefix(name[len(stem) :].lower()): other
        for other in sorted(folder.others(f"{stem}."), key=lambda other: other.startswith(stem))
        if other.startswith(stem) or not _has_audio(folder, other[: len(stem)])
    }
    captions = min(filter(_CAPTIONS.fullmatch, beside), key=len, default=None)
    if captions:
        clip = replace(
            clip,
            captions=f"{folder.path}/{beside[captions]}",
            captions_encoding=folder.settings.encoding,
        )
    transcript = next((beside[suffix] for suffix in _TRANSCRIPTS if suffix in beside), None)
    return with_transcript(clip, folder, transcript) if transcript else clip


def with_transcript(clip: Clip, folder: Folder, name: str) -> Clip:
    path, encoding = Path(folder.path, name), folder.settings.encoding
    try:
        if not path.is_file():
            raise FileNotFoundError
        with path.open(encoding=encoding) as file:
            text = file.read(LONGEST_TEXT + 1)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        return replace(clip, problem=f"transcript is not {encoding} text (see source.encoding)")
    except (FileNotFoundError, PermissionError):
        return replace(clip, problem="transcript cannot be opened")
    if len(text) > LONGEST_TEXT:
        return replace(clip, problem="transcript longer than 16 MB")
    text = text.removeprefix("\ufeff").strip()
    if name.lower().endswith(".lab") and _TIMED_LABELS.fullmatch(text):
        return clip  # Phones with their times, as HTK writes them, are no transcript.
    return replace(clip, text=text or None)


def _has_audio(folder: Folder, stem: str) -> bool:
    return any(without_suffix(name) == stem for name in folder.audio(f"{stem}."))
