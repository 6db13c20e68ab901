"""Whether a table's times cut its files, judged from its first rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from catalogs.audio.recording import UnreadableAudio
from catalogs.audio.storage import is_url
from catalogs.clip import Clip, Seconds
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.tables.cells import first_rows
from catalogs.sources.tables.roles import Roles, setting
from catalogs.sources.tables.rows import Row, parse_seconds

_STARTS = re.compile(r"start|begin|onset|^(from|t0|in)$", re.IGNORECASE)
_ENDS = re.compile(r"(?<![a-z])(end|stop|finish|until|len|dur)|^(to|t1|out)$", re.IGNORECASE)
_FILES_PROBED = 3
_SAME_LENGTH: Seconds = 0.1


def check_times(listing: Listing, roles: Roles, head: Sequence[Row], lines: Iterable[str]) -> None:
    """Refuses a table that cuts up files by columns which are not understood."""
    chosen = listing.settings.columns
    is_complete = "offset" in roles and ("end" in roles or "duration" in roles)
    if is_complete or not head or "" in (chosen.offset, chosen.end):
        return
    spare = [name for name in head[0] if name not in roles.values() and _is_time(head[0][name])]
    start = roles.get("offset") or next(filter(_STARTS.search, spare), None)
    end = roles.get("end") or next(filter(_ENDS.search, spare), None)
    has_times = bool(start or end or spare[1:])
    if not (start and end) and not (has_times and _has_several_texts(roles, head)):
        return
    unnamed = (name for name in spare if name not in (start, end))
    start, end = start or next(unnamed, "NAME"), end or next(unnamed, "NAME")
    raise SourceError(
        f"{listing.label} seems to list parts of recordings, but where they start and end is not "
        f"known. It starts:{first_rows(lines)}For times in seconds, add: "
        f"--set {setting('offset', start)} --set {setting('end', end)}\n"
        "If each row is a whole file, add: --set source.columns.offset= --set source.columns.end="
    )


def _is_time(value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, int | float) and not isinstance(value, bool)
    try:
        return parse_seconds(value, decimal_comma=True) is not None
    except ValueError:
        return bool(re.fullmatch(r"\d[\d:.,;]* ?m?s?", value))


def _has_several_texts(roles: Roles, head: Sequence[Row]) -> bool:
    """Most files have: a few rows that repeat by mistake are no segments."""
    texts: dict[str, set[str]] = defaultdict(set)
    for row in head:
        file = repr([row.get(roles.get(role, "")) for role in ("audio", "channel")])
        texts[file].add(repr(row.get(roles.get("text", ""))))
    return 2 * sum(len(said) for said in texts.values() if len(said) > 1) > len(head)


def are_cut_already(clips: Sequence[Clip]) -> bool:
    """Whether each file is just as long as its span, so that the times say where it came from."""
    paths = [clip.audio.path for clip in clips]
    if len(set(paths)) < len(paths) or any(map(is_url, paths)):
        return False
    spans = [clip for clip in clips if clip.audio.offset > 2 * _SAME_LENGTH][:_FILES_PROBED]
    if not spans:
        return False
    from catalogs.audio.decode import probe

    with suppress(UnreadableAudio):
        return all(
            abs((probe(clip.audio.path).duration or -1) - (clip.audio.duration or 0)) < _SAME_LENGTH
            for clip in spans
        )
    return False
