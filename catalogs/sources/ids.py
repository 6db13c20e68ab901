"""Ids that are unique, and that stay as they were when the corpus grows."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from catalogs.clip import Clip
from catalogs.hash_sampling import short_hash
from catalogs.sources.disk_map import DiskMap
from catalogs.store.disclosure import without_outside_folders

# From an id to the `source` of the clip that an earlier run gave it to, or None.
GivenIds = Callable[[str], str | None]


def with_unique_ids(clips: Iterable[Clip], given: GivenIds | None = None) -> Iterator[Clip]:
    """The first clip to want an id gets it; a repeat gets a suffix from its `source`.

    With `given`, "first" reaches back over earlier runs, so that a clip inserted ahead of its
    namesake cannot take its id.
    """
    taken = DiskMap()
    with tempfile.SpooledTemporaryFile(1 << 20) as waiting:
        waiting_count = 0
        for clip in clips:
            if clip.source.startswith("..") or clip.id.startswith("..") or "~/" in clip.source:
                clip = _concealed(clip, given)
            holder = given(clip.id) if given else None
            if given and holder != clip.source and given(suffixed_id(clip)) == clip.source:
                yield _renamed(clip, taken)
            elif holder in (None, clip.source):
                yield clip if taken.add(clip.id) else _renamed(clip, taken)
            else:
                # A newcomer, or the old clip in a new place: only the rest of the list can tell.
                pickle.dump(clip, waiting)
                waiting_count += 1
        waiting.seek(0)
        for _ in range(waiting_count):
            clip = pickle.load(waiting)
            yield clip if taken.add(clip.id) else _renamed(clip, taken)


def _concealed(clip: Clip, given: GivenIds | None) -> Clip:
    """An output that already holds the clip under its folders' names still knows it by them."""
    if given and clip.source in (given(clip.id), given(suffixed_id(clip))):
        return clip
    clip_id, source = without_outside_folders(clip.id, clip.source)
    return replace(clip, id=clip_id, source=source)


def suffixed_id(clip: Clip) -> str:
    return f"{clip.id}-{short_hash(clip.source)}"


def _renamed(clip: Clip, taken: DiskMap) -> Clip:
    name = stem = suffixed_id(clip)
    while not taken.add(name):  # The very same audio is listed again.
        copies = int(taken.get(stem) or 1) + 1
        taken.put(stem, str(copies))
        name = f"{stem}-{copies}"
    return replace(clip, id=name)
