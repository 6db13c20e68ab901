"""From one entry of a Lhotse manifest to its clips.

A span of a file becomes a plain reference. Audio that Lhotse makes on loading is described by a
cut, which a worker has Lhotse render.
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from catalogs.audio.storage import lhotse_member
from catalogs.clip import LONGEST_CLIP, AudioRef, Clip, Seconds
from catalogs.sources.listing import Listing
from catalogs.sources.paths import AudioPaths, UnusablePath
from catalogs.sources.tables.json_rows import BadRow
from catalogs.sources.tables.rows import Row, RowReader, written_path

SAME_TIME: Seconds = 1e-3  # As in lhotse's `Recording.load_audio`.
_LABELS = ("id", "text", "speaker", "language", "gender")
_NOT_AUDIO = ("supervisions", "features", "custom")
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)
_UNREAD_SOURCES = {
    "command": "audio is a shell command, which is never run",
    "shar": "audio is in a Lhotse Shar archive: save the cuts with CutSet.save_audios",
}


class EntryReader:
    def __init__(self, listing: Listing, sample: Iterable[Row]) -> None:
        self._listing = listing
        self._paths = AudioPaths(listing, _written_paths(list(sample)))
        self._rows = RowReader(listing, self._paths)
        self._chosen = set(listing.settings.columns.model_dump().values())

    def clips(self, cut: Row | BadRow, where: str) -> list[Clip]:
        """One for each supervision, or else for the cut itself."""
        if isinstance(cut, BadRow):
            return [self._listing.unusable(cut.reason, where, cut.content)]
        try:
            is_mixed = "tracks" in cut
            spans = list(_mixed_supervisions(cut)) if is_mixed else cut.get("supervisions")
            return [self._clip(cut, span, where) for span in spans or _whole(cut)]
        except _MALFORMED:
            return [self._unusable("entry is not as Lhotse writes it", cut, where)]

    def _clip(self, cut: Row, span: Row, where: str) -> Clip:
        # Custom fields take a role only by hand: a custom `end` or `split` may mean anything.
        custom = (cut.get("custom") or {}) | (span.get("custom") or {})
        row = {name: custom.pop(name) for name in custom.keys() & self._chosen} if custom else {}
        row |= {name: span[name] for name in _LABELS if name in span}
        try:
            place = self._in_mix if "tracks" in cut else self._in_recording
            clip = place(cut, span, row, where)
        except UnusablePath as error:
            return self._unusable(str(error), span, where)
        return replace(clip, columns=custom | clip.columns) if custom else clip

    def _in_recording(self, cut: Row, span: Row, row: Row, where: str) -> Clip:
        if not (recording := cut.get("recording")):
            raise UnusablePath("no recording for it in the manifest")
        (start, duration), channels = _times(span, cut.get("start", 0)), span.get("channel", 0)
        is_altered = any(step["name"] != "Resample" for step in recording.get("transforms") or ())
        if is_altered or not (source := _one_source(recording, channels)):
            kind = "MonoCut" if isinstance(channels, int) else "MultiCut"
            own = {"start": start, "duration": duration, "channel": channels, "type": kind}
            own |= {"id": f"{recording['id']}/{span['id']}", "recording": recording}
            clip = self._rendered(own, duration, row, where)
            return replace(clip, stated_duration=duration)
        is_whole = abs(start) < SAME_TIME and abs(duration - recording["duration"]) < SAME_TIME
        row["audio"], row["channel"] = source
        row["offset"], row["duration"] = None if is_whole else start, duration
        return self._rows.clip(row, where)

    def _in_mix(self, cut: Row, span: Row, row: Row, where: str) -> Clip:
        """The span is cut afterwards: Lhotse's `truncate` would change the mix's levels."""
        (start, duration), length = _times(span, 0), _length(cut)
        if start < -SAME_TIME or start + duration > length + SAME_TIME:
            raise UnusablePath("supervision reaches outside its mixed cut")
        clip = self._rendered(cut, length, row, where)
        audio = replace(clip.audio, offset=max(0.0, start), duration=duration)
        return replace(clip, audio=audio, stated_duration=duration)

    def _rendered(self, cut: Row, length: Seconds, row: Row, where: str) -> Clip:
        if not length <= LONGEST_CLIP:
            raise UnusablePath("mixed or altered cut longer than 10 minutes")
        files: list[str] = []
        member = lhotse_member(json.dumps(self._with_files(cut, files)))
        if not files:
            raise UnusablePath("no recording for it in the manifest")
        name = f"{self._listing.label}/{cut['id']}"
        return self._rows.clip(row, where, (AudioRef(files[0], member=member), name, name))

    def _with_files(self, part: Any, files: list[str]) -> Any:
        """A copy with each source checked and located, to any depth: a room's response has one."""
        if isinstance(part, list):
            return [self._with_files(inner, files) for inner in part]
        if not isinstance(part, dict):
            return part
        copy = {k: self._with_files(v, files) for k, v in part.items() if k not in _NOT_AUDIO}
        for source in copy.get("sources", ()):
            files.append(self._paths.resolve(written_path(_file_of(source)))[0])
            source |= {"type": "file", "source": files[-1]}
        return copy

    def _unusable(self, reason: str, entry: Row, where: str) -> Clip:
        return self._listing.unusable(reason, where, repr(entry), str(entry.get("id") or ""))


def _written_paths(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        if isinstance(part.get("source"), str):
            yield part["source"]
        part = [value for name, value in part.items() if name not in _NOT_AUDIO]
    for inner in part if isinstance(part, list) else ():
        yield from _written_paths(inner)


def _times(span: Row, origin: Seconds) -> tuple[Seconds, Seconds]:
    start, duration = round(origin + span.get("start", 0), 9), span["duration"]
    if not duration > 0 or math.isnan(start):
        raise UnusablePath("span has no start or no length")
    return start, duration


def _whole(cut: Row) -> list[Row]:
    """No supervision says which of a recording's files has the speech, so each is a clip."""
    span = {"id": cut.get("id"), "duration": _length(cut)}
    asked: Any = cut.get("channel")
    if "recording" not in cut or isinstance(asked, int):
        return [span | {"channel": asked}]
    held = (source["channels"] for source in cut["recording"]["sources"])
    wanted = ([one for one in some if asked is None or one in asked] for some in held)
    return [span | {"channel": some} for some in list(filter(None, wanted)) or [asked]]


def _audible_tracks(cut: Row) -> list[Row]:
    return [track for track in cut["tracks"] if not track.get("mute")] or cut["tracks"]


def _length(cut: Row) -> Seconds:
    if "tracks" not in cut:
        return cut["duration"]
    return max(track.get("offset", 0) + _length(track["cut"]) for track in _audible_tracks(cut))


def _mixed_supervisions(cut: Row, offset: Seconds = 0.0) -> Iterator[Row]:
    for span in cut.get("supervisions") or ():
        yield span | {"start": offset + span["start"]}
    for track in _audible_tracks(cut) if "tracks" in cut else ():
        yield from _mixed_supervisions(track["cut"], offset + track.get("offset", 0))


def _one_source(recording: Row, channels: int | list[int]) -> tuple[str, int | None] | None:
    """The file, and its one channel or None for all. None where it takes Lhotse to pick them."""
    wanted = [channels] if isinstance(channels, int) else channels
    for source in recording["sources"]:
        held = source["channels"]
        if held == wanted:
            return _file_of(source), None
        if wanted[0] in held:
            return None if wanted[1:] else (_file_of(source), held.index(wanted[0]))
    raise UnusablePath("no such channel")


def _file_of(source: Row) -> str:
    if source["type"] not in ("file", "url"):
        raise UnusablePath(_UNREAD_SOURCES.get(source["type"], "audio is not in a file"))
    return source["source"]
