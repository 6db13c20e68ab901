"""Refusing a run that would replace or remove rows which the user cannot have meant to lose."""

import functools
import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from catalogs.audio.storage import file_version, is_url, without_secrets
from catalogs.clip import Clip
from catalogs.store.folder import OutputError
from catalogs.store.ledger import Entry, clip_fingerprint
from catalogs.store.planner import Planner
from catalogs.store.rewriting import read_rows
from catalogs.store.shards import Marker
from catalogs.wording import counted

_NOTHING_REMOVED = "Nothing was removed."


@dataclass(frozen=True)
class Scope:
    """How much of the source a run has looked at."""

    source: str
    is_limited: bool
    is_chosen: Callable[[Clip], bool]  # By --language and --split.


def check_pruning(planner: Planner, scope: Scope, replaces_source: bool) -> None:
    """`--prune` is for clips that have left the source, and not for those that are out of sight."""
    absent = planner.changes().absent
    if absent and scope.is_limited:
        raise OutputError(
            f"With --limit, --prune would remove {counted(absent)} that were not looked for. "
            f"{_NOTHING_REMOVED} Leave out one of the two."
        )
    for folder, missing in planner.missing.items():
        if (absent or planner.vanished) and 2 * missing > planner.listed[folder]:
            raise OutputError(
                f"Cannot find the audio of {missing:,} of the {counted(planner.listed[folder])} "
                f"listed in {without_secrets(folder)}. Is its disk away? {_NOTHING_REMOVED} "
                "If those clips are gone for good, take them out of the list and --prune again."
            )
    mount_point = functools.cache(functools.partial(_mount_point, _local_folder(scope.source)))
    for entry in planner.absent_entries() if absent and not replaces_source else ():
        clip = entry.clip
        if not scope.is_chosen(clip):
            raise OutputError(
                f"With --language or --split, --prune would remove {clip.language}/{clip.split}, "
                f"which was not looked for. {_NOTHING_REMOVED} Choose all that the output holds."
            )
        if place := mount_point(posixpath.dirname(clip.audio.path)):
            raise OutputError(
                f"{place} held clips, and is now empty or leads nowhere. Is its disk away? "
                f"{_NOTHING_REMOVED} If they are gone for good, delete it and --prune again."
            )


def _local_folder(source: str) -> Path | None:
    path = Path(source.removeprefix("file://")).expanduser()
    return Path(os.path.normpath(path.absolute())) if path.is_dir() else None


def _mount_point(root: Path | None, folder: str) -> Path | None:
    """What a disk leaves in the source when it is away: an empty folder, or a broken link."""
    if root is None or not folder or is_url(folder):
        return None
    nearest = next(p for p in (Path(folder), *Path(folder).parents) if os.path.lexists(p))
    if nearest == root or not nearest.is_relative_to(root):
        return None
    try:
        return None if any(nearest.iterdir()) else nearest
    except OSError:
        return nearest


def check_same_corpus(planner: Planner, markers: Mapping[str, Marker], recipe: str) -> None:
    """Refuse other recordings under the old names, as on a second memory card.

    The corpus is the same if any of its audio is untouched, or if it was only copied or saved
    again: most clips then keep their text and length. `recipe` is that of the stored rows.
    """
    if planner.has_untouched_audio:
        return
    if any(_has_its_audio(old, new, recipe) for _, old, new in planner.replaced_entries()):
        return

    @functools.lru_cache(maxsize=1)
    def dropped(shard: str) -> set[str]:
        files = markers[shard].dropped
        return {row["id"] for file in files for row in read_rows(planner.folder, file)}

    at_stake, alike, lengths = 0, 0, set()
    for shard, old, new in planner.replaced_entries():
        if old.clip.audio.path and shard in markers and old.clip.id not in dropped(shard):
            at_stake += 1
            if new and (new.clip.text, new.seconds) == (old.clip.text, old.seconds):
                alike += 1
                lengths.add(old.seconds)
    # A recorder may make every file equally long.
    if at_stake and not (2 * alike > at_stake and len(lengths) > 1):
        raise OutputError(
            f"{planner.folder} seems to hold another source: the files of {counted(at_stake)} "
            "have the same names but have changed, and no file is as it was. "
            "Choose a new folder, or add --prune to replace what it holds."
        )


def _has_its_audio(old: Entry, new: Entry | None, recipe: str) -> bool:
    path = (new or old).clip.audio.path
    if path.startswith("hf://"):  # The repository's name says which corpus it is.
        return True
    version = new.audio_version if new else file_version(path)
    if version is None or old.audio_version:
        return version is not None and version == old.audio_version
    in_its_new_place = replace(old.clip, audio=replace(old.clip.audio, path=path))
    return clip_fingerprint(in_its_new_place, recipe) == old.fingerprint  # Format 1.
