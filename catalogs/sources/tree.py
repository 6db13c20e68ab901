"""The folders of a corpus on disk, walked in a fixed order and in flat memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial

from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.languages import UNKNOWN
from catalogs.sources.listing import UNSTATED, Listing
from catalogs.sources.paths import is_audio, printable
from configs.sources import SourceSettings

_IGNORED = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}
_FOLDER, _AUDIO, _OTHER = "/", "a", "o"


class Folder:
    """One folder's entries, found whatever their letter case. Hidden ones are left out."""

    def __init__(self, path: str, label: str, settings: SourceSettings) -> None:
        self.path = path
        self.label = label  # Inside the corpus: empty at its root, else ending in a slash.
        self.settings = settings
        self.name = printable(path.rpartition("/")[2])
        with os.scandir(path) as entries:
            self._entries = DiskMap(
                (_key(entry), os.fsencode(entry.name).decode("latin-1"))
                for entry in entries
                if entry.name[0] != "."
                and entry.name not in _IGNORED
                and not (settings.ignore and is_ignored(label + entry.name, settings))
            )

    def folders(self) -> Iterator[str]:
        return self._names(_FOLDER)

    def audio(self, prefix: str = "") -> Iterator[str]:
        return self._names(_AUDIO + _folded(prefix))

    def others(self, prefix: str = "") -> Iterator[str]:
        """Files that are not audio."""
        return self._names(_OTHER + _folded(prefix))

    def find(self, name: str) -> str | None:
        """The name on disk of a file that is not audio; the exact one, if there are several."""
        found = list(self._names(f"{_OTHER}{_folded(name)}\t"))
        return name if name in found else next(iter(found), None)

    def find_folder(self, name: str) -> str | None:
        return next(self._names(f"{_FOLDER}{_folded(name)}\t"), None)

    def describes_one_clip(self, name: str) -> bool:
        """Whether the file is named after an audio file, like `talk.json` or `talk.info.json`."""
        return any(self.audio(name.partition(".")[0] + "."))

    def later(self) -> Callable[[], "Folder"]:
        """A way to open it again, so that thousands of parts need not each hold their entries."""
        return partial(Folder, self.path, self.label, self.settings)

    def child(self, name: str) -> "Folder":
        return Folder(f"{self.path}/{name}", f"{self.label}{printable(name)}/", self.settings)

    def listing(self, name: str, language: str = UNKNOWN, split: str = UNSTATED) -> Listing:
        label = self.label + printable(name)
        return Listing(f"{self.path}/{name}", label, self.settings, language, split)

    def walk(self, enter: Callable[["Folder"], bool] = lambda _: True) -> Iterator["Folder"]:
        """Each folder for which `enter` holds, once, however many links lead to it."""
        visited = DiskMap()

        def visit(folder: Folder) -> Iterator[Folder]:
            status = os.stat(folder.path)  # noqa: PTH116
            if visited.add(f"{status.st_dev}:{status.st_ino}") and enter(folder):
                yield folder
                for name in folder.folders():
                    yield from visit(folder.child(name))

        return visit(self)

    def _names(self, prefix: str) -> Iterator[str]:
        return (os.fsdecode(raw.encode("latin-1")) for _, raw in self._entries.items(prefix))


@dataclass(frozen=True)
class Part:
    """Clips in one layout. A corpus has one part, or one for each split, language or chapter."""

    description: str
    read: Callable[[], Iterable[Clip]]
    owns_folder: bool = True  # Audio in its folder that it does not name is no part of the corpus.
    owns_corpus: bool = False  # Nor is such audio anywhere else.
    lacks_text: bool = False  # So that a file beside it which holds the text is worth a stop.
    lists: tuple[str, ...] = ()  # The paths of the tables that it reads.
    licence: str | None = None
    rehosting_forbidden: bool = False


def is_ignored(label: str, settings: SourceSettings) -> bool:
    names = (label, label.rpartition("/")[2])
    return any(
        name == pattern or fnmatch(name, pattern.rstrip("/"))
        for name in names
        for pattern in settings.ignore
    )


def _key(entry: os.DirEntry[str]) -> str:
    try:
        is_folder = entry.is_dir()
    except OSError:  # A link to itself.
        is_folder = False
    kind = _FOLDER if is_folder else _AUDIO if is_audio(entry.name) else _OTHER
    return f"{kind}{_folded(entry.name)}\t{printable(entry.name)}"


def _folded(name: str) -> str:
    return printable(name).lower()
