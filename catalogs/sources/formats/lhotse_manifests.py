"""Lhotse's cuts, or its recordings with their supervisions. A supervision makes a clip.

The JSON is read directly: importing lhotse loads torch, which listing has no other use for.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from catalogs.clip import Clip
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.formats.lhotse_entries import SAME_TIME, EntryReader
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import SAMPLED_PATHS, split_in
from catalogs.sources.tables.json_rows import BadRow, Numbered, json_rows
from catalogs.sources.tables.manifests import is_json
from catalogs.sources.tables.rows import Row
from catalogs.sources.tree import Folder, Part

_KEYS = {
    "cuts": ({"supervisions", "start"}, {"recording", "start", "type"}, {"tracks", "type"}),
    "recordings": ({"sources", "sampling_rate"},),
    "supervisions": ({"recording_id", "start", "duration"},),
}
_MOST_FILES = 4096  # More JSON files than this describe one clip each.
_LINES_EXAMINED = 20  # The first may be too long, or a cut of padding.


def lhotse_kind(listing: Listing) -> str | None:
    """`cuts`, `recordings`, `supervisions`, or None for any other file."""
    kinds = (
        kind
        for row in _head(listing, _LINES_EXAMINED)
        for kind, choices in _KEYS.items()
        if "audio_filepath" not in row and any(keys <= row.keys() for keys in choices)
    )
    return next(kinds, None)


def find_lhotse(folder: Folder, only: str | None = None) -> Part | None:
    """All the folder's manifests, or `only` one of them with its companion."""
    found: dict[str, list[str]] = {kind: [] for kind in _KEYS}
    for name in islice(filter(is_json, folder.others()), _MOST_FILES):
        try:
            if not folder.describes_one_clip(name) and (kind := lhotse_kind(folder.listing(name))):
                found[kind].append(name)
        except SourceError:
            continue  # Some other program's file.

    def listing(name: str) -> Listing:
        return folder.listing(name, split=split_in(folder.label + name))

    if cuts := [listing(name) for name in found["cuts"] if only in (None, name)]:
        return Part("Lhotse cuts", lambda: _read_cuts(cuts), owns_corpus=True)
    pairs = [
        (listing(recordings), listing(supervisions) if supervisions else None)
        for recordings, supervisions in _pairs(found["recordings"], found["supervisions"])
        if only in (None, recordings, supervisions)
    ]
    if pairs:
        what = "and supervisions" if any(pair[1] for pair in pairs) else "without supervisions"
        return Part(
            f"Lhotse recordings {what}",
            lambda: (clip for pair in pairs for clip in _read_pair(*pair)),
            owns_corpus=True,
        )
    if only in found["supervisions"]:
        raise SourceError(
            f"{only} holds Lhotse supervisions, which name no audio. Put their recordings "
            "manifest beside it, with 'recordings' for 'supervisions' in its name."
        )
    return None


def _pairs(recordings: list[str], supervisions: list[str]) -> Iterator[tuple[str, str | None]]:
    by_name = {
        name.split(".json")[0].replace("supervisions", "recordings"): name for name in supervisions
    }
    for name in recordings:
        if len(recordings) == 1 and supervisions:
            yield from ((name, companion) for companion in supervisions)
        else:
            yield name, by_name.get(name.split(".json")[0])


def _read_cuts(listings: list[Listing]) -> Iterator[Clip]:
    seen = DiskMap()  # Windows that overlap, and sets cut twice, repeat a supervision.
    for listing in listings:
        reader = EntryReader(listing, _head(listing))
        for number, cut in json_rows(listing):
            for clip in reader.clips(cut, f"line={number}"):
                if _is_new(clip, seen):
                    yield clip


def _is_new(clip: Clip, seen: DiskMap) -> bool:
    """Lhotse rounds a window's start to a sample and not its supervisions', so repeats differ."""
    audio = clip.audio
    place = clip.source.partition("#")[0] if audio.path else clip.source
    key = f"{clip.id}\n{place}\n{audio.channel}"
    if seen.add(key, repr(audio.offset)):
        return True
    is_elsewhere = abs(float(seen.get(key) or 0) - audio.offset) >= SAME_TIME
    return is_elsewhere and seen.add(f"{key}\n{audio.offset}")


def _read_pair(recordings: Listing, supervisions: Listing | None) -> Iterator[Clip]:
    listing = supervisions or recordings  # They lie in one folder.
    listing = replace(listing, split=listing.split or recordings.split)
    reader = EntryReader(listing, _head(recordings))
    for number, cut in _as_cuts(recordings, supervisions):
        yield from reader.clips(cut, f"line={number}")


def _as_cuts(recordings: Listing, supervisions: Listing | None) -> Numbered:
    """A cut for each supervision or, if there are none, for each recording."""
    if supervisions is None:
        for number, row in json_rows(recordings):
            yield number, row if isinstance(row, BadRow) else row | {"recording": row}
        return
    rows = (row for _, row in json_rows(recordings) if isinstance(row, dict))
    by_id = DiskMap((str(row.get("id")), json.dumps(row)) for row in rows)
    for number, row in json_rows(supervisions):
        if isinstance(row, dict):
            recording = json.loads(by_id.get(str(row.get("recording_id"))) or "null")
            row = {"id": row.get("id"), "supervisions": [row], "recording": recording}
        yield number, row


def _head(listing: Listing, lines: int = SAMPLED_PATHS) -> Iterator[Row]:
    return (row for _, row in islice(json_rows(listing), lines) if isinstance(row, dict))
