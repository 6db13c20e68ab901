"""From a row with named columns to a clip."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any

from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.sources.languages import is_known, to_bcp47
from catalogs.sources.listing import Listing
from catalogs.sources.paths import AudioPaths, UnusablePath
from catalogs.sources.tables.roles import Roles, find_roles, in_milliseconds

Row = dict[str, Any]

_CHANNEL_NAMES = {"a": 0, "left": 0, "l": 0, "b": 1, "right": 1, "r": 1}
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '])\d{3}([.,])\d+")
_HIDES_A_CUT = (".mp3", ".aac", ".wma", ".g722")  # These decode without complaint when cut short.
_SURELY_SECONDS = 200
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "-"}


class RowReader:
    def __init__(
        self,
        listing: Listing,
        paths: AudioPaths,
        decimal_comma: bool = False,
        states_lengths: bool = True,
    ) -> None:
        self._listing = listing
        self._paths = paths
        self._decimal_comma = decimal_comma
        self._states_lengths = states_lengths
        self._is_in_milliseconds = lru_cache(maxsize=256)(in_milliseconds)
        self._roles = lru_cache(maxsize=256)(self._find_roles)

    def clip(self, row: Row, where: str, inside: tuple[AudioRef, str, str] | None = None) -> Clip:
        """Uses the row up. For embedded audio, `inside` is its reference, source and default id."""
        roles = self._roles(tuple(row), inside is not None)
        take = {role: row.pop(column) for role, column in roles.items()}
        own_id = as_name(take.get("id"))
        problem = None
        if inside:
            path, member, source, default_id = inside[0].path, inside[0].member, *inside[1:]
        else:
            member = None
            try:
                path, source, default_id = self._paths.resolve(written_path(take.get("audio")))
            except UnusablePath as error:
                return self._listing.unusable(str(error), where, repr((take, row)), own_id)
        try:
            offset, duration, is_span = self._span(take, roles)
        except ValueError:
            offset, duration, is_span = 0.0, None, False
            problem = "offset, end or duration is no number of seconds"
        if not _is_plain(take.get("text")):
            take["text"], problem = None, "text is a record or a list of numbers"
        named = take.get("channel")
        channel = None if named is None else _channel(named)
        if channel is None and named not in (None, ""):
            row[roles["channel"]] = named  # A broadcaster, say.
        at_least = 0.0
        if duration and not is_span and path[-5:].lower().endswith(_HIDES_A_CUT):
            at_least = _least_length(duration) if self._states_lengths else 0.0
        audio = AudioRef(path, offset, duration if is_span else None, channel, member, at_least)
        return Clip(
            own_id or default_id,
            audio,
            source_of(source, audio),
            _text(take.get("text")),
            as_name(take.get("speaker")),
            self._language(take.get("language")),
            as_name(take.get("split")) or self._listing.split,
            duration,
            None,
            problem,
            row,
        )

    def _find_roles(self, columns: tuple[str, ...], embedded: bool) -> Roles:
        return find_roles(columns, self._listing.settings.columns, embedded)

    def _language(self, value: Any) -> str:
        code = to_bcp47(as_name(value))
        return (
            code
            if is_known(code) or not is_known(self._listing.language)
            else self._listing.language
        )

    def _span(self, take: Row, roles: Roles) -> tuple[Seconds, Seconds | None, bool]:
        """A duration cuts the recording only together with an offset; alone it is a claim."""
        offset = self._seconds(take["offset"], roles["offset"]) if "offset" in take else None
        end = self._seconds(take["end"], roles["end"]) if "end" in take else None
        if end is not None:
            if end <= (offset or 0) or (offset is None and "offset" in take):
                raise ValueError
            return offset or 0.0, round(end - (offset or 0), 9), True
        try:
            stated = (
                self._seconds(take["duration"], roles["duration"]) if "duration" in take else None
            )
        except ValueError:
            if offset is not None:
                raise
            stated = None
        is_left_empty = "end" in take or (offset and take.get("duration") == "")
        if offset is not None and stated is None and is_left_empty:
            raise ValueError
        return offset or 0.0, stated or None, offset is not None  # NeMo: 0 is to the end.

    def _seconds(self, value: Any, column: str) -> Seconds | None:
        if isinstance(value, str):
            value = parse_seconds(value, self._decimal_comma)
        if value is None or value != value:
            return None
        if not isinstance(value, int | float) or not 0 <= value < 1e9:
            raise ValueError
        return value / 1000 if self._is_in_milliseconds(column) else float(value)


def _least_length(stated: Seconds) -> Seconds:
    """Tables round, and decoders differ. A very large number may be in another unit."""
    return max(0.0, 0.8 * stated - 0.5) if stated < _SURELY_SECONDS else 0.0


def parse_seconds(text: str, decimal_comma: bool = False) -> Seconds | None:
    """`1.5`, `1,5`, `1.250,5` or `0:01.5`. Anything else, even `1,500`, is a `ValueError`."""
    text = unicodedata.normalize("NFKC", text).strip()
    if text.lower() in _NO_NUMBER:
        return None
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != grouped[2]:
        text = text.replace(grouped[1], "")
    if decimal_comma or not _THOUSANDS_OR_DECIMALS.fullmatch(text):
        text = text.replace(",", ".")
    if ":" in text and (clock := _CLOCK.fullmatch(text)):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    if not math.isfinite(seconds := float(text)):
        raise ValueError(text)
    return seconds


def source_of(name: str, audio: AudioRef) -> str:
    """The file, span and channel, as a W3C media fragment: `talk.wav#t=1.5,4&channel=1`."""
    parts = []
    if audio.duration is not None:
        parts.append(f"t={audio.offset:.10g},{audio.offset + audio.duration:.10g}")
    elif audio.offset:
        parts.append(f"t={audio.offset:.10g}")
    if audio.channel is not None:
        parts.append(f"channel={audio.channel}")
    return f"{name}#{'&'.join(parts)}" if parts else name


def written_path(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("path")
    if not isinstance(value, str) or not value.strip():
        raise UnusablePath("no audio path")
    if value.rstrip().endswith("|"):
        raise UnusablePath("audio is a shell command, which is never run")
    return value


def as_name(value: Any) -> str | None:
    """An id or a label as text. Data frames turn 7 into 7.0 and a gap into NaN."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and (value != value or value.is_integer()):
        return None if value != value else str(int(value))
    return None if value is None else str(value)


def _is_plain(text: Any) -> bool:
    if isinstance(text, list):
        return all(isinstance(word, str) for word in text)
    return not isinstance(text, dict)


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value and not value.isspace() else None
    if isinstance(value, list):
        return " ".join(value) or None
    return as_name(value)


def _channel(value: Any) -> int | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    name = as_name(value) or ""
    return int(name) if re.fullmatch(r"-?\d{1,3}", name) else _CHANNEL_NAMES.get(name.lower())
