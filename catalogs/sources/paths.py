"""From the path that a manifest writes to the file, and to a name that is safe to publish."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product

from catalogs.audio.recording import AUDIO_SUFFIXES
from catalogs.audio.storage import is_url, without_secrets, without_tail
from catalogs.hash_sampling import short_hash
from catalogs.sources.listing import Listing
from catalogs.sources.search import AudioSearch
from catalogs.sources.spelling import Speller

SAMPLED_PATHS = 200
_USUAL_FOLDERS = ("wavs", "wav", "clips", "audio", "audios")
# A list in one of these speaks of audio in the folders beside it.
_LIST_FOLDERS = re.compile(
    r"etc|(file)?lists?|data|meta(data)?|manifests?|transcripts?|te?xt|asr_opt", re.IGNORECASE
)
_USUAL_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".WAV")
_PARENTS_TRIED = 4
_REMOTE = re.compile(r"(https?|s3|gs|gcs|az|abfss?)://(?!.*::)")
_SPLIT = re.compile(
    r"(?<![^-_. ])(train|dev|test|validation|valid|val|eval)(?:ing)?"
    r"((?:[-_.](?:clean|other)(?:[-_.]\d{1,3}(?!\d))?)?)(?![^-_. \d])",
    re.IGNORECASE,
)


_BESIDE_A_SPLIT = re.compile(r"[-_. ]*(set|data)?", re.IGNORECASE)


class UnusablePath(ValueError):
    """Its message is the reason for dropping the clip."""


class AudioPaths:
    """Settles where a listing's paths start from a sample of them, so that no row costs a stat."""

    def __init__(self, listing: Listing, sample: Iterable[str] = ()) -> None:
        root = listing.settings.audio_root
        self._confined = is_url(listing.path)  # A remote list may not name this machine's files.
        self._folder = listing.folder + "/"
        self._base = absolute(root) + "/" if root else self._folder
        self._label = listing.label.removesuffix(listing.name)
        self._base_label = self._label
        self._suffix = ""
        self._old_root = ""
        self._real = real_paths()
        self._speller: Speller | None = None
        self._search: AudioSearch | None = None
        self._searched, self._is_told_where, self._split = "", bool(root), listing.split
        self.found = False  # Whether any file of the sample is there.
        if not is_url(self._base):
            written = [path for path in map(_slashes, sample) if not is_url(path)]
            relative = [path for path in written if not _is_absolute(path)]
            self._find_base(relative, not root)
            self._check_spelling(relative)
            absolutes = [path for path in written if _is_absolute(path)]
            if root:
                self._find_old_root(absolutes)
            self.found = self.found or any(map(os.path.isfile, absolutes))
            if not self.found:
                self._search_by_name(written, absolute(root) if root else None)

    def resolve(self, written: str) -> tuple[str, str, str]:
        """The path to open, its name inside the corpus, and the id that follows from it."""
        path = _slashes(written)
        if self._search and (found := self._found_by_name(path)):
            return found
        if self._suffix and not is_audio(path):
            path += self._suffix
        if self._old_root:
            path = path.removeprefix(self._old_root)
        if "://" in path or _is_absolute(path):
            return self._resolve_absolute(path.removeprefix("file://"))
        shown = without_tail(self._base + path).removeprefix(self._base) if "?" in path else path
        name, stem = self._base_label + shown, without_suffix(self._label + shown)
        if "./" in path or "//" in path:
            name, stem = posixpath.normpath(name), posixpath.normpath(stem).replace("../", "")
            if self._confined and name.startswith("../"):
                raise UnusablePath("audio path leaves the dataset")
            path = _join(self._base, path)
        else:
            path = self._base + path
        return (self._speller and self._speller.on_disk(path)) or path, name, stem

    def _resolve_absolute(self, path: str) -> tuple[str, str, str]:
        for spelt in (str, self._real):  # The list, or the way to it, may go through a link.
            for base, label in ((self._base, self._base_label), (self._folder, self._label)):
                if spelt(path).startswith(spelt(base)) and "/../" not in path:
                    name = label + without_tail(spelt(path)).removeprefix(spelt(base))
                    return path, name, without_suffix(name)
        if self._confined:
            raise UnusablePath("audio path leaves the dataset")
        if is_url(path) and not _REMOTE.match(path):
            raise UnusablePath("unsupported kind of URL")
        # The folder may name its owner, and a query may hold a token.
        folder, _, name = without_secrets(path).rpartition("/")
        return path, f"{short_hash(folder)}/{name}", without_suffix(name)

    def _find_base(self, sample: Sequence[str], look_around: bool) -> None:
        bases = [self._base]
        if look_around:
            bases += [f"{self._base}{name}/" for name in _USUAL_FOLDERS]
            # Kaldi and Lhotse write paths from the folder in which their recipe ran.
            bases += [_join(self._base, "../" * up) + "/" for up in range(1, _PARENTS_TRIED + 1)]
        bare = [path for path in sample if not is_audio(path)]
        for base, suffix in product(filter(os.path.isdir, bases), ("", *_USUAL_SUFFIXES)):
            tried = bare if suffix else sample
            if not base.startswith(self._base):  # A bare name further up is a coincidence.
                tried = [path for path in tried if "/" in path]
            if any(os.path.isfile(base + path + suffix) for path in tried):  # noqa: PTH113
                self._base, self._suffix, self.found = base, suffix, True
                break
        else:  # The first rows' audio is missing, and that of later rows may not be.
            if sample and not any("/" in path for path in sample):
                inner = filter(os.path.isdir, bases[1 : 1 + len(_USUAL_FOLDERS)])
                self._base, self._suffix = next(inner, self._base), ".wav" if bare else ""
        if look_around:
            label = posixpath.normpath(self._label + posixpath.relpath(self._base, self._folder))
            self._base_label = "" if label == "." else f"{label}/"

    def _check_spelling(self, sample: Sequence[str]) -> None:
        """Only a list whose sample is misspelt pays for a look at each file."""
        speller = Speller()
        paths = (self.resolve(path)[0] for path in sample)
        if any(speller.on_disk(path) not in (path, None) for path in paths):
            self._speller, self.found = speller, True

    def _find_old_root(self, sample: Sequence[str]) -> None:
        """The start of absolute paths from another machine, which `audio_root` replaces."""
        for path in sample:
            for slash in re.finditer("/", path):
                if os.path.isfile(self._base + path[slash.end() :]):  # noqa: PTH113
                    self._old_root, self.found = path[: slash.end()], True
                    return

    def _search_by_name(self, sample: Sequence[str], root: str | None) -> None:
        self._searched = root or self._folder.rstrip("/")
        parent, _, name = self._searched.rpartition("/")
        is_among_lists = not root and parent and _LIST_FOLDERS.fullmatch(name)
        self._search = AudioSearch.if_promising(
            parent if is_among_lists else self._searched, sample
        )
        for path in sample if self._search else ():
            with suppress(UnusablePath):
                self.found = self.found or bool(self._found_by_name(path))
        if not self.found:
            self._search = None

    def _found_by_name(self, written: str) -> tuple[str, str, str] | None:
        assert self._search
        paths = self._search.matches(written)
        if not paths and self._is_told_where:
            paths = self._search.matches(written.rpartition("/")[2])
        names = {path: posixpath.relpath(path, self._searched) for path in paths}
        # With its own audio away, train.txt must not take the namesakes in test/.
        own = ("", self._split, *self._split.split("_"))
        fitting = [
            p for p in paths if not self._split or split_in(posixpath.dirname(names[p])) in own
        ]
        if len(fitting) > 1:
            raise UnusablePath("several audio files have this name")
        if not fitting:
            return None
        name = printable(posixpath.normpath(self._label + names[fitting[0]]))
        return fitting[0], name, without_suffix(name).replace("../", "")


def absolute(path: str) -> str:
    if is_url(path):
        return path.rstrip("/")
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def real_paths() -> Callable[[str], str]:
    """A function that follows the links among a path's folders, and asks once for each folder."""
    real_folder = lru_cache(maxsize=4096)(os.path.realpath)

    def real(path: str) -> str:
        if is_url(path) or "\0" in path:
            return path
        folder, slash, name = path.rpartition("/")
        return f"{real_folder(folder + slash).rstrip('/')}/{name}"

    return real


def file_identities() -> Callable[[str], str]:
    """A function that gives one name to a file, through whichever links it is reached."""
    real = real_paths()
    return lambda path: printable(os.path.realpath(path) if os.path.islink(path) else real(path))  # noqa: PTH114


def is_audio(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def without_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and stem and "/" not in suffix and stem[-1] != "/" else name


def printable(name: str) -> str:
    """A file name that is not UTF-8, in a form that can be stored."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def split_in(label: str) -> str:
    """The split that a path names, nearest its end: `train-clean-100/x`, `test-00000.parquet`.

    A name with two, as `train_dev`, is a split of its own: it is not for training.
    """
    for part in reversed(label.split("/")):
        found = dict.fromkeys("".join(words).lower() for words in _SPLIT.findall(part))
        if found and not (len(found) > 1 and "split" in part.lower()):  # `train_test_split.csv`
            return "_".join(found)
    return ""


@lru_cache(maxsize=256)
def split_of_folder(label: str) -> str:
    """Among bare audio, only a folder that is named for nothing else: not `mic test`."""
    parts = label.split("/")
    return split_in("/".join(p for p in parts if _BESIDE_A_SPLIT.fullmatch(_SPLIT.sub("", p))))


def _slashes(path: str) -> str:
    path = path.strip().replace("\\", "/")
    return os.path.expanduser(path) if path[:2] == "~/" else path  # noqa: PTH111


def _is_absolute(path: str) -> bool:
    return path[:1] == "/" or path[1:3] == ":/"


def _join(base: str, path: str) -> str:
    scheme, separator, rest = base.rpartition("://")
    return scheme + separator + posixpath.normpath(rest + path)
