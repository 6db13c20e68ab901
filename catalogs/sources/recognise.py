"""From what the user typed to a `Source`."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from catalogs.audio.storage import is_url, url_filesystem, without_secrets, without_tail
from catalogs.clip import Clip
from catalogs.hash_sampling import short_hash
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.beside.sidecars import described
from catalogs.sources.formats.common_voice import RELEASED_NAME, find_common_voice
from catalogs.sources.formats.file_sets import (
    find_parquet,
    find_tables,
    find_webdataset,
    is_parquet,
    parquet_part,
    tables_part,
    webdataset_part,
)
from catalogs.sources.formats.folders import bare_clip, files_beside, read_folder
from catalogs.sources.formats.kaldi import find_kaldi
from catalogs.sources.formats.lhotse_manifests import find_lhotse, lhotse_kind
from catalogs.sources.formats.lists import describe_lists, described_by_lists, find_lists, tables_in
from catalogs.sources.formats.read_speech import (
    find_librispeech,
    find_libritts,
    find_mls,
    find_vctk,
)
from catalogs.sources.formats.spontaneous_speech import find_spontaneous_speech
from catalogs.sources.formats.unread import UnreadFiles, may_hold_text, unread_in
from catalogs.sources.formats.webdataset import is_tar
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import absolute, file_identities, is_audio, printable, split_in
from catalogs.sources.source import Provenance, Source
from catalogs.sources.tables.manifests import Table, is_json, is_table
from catalogs.sources.tables.rows import source_of
from catalogs.sources.tree import Folder, Part
from configs.sources import SourceSettings

# The first that knows a folder reads it.
_FINDERS: dict[str, Callable[[Folder], Part | None]] = {
    "kaldi": find_kaldi,
    "common_voice": lambda folder: find_spontaneous_speech(folder) or find_common_voice(folder),
    "librispeech": find_librispeech,
    "libritts": find_libritts,
    "mls": find_mls,
    "lhotse": find_lhotse,
    "table": find_tables,
    "vctk": find_vctk,
    "parquet": find_parquet,
    "webdataset": find_webdataset,
}
OWN_OUTPUT = "output of speechwash"
_SAME_LAYOUT = {"manifest": "table", "ljspeech": "table"}
_NOT_LISTS = (".zip", ".7z", ".rar", ".bz2", ".xz", ".py", ".arrow")


def open_source(spec: str | os.PathLike[str], settings: SourceSettings | None = None) -> Source:
    """A path, an fsspec URL, `hf:OWNER/NAME`, or the name of a catalog."""
    spec, settings = os.fspath(spec), settings or SourceSettings()
    path = absolute(spec.removeprefix("file://"))
    exists = bool(spec) and os.path.exists(path)  # noqa: PTH110
    if not exists and (spec.startswith("hf:") or re.fullmatch(r"[\w-]+", spec)):
        from catalogs.sources.hub.source import open_hub_source

        return open_hub_source(spec, settings)
    if not exists and not is_url(path):
        raise SourceError(f"{spec} does not exist. For a dataset on the Hub, write hf:OWNER/NAME.")
    if settings.layout == "speechwash" or _is_own_output(path):
        from catalogs.sources.formats.own_output import open_own_output

        return open_own_output(path, OWN_OUTPUT, settings)
    if is_url(path):
        parts = _remote_parts(path, settings)
    elif os.path.isdir(path):  # noqa: PTH112
        parts = _folder_parts(Folder(path, "", settings))
    else:
        parts = [_file_part(path, settings)]
    if not parts:
        wanted = "audio files or manifest" if settings.layout == "auto" else settings.layout
        raise SourceError(
            f"Found no {wanted} in {without_secrets(spec)}. Unpack any archives first."
        )
    return _join(settings.name or _corpus_name(path), parts, settings)


def _corpus_name(path: str) -> str:
    """`manifest.jsonl` says nothing, so its folder speaks for it, unless that names the user."""
    if is_url(path):  # Any part of its path may be a token.
        host = re.split(r"[/:?#]", without_secrets(path).rpartition("://")[2])[0]
        return f"{host or 'corpus'}-{short_hash(without_secrets(path))}"
    place, _, name = path.rpartition("/")
    if name.lower().startswith(("manifest.", "metadata.")) and place not in ("", absolute("~")):
        name = place.rpartition("/")[2]
    return printable(name)


def _join(name: str, parts: list[Part], settings: SourceSettings) -> Source:
    counts = Counter(part.description for part in parts)
    told = [text if count == 1 else f"{text}, in {count} folders" for text, count in counts.items()]
    licences = {part.licence for part in parts}
    provenance = Provenance(
        name,
        licence=licences.pop() if len(licences) == 1 else None,
        rehosting_forbidden=any(part.rehosting_forbidden for part in parts),
    )
    description = "; ".join(told[:8]) + ("; and more" if told[8:] else "")
    return Source(description, provenance, lambda: (c for p in parts for c in p.read()), settings)


def _is_own_output(path: str) -> bool:
    if is_url(path):
        if _is_list_file(path):
            return False
    elif not os.path.isfile(f"{path}/run.json"):  # noqa: PTH113
        return False
    from catalogs.store.folder import OutputFolder
    from catalogs.store.run_file import read_run

    return read_run(OutputFolder(path)) is not None


def _is_list_file(name: str) -> bool:
    name = without_tail(name)
    return is_table(name) or is_parquet(name) or is_tar(name)


def _folder_parts(root: Folder) -> list[Part]:
    """Known layouts have the first word on a file, then what lies beside it, then any list."""
    survey = _Survey(root)
    parts, lists, layout = survey.parts, survey.lists, survey.layout
    has_rest = (survey.has_loose_audio and layout in ("auto", "folder")) or (lists and not parts)
    has_rest = has_rest and not any(part.owns_corpus for part in parts)
    checks = layout == "auto" and root.settings.columns.text != ""
    reopen = root.later()

    def read() -> Iterator[Clip]:
        checked = UnreadFiles(survey.unread_files).checked if checks else iter
        named = _NamedFiles()
        for index, part in enumerate(parts):
            clips = checked(part.read()) if part.lacks_text else part.read()
            yield from named.first_named(clips, index) if has_rest else clips
        if has_rest:
            folders = reopen().walk(lambda folder: folder.path not in survey.owned)
            clips = (clip for folder in folders for clip in read_folder(folder))
            clips = named.others(clips) if parts else clips
            yield from checked(described_by_lists(clips, lists, root.path) if lists else clips)

    told = list(parts)
    if has_rest:
        alone = "folder of audio files, with any transcripts or captions beside them"
        others = "any other audio files" if parts or lists else alone
        description = f"{describe_lists(lists)}; {others}" if lists else others
        told.append(Part(description, tuple, rehosting_forbidden=survey.has_common_voice))
    return [replace(part, read=tuple if index else read) for index, part in enumerate(told)]


class _Survey:
    """One walk through a source, which reads only the heads of files."""

    def __init__(self, root: Folder) -> None:
        self.layout = _SAME_LAYOUT.get(root.settings.layout, root.settings.layout)
        self.parts: list[Part] = []
        self.lists: list[Table] = []
        self.owned: set[str] = set()
        self.has_loose_audio = self.has_common_voice = False
        self._root = root.path
        self._with_files: list[Callable[[], Iterable[Folder]]] = []
        for folder in root.walk(self._is_unclaimed):
            if first := next(folder.audio(), None):
                self.has_loose_audio = True
                self.has_common_voice |= bool(RELEASED_NAME.match(first))

    def _is_unclaimed(self, folder: Folder) -> bool:
        # An output folder inside the source is not part of it.
        is_work = folder.path != self._root and os.path.isdir(f"{folder.path}/.work")  # noqa: PTH112
        if is_work or _is_own_output(folder.path):
            self.owned.add(folder.path)
            return False
        finders = (find for name, find in _FINDERS.items() if self.layout in ("auto", name))
        part, reopen = next(filter(None, (find(folder) for find in finders)), None), folder.later()
        self.parts += [part] if part else []
        if part and part.owns_folder:
            self.owned.add(folder.path)
            self._with_files += [lambda: reopen().walk()] if part.lacks_text else []
            return False
        if self.layout in ("auto", "table") and any(map(may_hold_text, folder.others())):
            self._with_files.append(lambda: [reopen()])
            self.lists += find_lists(folder, part.lists if part else ())
        return True

    def unread_files(self) -> Iterator[Listing]:
        read = {path for part in self.parts for path in part.lists}
        read |= {table.listing.path for table in self.lists}
        folders = (folder for reopen in self._with_files for folder in reopen())
        return (file for folder in folders for file in unread_in(folder) if file.path not in read)


class _NamedFiles:
    """The audio that the parts have listed, through whichever links."""

    def __init__(self) -> None:
        self._parts, self._identity = DiskMap(), file_identities()

    def first_named(self, clips: Iterable[Clip], part: int) -> Iterator[Clip]:
        for clip in clips:
            audio = clip.audio
            file = self._identity(audio.path)
            span = f"{source_of(file, audio)}{audio.member or ''}"
            if span != file:
                self._parts.add(file, str(part))
            is_new = self._parts.add(span, str(part)) or self._parts.get(span) == str(part)
            if is_new or not audio.path:
                yield clip

    def others(self, clips: Iterable[Clip]) -> Iterator[Clip]:
        return (clip for clip in clips if self._identity(clip.audio.path) not in self._parts)


def _file_part(path: str, settings: SourceSettings) -> Part:
    place, _, name = without_tail(path).rpartition("/")
    listing = Listing(path, printable(name), settings, split=split_in(name))
    if name.lower().endswith(_NOT_LISTS):
        raise SourceError(
            f"{name} is not read as it is, and no code is run from it. Unpack an archive, "
            "or save a dataset as Parquet."
        )
    if is_parquet(name) or settings.layout == "parquet":
        return parquet_part([listing])
    if is_tar(name) or settings.layout == "webdataset":
        return webdataset_part([listing])
    part = None
    if not is_url(path) and _SAME_LAYOUT.get(settings.layout, settings.layout) != "table":
        part = _part_with_neighbours(partial(Folder, place, "", settings), name, listing)
    if part is None:
        tables = tables_in(listing)
        part = tables_part(tables[0].description, tables, owns_folder=True)
    return part


def _part_with_neighbours(
    open_folder: Callable[[], Folder], name: str, listing: Listing
) -> Part | None:
    """Files whose meaning depends on what lies beside them."""
    if is_audio(name):
        folder = open_folder()
        return Part(
            "audio file", lambda: described(bare_clip(folder, name), files_beside(folder, name))
        )
    if name in ("wav.scp", "segments", "text", "utt2spk"):
        return find_kaldi(open_folder())
    if name.lower().endswith(".trans.txt"):
        return find_librispeech(open_folder())
    if name.lower().startswith("ss-corpus-"):
        return find_spontaneous_speech(open_folder(), name)
    if name.lower().endswith(".tsv"):
        return find_common_voice(open_folder(), name)
    return find_lhotse(open_folder(), name) if is_json(name) and lhotse_kind(listing) else None


def _remote_parts(url: str, settings: SourceSettings) -> list[Part]:
    if _is_list_file(url):
        return [_file_part(url, settings)]
    filesystem, root = url_filesystem(url)
    names = sorted(name.removeprefix(root).lstrip("/") for name in filesystem.find(root))
    listings = [
        Listing(f"{url}/{name}", name, settings, split=split_in(name))
        for name in names
        if _is_list_file(name)
    ]
    if shards := [listing for listing in listings if is_parquet(listing.name)]:
        return [parquet_part(shards)]
    if shards := [listing for listing in listings if is_tar(listing.name)]:
        return [webdataset_part(shards)]
    raise SourceError(
        f"{without_secrets(url)} holds no Parquet or WebDataset shards. Name its manifest instead."
    )
