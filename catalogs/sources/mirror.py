"""Pairs each file of a tree with its namesake in another, so that no original is lost."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from catalogs.audio.encode import check_writable
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.paths import without_suffix
from catalogs.sources.tree import Folder
from configs.enhancing import EnhanceSettings
from configs.errors import SpeechwashError
from configs.sources import SourceSettings

MARK = "Enhanced by speechwash"
_TAG_BYTES = 8192  # At either end of a file.


class MirrorError(SpeechwashError):
    """The input and the output cannot be paired."""


@dataclass(frozen=True)
class FilePair:
    source: Path
    target: Path
    size: int  # Of the source, in bytes.
    refusal: str | None = None  # Why the target must not be written.


def pair_files(source: str, target: str, settings: EnhanceSettings) -> Iterator[FilePair]:
    """A file goes to a file or into a folder; a tree goes to a tree."""
    origin, destination = Path(source).expanduser(), Path(target).expanduser()
    if not origin.exists():
        raise MirrorError(f"{source} does not exist.")
    if origin.is_dir():
        pairs = _pair_tree(origin, destination, settings)
    else:
        if destination.is_dir() or target.endswith(("/", os.sep)) or not destination.suffix:
            destination /= _renamed(origin.name, settings.format)
        elif settings.format and destination.suffix.lower() != f".{settings.format}":
            raise MirrorError(f"{target} does not end in .{settings.format}. Leave out --format.")
        check_writable(destination)
        pairs = iter([_pair(origin, destination, settings)])
    if settings.skip_existing:
        return (pair for pair in pairs if pair.refusal or not _holds_anything(pair.target))
    return pairs


def _pair_tree(origin: Path, destination: Path, settings: EnhanceSettings) -> Iterator[FilePair]:
    real_origin, real_destination = origin.resolve(), destination.resolve()
    if real_origin == real_destination:
        raise MirrorError("The output folder is the input folder. Name another.")
    if destination.exists() and not destination.is_dir():
        raise MirrorError(f"{origin} is a folder, so the output must be one too, not a file.")
    is_nested = real_destination.is_relative_to(real_origin)
    root = Folder(str(origin), "", SourceSettings())
    inputs = cache(lambda: _identities(root))

    def is_input(path: Path) -> bool:
        """The output folder may lie among the recordings, or be where links among them lead."""
        return _identity(path) in inputs()

    for folder in root.walk(lambda folder: Path(folder.path).resolve() != real_destination):
        place = destination / Path(folder.path).relative_to(origin)
        is_among_inputs = not is_nested and place.resolve().is_relative_to(real_origin)
        for name in folder.audio():
            new_name = _renamed(name, settings.format)
            stem = without_suffix(name)
            if (
                new_name != name
                and sum(without_suffix(n) == stem for n in folder.audio(stem + ".")) > 1
            ):
                new_name = f"{name}.{settings.format}"
            yield _pair(
                Path(folder.path, name), place / new_name, settings, is_among_inputs, is_input
            )


def _identities(root: Folder) -> DiskMap:
    paths = (Path(folder.path, name) for folder in root.walk() for name in folder.audio())
    return DiskMap((_identity(path), "") for path in paths if path.exists())


def _identity(path: Path) -> str:
    status = path.stat()
    return f"{status.st_dev}:{status.st_ino}"


def _renamed(name: str, suffix: str | None) -> str:
    return f"{without_suffix(name)}.{suffix}" if suffix else name


def _pair(
    source: Path,
    target: Path,
    settings: EnhanceSettings,
    is_among_inputs: bool = False,
    is_input: Callable[[Path], bool] = lambda _: False,
) -> FilePair:
    size = source.stat().st_size if source.exists() else 0
    is_foreign = not (settings.skip_existing or _is_replaceable(target))
    is_itself = size and target.exists() and target.samefile(source)
    refusal = None
    if is_among_inputs or is_itself or (is_foreign and is_input(target)):
        refusal = "its result would replace the input; name another output"
    elif is_foreign and not settings.overwrite:
        refusal = f"{target} exists and was not written by enhance; --overwrite replaces it"
    return FilePair(source, target, size, refusal)


def _holds_anything(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_replaceable(path: Path) -> bool:
    """`enhance *.wav` on two recordings must not destroy the second."""
    if not _holds_anything(path):
        return True
    with path.open("rb") as file:
        head = file.read(_TAG_BYTES)
        file.seek(max(0, path.stat().st_size - _TAG_BYTES))
        return MARK.encode() in head + file.read()
