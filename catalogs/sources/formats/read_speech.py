"""The trees of LibriSpeech, LibriTTS, MLS and VCTK."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from catalogs.clip import AudioRef, Clip
from catalogs.sources.formats.beside.sidecars import described
from catalogs.sources.formats.folders import bare_clip, files_beside
from catalogs.sources.languages import UNKNOWN, to_bcp47
from catalogs.sources.listing import LINE_TOO_LONG, Listing
from catalogs.sources.paths import split_in, without_suffix
from catalogs.sources.tables.keyed_lines import keyed_lines
from catalogs.sources.tree import Folder, Part

_MLS_FOLDER = re.compile(r"mls_([a-z]+?)(_opus)?", re.IGNORECASE)
_VCTK_AUDIO = ("wav48_silence_trimmed", "wav48", "wav16", "wav")
_MICROPHONE = re.compile(r"_mic[12]$")


def find_librispeech(folder: Folder) -> Part | None:
    """One chapter: SPLIT/SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt."""
    names = [name for name in folder.others() if name.lower().endswith(".trans.txt")]
    if not names:
        return None
    suffix = PurePath(next(folder.audio(), "x.flac")).suffix
    listings = [folder.listing(name, _english(folder), _chapter_split(folder)) for name in names]
    return Part(
        "LibriSpeech chapter",
        lambda: (clip for listing in listings for clip in _transcribed(listing, "{id}" + suffix)),
    )


def find_mls(folder: Folder) -> Part | None:
    """One split: mls_LANGUAGE/SPLIT/transcripts.txt, and audio/SPEAKER/BOOK/."""
    transcripts, audio = folder.find("transcripts.txt"), folder.find_folder("audio")
    if not transcripts or not audio:
        return None
    first = next((f"{f.label}{n}" for f in folder.child(audio).walk() for n in f.audio()), None)
    if first and first.removeprefix(folder.label).count("/") != 3:
        return None
    named = _MLS_FOLDER.fullmatch(PurePath(folder.path).parent.name)
    language = to_bcp47(named[1]) if named else UNKNOWN
    listing = folder.listing(transcripts, language, split_in(folder.name))
    pattern = audio + "/{speaker}/{chapter}/{id}" + PurePath(first or "x.flac").suffix
    return Part("Multilingual LibriSpeech split", lambda: _transcribed(listing, pattern))


def _transcribed(listing: Listing, pattern: str) -> Iterator[Clip]:
    label = listing.label.removesuffix(listing.name)
    for key, text in keyed_lines(listing):
        speaker, chapter, *_ = *re.split("[-_]", key), ""
        name = pattern.format(id=key, speaker=speaker, chapter=chapter)
        yield Clip(
            key,
            AudioRef(f"{listing.folder}/{name}"),
            label + name,
            text or None,
            speaker,
            listing.language,
            listing.split,
            problem=LINE_TOO_LONG if text is None else None,
        )


def find_libritts(folder: Folder) -> Part | None:
    """One chapter: SPEAKER_CHAPTER_PARAGRAPH_SENTENCE.wav, with its text in two forms."""
    if not re.fullmatch(r"\d+(_\d+){3}", without_suffix(next(folder.audio(), ""))):
        return None
    if not any(name.endswith((".normalized.txt", ".trans.tsv")) for name in folder.others()):
        return None
    reopen = folder.later()
    return Part("LibriTTS chapter (normalised text)", lambda: _read_libritts(reopen()))


def _read_libritts(folder: Folder) -> Iterator[Clip]:
    tables = (folder.listing(name) for name in folder.others() if name.endswith(".trans.tsv"))
    rows = (line.split("\t") for table in tables for line in table.lines())
    texts = {cells[0]: list(map(str.strip, cells[1:])) for cells in rows if len(cells) == 3}
    for name in folder.audio():
        key = without_suffix(name)
        original, normalised = texts.get(key, (None, None))
        clip = bare_clip(folder, name)
        if original is None and (file := folder.find(f"{key}.original.txt")):
            original = described(clip, {".txt": folder.listing(file)})[0].text
        clip = replace(
            clip,
            id=clip.id.rpartition("/")[2],
            text=normalised or original,
            speaker=key.partition("_")[0],
            language=_english(folder),
            split=_chapter_split(folder),
            columns={"original_text": original},
        )
        file = None if normalised else folder.find(f"{key}.normalized.txt")
        yield from described(clip, {".txt": folder.listing(file)} if file else {})


def find_vctk(folder: Folder) -> Part | None:
    """wav48/SPEAKER/ID.wav and txt/SPEAKER/ID.txt."""
    texts = folder.find_folder("txt")
    audio = next(filter(None, map(folder.find_folder, _VCTK_AUDIO)), None)
    if not texts or not audio:
        return None
    is_original = audio.startswith("wav48")
    reopen, language = folder.later(), _english(folder) if is_original else UNKNOWN
    return Part(
        "VCTK (the first microphone, where there are two)"
        if is_original
        else f"audio in {audio}/ with transcripts in {texts}/",
        lambda: _read_vctk(reopen(), audio, texts, language),
        lacks_text=True,
    )


def _read_vctk(root: Folder, audio: str, texts: str, language: str) -> Iterator[Clip]:
    top = root.child(audio)
    for folder in top.walk():
        beside = PurePath(root.path, texts, PurePath(folder.path).relative_to(top.path))
        label = root.label + texts + "/" + folder.label.removeprefix(top.label)
        transcripts = Folder(str(beside), label, root.settings) if os.path.isdir(beside) else None  # noqa: PTH112
        previous = None
        for name in folder.audio():
            key = _MICROPHONE.sub("", without_suffix(name))
            if key == previous and "_mic" in name:
                continue
            previous = key
            clip = bare_clip(folder, name)
            clip = replace(
                clip,
                id=_MICROPHONE.sub("", clip.id.rpartition("/")[2]),
                speaker=None if folder is top else folder.name,
                language=language,
            )
            yield from described(
                clip, files_beside(transcripts, f"{key}.wav") if transcripts else {}
            )


def _english(folder: Folder) -> str:
    """Corpora in other languages borrow these layouts, so `--language` has the last word."""
    return UNKNOWN if len(folder.settings.languages) == 1 else "en"


def _chapter_split(folder: Folder) -> str:
    return split_in(PurePath(folder.path).parent.parent.name)
