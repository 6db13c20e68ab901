"""The clips of a dataset at one commit."""

import io
import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, BinaryIO, cast

from catalogs.audio.decode import UnreadableAudio, probe
from catalogs.audio.recording import MISSING
from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.hub.client import Repo
from catalogs.hub.files import HubFile
from catalogs.sources.formats.beside.sidecars import SIDECARS, described, is_bare
from catalogs.sources.formats.file_sets import is_parquet, read_tables
from catalogs.sources.formats.parquet import parquet_roles, read_parquet
from catalogs.sources.formats.unread import UnreadFiles, may_hold_text
from catalogs.sources.formats.webdataset import is_tar, read_webdataset
from catalogs.sources.hub.matching import Chosen
from catalogs.sources.hub.skimming import Skimmer
from catalogs.sources.languages import UNKNOWN
from catalogs.sources.listing import UNSTATED, Listing, SourceError
from catalogs.sources.paths import is_audio, without_suffix
from catalogs.sources.tables.manifests import Table, is_table
from catalogs.sources.tables.roles import describe_roles
from catalogs.sources.tree import is_ignored
from configs.sources import SourceSettings

Reader = Callable[[], Iterator[Clip]]

_MAIN_TABLE = re.compile(r"(^|/)(metadata|manifest)\.\w+(\.gz)?$", re.IGNORECASE)
_SURELY_SHORT_BYTES = 100_000
_FORCED = {"manifest": "table", "ljspeech": "table", "speechwash": "parquet"}


class Snapshot:
    def __init__(self, repo: Repo, sha: str, settings: SourceSettings) -> None:
        self.repo, self.sha, self._settings = repo, sha, settings
        self.files = {
            path: file
            for path, file in repo.files(sha).items()
            if not (settings.ignore and is_ignored(path, settings))
        }
        self._seconds_per_byte: dict[str, float] = {}

    def recognise(self, chosen: Sequence[Chosen]) -> tuple[str, Reader]:
        """What the chosen files are, in words, and a way to list their clips."""
        kinds = {
            "parquet": [file for file in chosen if is_parquet(file.path)],
            "webdataset": [file for file in chosen if is_tar(file.path)],
            "table": _tables(chosen),
            "folder": [file for file in chosen if is_audio(file.path)],
        }
        asked = _FORCED.get(self._settings.layout, self._settings.layout)
        kind = next((k for k, files in kinds.items() if files and asked in ("auto", k)), None)
        if kind is None:
            raise SourceError(
                f"Found no Parquet, WebDataset or audio files to read in {self.repo}. "
                "Download it with `hf download`, unpack any archives, and clean that folder."
            )
        files = kinds[kind]
        if kind == "folder":
            return "audio files, with any transcripts beside them", partial(self._loose, files)
        listings = list(map(self._listing, files))
        if kind == "table":
            first = Table(listings[0])
            roles, told = first.roles, first.description
        else:
            roles = parquet_roles(listings[0]) if kind == "parquet" else {}
            told = f"Parquet ({describe_roles(roles)})" if roles else "WebDataset"
        return told, partial(self._read if "text" in roles else self._with_texts, kind, listings)

    def _file(self, path: str) -> HubFile:
        return HubFile(self.repo.name, self.sha, path, self.files[path].blob_id)

    def _listing(self, file: Chosen) -> Listing:
        url = self._file(file.path).url
        # A compressed archive has to be read whole, so there is no skimming it.
        whole = is_tar(file.path) and file.path.lower().endswith("gz")
        opener = None if whole else partial(self._skim, file.path)
        return Listing(url, file.path, self._settings, file.language, file.split, opener)

    def _skim(self, path: str) -> BinaryIO:
        raw: Any = Skimmer(self._file(path), self.files[path].size, by_range=not is_tar(path))
        exact = is_tar(path) or is_parquet(path)  # Reading ahead in these would take in audio.
        return cast(BinaryIO, raw if exact else io.BufferedReader(raw, 4 << 20))

    def _read(self, kind: str, listings: Sequence[Listing]) -> Iterator[Clip]:
        if kind == "table":
            clips = read_tables(list(map(Table, listings)))
        else:
            read = read_parquet if kind == "parquet" else read_webdataset
            clips = (clip for listing in listings for clip in read(listing))
        for clip in clips:
            yield clip if clip.audio.member or not clip.audio.path else self._located(clip)

    def _with_texts(self, kind: str, listings: Sequence[Listing]) -> Iterator[Clip]:
        """For listings that may have no text column."""
        clips = (one for clip in self._read(kind, listings) for one in self._described(clip))
        return self._checked(clips, {listing.label for listing in listings})

    def _described(self, clip: Clip) -> list[Clip]:
        audio = clip.audio
        if not is_bare(clip) or audio.member or audio.offset or audio.duration is not None:
            return [clip]
        path = self._by_url[audio.path]
        return described(clip, self._beside(Chosen(path, clip.language, clip.split)))

    @cached_property
    def _by_url(self) -> dict[str, str]:
        return {self._file(path).url: path for path in self.files}

    def _located(self, clip: Clip) -> Clip:
        """The clip of a table's row, pointed at the file of the repository that it names."""
        path = clip.audio.path.partition(f"@{self.sha}/")[2]
        if path not in self.files:
            folder, name = posixpath.split(path)
            below = [p for p in self._by_name.get(name, ()) if p.startswith(folder)]
            if len(below) != 1:
                return replace(clip, audio=AudioRef(""), problem=MISSING)
            (path,) = below
        audio = replace(clip.audio, path=self._file(path).url)
        return replace(
            clip, audio=audio, stated_duration=clip.stated_duration or self._length(path)
        )

    def _length(self, path: str) -> Seconds | None:
        """Judged from the first file of its kind: near enough to tell a podcast from a clip."""
        suffix, size = path.rpartition(".")[2].lower(), self.files[path].size
        if suffix not in self._seconds_per_byte and size >= _SURELY_SHORT_BYTES:
            with suppress(UnreadableAudio):
                if seconds := probe(AudioRef(self._file(path).url)).duration:
                    self._seconds_per_byte[suffix] = seconds / size
        return size * self._seconds_per_byte.get(suffix, 0) or None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Tables in LJSpeech's style leave out the audio's folder, and often its extension."""
        paths: dict[str, list[str]] = {}
        for path in filter(is_audio, self.files):
            name = posixpath.basename(path)
            for key in (name, without_suffix(name)):
                paths.setdefault(key, []).append(path)
        return paths

    def _loose(self, files: Sequence[Chosen]) -> Iterator[Clip]:
        clips = (clip for file in files for clip in described(self._bare(file), self._beside(file)))
        return self._checked(clips, set())

    def _checked(self, clips: Iterator[Clip], read: set[str]) -> Iterator[Clip]:
        stems = {without_suffix(path) for path in self.files if is_audio(path)}
        unread = UnreadFiles(
            lambda: (
                self._listing(Chosen(path, UNKNOWN, UNSTATED))
                for path in self._paths
                if may_hold_text(posixpath.basename(path))
                and path not in read
                and not re.search(r"(^|/)\.", path)
                and not (without_suffix(path) in stems and path.lower().endswith(SIDECARS))
            )
        )
        checks = self._settings.layout == "auto" and self._settings.columns.text != ""
        return unread.checked(clips) if checks else clips

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.files)

    def _bare(self, file: Chosen) -> Clip:
        stem = without_suffix(file.path)
        audio = AudioRef(self._file(file.path).url)
        clip = Clip(stem, audio, file.path, language=file.language, split=file.split)
        clip = replace(clip, stated_duration=self._length(file.path))
        if self._settings.columns.speaker == "folder":
            clip = replace(clip, speaker=posixpath.basename(posixpath.dirname(file.path)) or None)
        return clip

    def _beside(self, file: Chosen) -> dict[str, Listing]:
        stem, paths = without_suffix(file.path), self._paths
        later = map(paths.__getitem__, range(bisect_left(paths, f"{stem}."), len(paths)))
        return {
            path[len(stem) :].lower(): self._listing(replace(file, path=path))
            for path in takewhile(lambda path: path.startswith(f"{stem}."), later)
            if not is_audio(path)
        }


def _tables(chosen: Sequence[Chosen]) -> list[Chosen]:
    """metadata.* or manifest.* where there is one. A bare .json is mostly some tool's settings."""
    sounds = {without_suffix(file.path) for file in chosen if is_audio(file.path)}
    tables = [f for f in chosen if is_table(f.path) and without_suffix(f.path) not in sounds]
    main = {posixpath.dirname(f.path): f for f in tables if _MAIN_TABLE.search(f.path)}
    return list(main.values()) or [file for file in tables if not file.path.endswith(".json")]
