"""Text with times on each line: Audacity's labels, TIMIT's sentences, and tables of segments."""

import re
from contextlib import suppress
from dataclasses import replace

from catalogs.audio.recording import UnreadableAudio
from catalogs.clip import Clip, Seconds
from catalogs.sources.formats.beside.spans import Span, clips_of
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import without_suffix
from catalogs.sources.tables.cells import DELIMITERS, first_rows, is_sentence, loose_cells, mostly
from catalogs.sources.tables.delimited import delimited_rows, find_header
from catalogs.sources.tables.json_rows import BadRow
from catalogs.sources.tables.roles import find_roles, in_milliseconds, setting
from catalogs.sources.tables.rows import Row, as_name, parse_seconds

_CLOCK = r"(?:\d+:)?\d+:\d\d(?:[.,]\d+)?"
_ANY = rf"{_CLOCK}|\d+(?:[.,]\d+)?(?:[eE][-+]\d\d)?"
_POINT = rf"{_CLOCK}|\d+\.\d+"
_LABELS = [
    re.compile(rf"\s*({_ANY}) *([\t|;]) *({_ANY}) *(?:\2(.*))?"),
    re.compile(rf"\s*({_POINT})(,) *({_POINT}), *(.*)"),
    re.compile(rf"\s*({_POINT}|\d+,\d{{6}})( +)({_POINT}|\d+,\d{{6}}) +(.*)"),
    re.compile(rf"\s*\[({_ANY})s? *(-*>|-|,) *({_ANY})s?\]:?(.*)"),  # As Whisper prints them.
]
_STAMPED = re.compile(rf"\s*(?:[\[(]{_CLOCK}|\d+:\d\d:\d\d|{_CLOCK}\s*$|\d+\.\d{{6}}\t)")
_HAS_TIME = re.compile(r"^\s*\d|[\t|;,]\s*\d")
_QUOTED = re.compile(r'"[\d.,:]+"([\t|;,])')
_TIMIT = re.compile(r"(\d{1,9})[\s|;]+(\d{4,9})[\s|;]+(\S.*)")
_TIMIT_RATE = 16_000
_LEAST_SAMPLES = 3200
_SAME_LENGTH: Seconds = 0.1
_SURELY_MILLISECONDS = 100
_NOT_UNDERSTOOD = "transcript has times that are not understood"


def timed_clips(clip: Clip, text: str) -> list[Clip] | None:
    """None for a text that has no times."""
    if not any(map(str.isdigit, text[:200])):
        return None
    # Audacity may put a label's frequencies on a line of their own.
    lines = [line for line in text.split("\n") if line.strip(DELIMITERS + " ") and line[0] != "\\"]
    spans = list(map(_label, lines))
    if mostly(spans):
        first = next(index for index, span in enumerate(spans) if span)  # Below any title.
        if all(spans[first:]) and not any(map(_HAS_TIME.search, lines[:first])):
            return clips_of(clip, list(filter(None, spans)))
        return [replace(clip, problem=_NOT_UNDERSTOOD)]
    if 3 * sum(bool(_STAMPED.match(line)) for line in lines) >= len(lines) > 0:
        return [replace(clip, problem=_NOT_UNDERSTOOD)]
    return _in_samples(clip, lines)


def _label(line: str) -> Span | None:
    if quoted := _QUOTED.match(line):
        line = "\t".join(loose_cells(line, quoted[1]))
    for pattern in _LABELS:
        if (found := pattern.fullmatch(line)) and not _are_samples(found[1], found[3]):
            start, end = (parse_seconds(found[at], decimal_comma=True) or 0.0 for at in (1, 3))
            text = (found[4] or "").strip().rstrip("\t;")
            if found[2] in ",;" and text.startswith('"'):
                text = loose_cells(text, found[2])[0]
            return Span(start, end, text)
    return None


def _are_samples(start: str, end: str) -> bool:
    return start.isdecimal() and end.isdecimal() and int(end) - int(start) >= _LEAST_SAMPLES


def _in_samples(clip: Clip, lines: list[str]) -> list[Clip] | None:
    """TIMIT's `0 46797 She had...`. In `1990 2000 were good years` the numbers are too close."""
    rows = [found for line in lines if (found := _TIMIT.fullmatch(line.strip()))]
    if not rows or len(rows) < len(lines):
        return None
    if not mostly(int(row[2]) - int(row[1]) >= _LEAST_SAMPLES for row in rows):
        return None
    from catalogs.audio.decode import probe

    rate, length = _TIMIT_RATE, 0.0
    with suppress(UnreadableAudio):
        info = probe(clip.audio)
        rate, length = info.rate, info.duration or 0.0
    last = int(rows[-1][2])
    if abs(last / _TIMIT_RATE - length) < _SAME_LENGTH:  # A resampled copy keeps the old counts.
        rate = _TIMIT_RATE
    elif last / 1000 < length + _SAME_LENGTH:  # They may as well be milliseconds.
        return [replace(clip, problem=_NOT_UNDERSTOOD)]
    if speaker := re.search(r"(?:^|/)DR\d/(\w{5})/[^/]+$", clip.source, re.IGNORECASE):
        clip = replace(clip, speaker=speaker[1])
    if len(rows) == 1 and int(rows[0][1]) == 0 and abs(last / rate - length) < _SAME_LENGTH:
        return [replace(clip, text=rows[0][3])]
    return clips_of(clip, [Span(int(row[1]) / rate, int(row[2]) / rate, row[3]) for row in rows])


def table_clips(clip: Clip, listing: Listing, text: str) -> list[Clip] | None:
    """`talk.csv` beside `talk.wav`. None where it holds no words, as a table of pitches."""
    lines = text.split("\n", 50)[:50]
    header = find_header(listing, lines)
    roles = find_roles(header.columns, listing.settings.columns) if header else {}
    if header is None or "text" not in roles:
        cells = (cell for line in lines[1:] or lines for cell in re.split("[\t|;,]", line))
        if not any(map(is_sentence, cells)):
            return None
        if header is None and _label(lines[0]):
            return timed_clips(clip, text)
        raise SourceError(
            f"No column of {listing.label} is known to hold the text. It starts:"
            f"{first_rows(lines)}Give it the header start,end,text, or name the column: "
            f"--set source.columns.text=NAME. To pass over it: --set source.ignore={listing.name}"
        )
    rows = [row for _, row in delimited_rows(listing, header)]
    if any(isinstance(row, BadRow) for row in rows):
        return [replace(clip, problem="its table has a row with more cells than columns")]
    return segment_clips(clip, listing, [row for row in rows if isinstance(row, dict)])


def segment_clips(clip: Clip, listing: Listing, rows: list[Row]) -> list[Clip]:
    """From rows that have a text, and times if there are several."""
    roles = find_roles({name: None for row in rows for name in row}, listing.settings.columns)
    values = {role: [row.get(name) for row in rows] for role, name in roles.items()}
    files = {without_suffix(str(file).replace("\\", "/")) for file in values.get("audio", ())}
    if len(files) > 1:
        raise SourceError(
            f"{listing.label} is named after one audio file, but lists several. Rename it."
        )
    texts, speakers, languages = (
        list(map(as_name, values.get(role, [None] * len(rows))))
        for role in ("text", "speaker", "language")
    )
    if len(set(languages)) == 1 and languages[0]:
        clip = replace(clip, language=languages[0])
    if "offset" not in roles or not ("end" in roles or "duration" in roles):
        if len(rows) > 1:
            raise SourceError(
                f"Where the rows of {listing.label} start and end is not known. It starts:"
                f"{first_rows(listing.lines())}For times in seconds, add: "
                f"--set {setting('offset', 'NAME')} --set {setting('end', 'NAME')}"
            )
        return [replace(clip, text=texts[0], speaker=speakers[0] or clip.speaker) if rows else clip]
    second = "end" if "end" in roles else "duration"
    try:
        starts, ends = (_seconds(roles[role], values[role]) for role in ("offset", second))
    except ValueError:
        return [replace(clip, problem=_NOT_UNDERSTOOD)]
    if second == "duration":
        ends = [start + length for start, length in zip(starts, ends, strict=True)]
    times = list(zip(starts, ends, strict=True))
    # Whisper's own TSV counts in milliseconds, and does not say so.
    is_whispers = list(rows[0]) == ["start", "end", "text"] and listing.name.endswith(".tsv")
    if is_whispers and mostly(b - a >= _SURELY_MILLISECONDS and b.is_integer() for a, b in times):
        times = [(start / 1000, end / 1000) for start, end in times]
    labels = zip(times, texts, speakers, strict=True)
    return clips_of(clip, [Span(*span, text, speaker) for span, text, speaker in labels])


def _seconds(column: str, values: list[object]) -> list[Seconds]:
    found = [parse_seconds(str(value)) for value in values]
    if any(seconds is None or seconds < 0 for seconds in found):
        raise ValueError
    return [(seconds or 0.0) / (1000 if in_milliseconds(column) else 1) for seconds in found]
