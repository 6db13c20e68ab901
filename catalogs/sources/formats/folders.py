"""Audio files, with the files that describe each of them."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache

from catalogs.clip import AudioRef, Clip
from catalogs.sources.formats.beside.sidecars import described, is_bare
from catalogs.sources.listing import Listing
from catalogs.sources.paths import printable, split_of_folder, without_suffix
from catalogs.sources.tree import Folder
from configs.sources import SourceSettings

AUDIO_FOLDERS = {"wav", "wavs", "audio", "audios", "clips", "flac", "mp3", "recordings"}
TEXT_FOLDERS = {
    name + plural
    for name in ("txt", "text", "transcript", "transcription", "textgrid", "subtitle", "caption")
    for plural in ("", "s")
}


def read_folder(folder: Folder) -> Iterator[Clip]:
    """The audio files directly in it."""
    has_others = any(folder.others())
    twins = twins_of(folder, AUDIO_FOLDERS, TEXT_FOLDERS) if any(folder.audio()) else []
    for name in folder.audio():
        clip = bare_clip(folder, name)
        clips = described(clip, files_beside(folder, name)) if has_others else [clip]
        for twin in twins:
            if is_bare(clips[0]) and not clips[1:]:
                clips = described(clips[0], files_beside(twin, name))
        yield from clips


def bare_clip(folder: Folder, name: str) -> Clip:
    source = folder.label + printable(name)
    return Clip(
        without_suffix(source),
        AudioRef(f"{folder.path}/{name}"),
        source,
        speaker=folder.name if folder.settings.columns.speaker == "folder" else None,
        split=split_of_folder(folder.label),
    )


def files_beside(folder: Folder, name: str) -> dict[str, Listing]:
    """By what follows the stem, as in `talk.txt` or `talk.wav.txt`. An exact match in case wins."""
    stem = without_suffix(name)
    return {
        other[len(stem) :].lower().removeprefix(name[len(stem) :].lower()): folder.listing(other)
        for other in sorted(folder.others(f"{stem}."), key=lambda other: other.startswith(stem))
        if other.startswith(stem) or not _has_audio(folder, other[: len(stem)])
    }


def twins_of(folder: Folder, own: set[str], other: set[str]) -> list[Folder]:
    """The same place in a tree beside this one: `texts/anna` for `audio/anna`."""
    steps = folder.label.split("/")[:-1]
    at = next((at for at, step in enumerate(steps) if step.lower() in own), None)
    if at is None:
        return []
    top, _, *below = folder.path.rsplit("/", len(steps) - at)
    with os.scandir(top) as entries:
        names = sorted(entry.name for entry in entries if entry.name.lower() in other)
    return [
        Folder(path, "/".join([*steps[:at], name, *steps[at + 1 :], ""]), folder.settings)
        for name in names
        if os.path.isdir(path := "/".join([top, name, *below]))  # noqa: PTH112
    ]


def with_texts_beside(clips: Iterable[Clip], settings: SourceSettings) -> Iterator[Clip]:
    """For a table that has no text column."""

    @lru_cache(maxsize=64)
    def folder_with_others(path: str, label: str) -> Folder | None:
        folder = Folder(path, label, settings) if os.path.isdir(path) else None  # noqa: PTH112
        return folder if folder and any(folder.others()) else None

    for clip in clips:
        path, _, name = clip.audio.path.rpartition("/")
        is_whole = not clip.problem and clip.audio.duration is None and not clip.audio.offset
        label = clip.source[: clip.source.rfind("/") + 1]
        folder = folder_with_others(path, label) if is_whole else None
        yield from described(clip, files_beside(folder, name)) if folder else [clip]


def _has_audio(folder: Folder, stem: str) -> bool:
    return any(without_suffix(name) == stem for name in folder.audio(f"{stem}."))
