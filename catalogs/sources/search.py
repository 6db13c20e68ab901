"""Finding audio by its name, for lists that do not say where it is."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from catalogs.audio.recording import AUDIO_SUFFIXES
from catalogs.sources.disk_map import DiskMap

_PLACEHOLDER = re.compile(r"^DUMMY\d*/")  # Tacotron 2 and VITS ship their lists with it.
_FOLDERS_TRIED = 2000


class AudioSearch:
    """The audio files below a folder. A path that has folders must agree in the last of them."""

    def __init__(self, root: str) -> None:
        self._files = DiskMap(
            (f"{_key(path)}/{path!a}", os.fsencode(path).decode("latin-1"))
            for folder in _walk(root)
            for path in folder
        )

    @classmethod
    def if_promising(cls, root: str, sample: Sequence[str]) -> "AudioSearch | None":
        """A first look, which stores nothing: most tables that name no audio are no lists."""
        wanted = set(map(_key, sample))
        paths = (path for folder in islice(_walk(root), _FOLDERS_TRIED) for path in folder)
        return cls(root) if wanted and any(_key(path) in wanted for path in paths) else None

    def matches(self, written: str) -> list[str]:
        """Those that fit best."""
        *folders, name = _PLACEHOLDER.sub("", written).removeprefix("./").lower().split("/")
        best: list[str] = []
        most = (min(1, len(folders)), False)
        for _, stored in self._files.items(f"{_key(written)}/"):
            path = os.fsdecode(stored.encode("latin-1"))
            *parents, file = path.lower().split("/")
            shared = takewhile(bool, map(str.__eq__, reversed(folders), reversed(parents)))
            fit = (sum(shared), file == name)
            if fit > most:
                best, most = [], fit
            if fit == most:
                best.append(path)
        return best


def _key(path: str) -> str:
    name = path.rpartition("/")[2].lower()
    stem, dot, suffix = name.rpartition(".")
    return ascii(stem if dot + suffix in AUDIO_SUFFIXES else name)


def _walk(root: str) -> Iterator[Iterator[str]]:
    """For each folder, its audio. Take that in full before the next folder."""
    waiting, seen = [root.rstrip("/")], set()

    def audio_in(folder: str) -> Iterator[str]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    name = entry.name
                    if name[0] == ".":
                        continue
                    if name[name.rfind(".") :].lower() in AUDIO_SUFFIXES:
                        yield entry.path
                    elif os.path.isdir(entry):  # noqa: PTH112
                        waiting.append(entry.path)
        except OSError:
            return

    while waiting:
        if (real := os.path.realpath(folder := waiting.pop())) not in seen:
            seen.add(real)
            yield audio_in(folder)
