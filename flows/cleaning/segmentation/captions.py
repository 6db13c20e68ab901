"""SRT and WebVTT files: what is said, when and by whom."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from catalogs.audio.storage import open_file
from catalogs.clip import Seconds
from catalogs.sources.listing import LONGEST_TEXT
from configs.errors import SpeechwashError
from flows.cleaning.segmentation.spoken import INVISIBLE, spoken_words

_TIME = r"(?:(\d+):)?(\d{1,2}):(\d{1,2})(?:[.,](\d{1,3}))?"
_TIMING = re.compile(rf"{_TIME}\s*-+>\s*{_TIME}(?:\s.*)?")
_MEANT_AS_TIMING = re.compile(r"\d+:\d+:\d+[.,:]\d|.*\d\s*-->\s*\d+:")
_VOICE = re.compile(r"<v(?:\.[^\s>]+)*\s+([^>]+)>")
_MARKUP = re.compile(
    r"<rt>.*?</rt>|</?(?:[bcisuv]|font|lang|ruby)(?:[.\s][^>]*)?>|<[\d:.]+>|\{\\[^}]*\}", re.I
)
_NAMED = re.compile(r"([^:.,!?\n]{1,40}):\s+(.*)", re.S)


class CaptionsError(SpeechwashError):
    """The file is not SRT or WebVTT."""


@dataclass(frozen=True)
class Cue:
    start: Seconds
    end: Seconds
    text: str
    speaker: str | None = None


def read_captions(path: str, encoding: str = "utf-8-sig") -> list[Cue]:
    """The spoken words, in order of time, without markup or descriptions of sounds."""
    try:
        with open_file(path) as file:
            data = file.read(LONGEST_TEXT + 1)
        if len(data) > LONGEST_TEXT:
            raise CaptionsError("their file is longer than 16 MB")
        content = INVISIBLE.sub("", data.decode(encoding))
    except FileNotFoundError:
        raise CaptionsError("their file is missing") from None
    except PermissionError:
        raise CaptionsError("no permission to read their file") from None
    except UnicodeError:
        raise CaptionsError("save them as UTF-8, or set source.encoding") from None
    cues = [cue for block in _blocks(content) for cue in _cues(*block)]
    if not cues:
        raise CaptionsError("they hold no timed text")
    return _with_named_speakers(_unrolled(sorted(cues, key=lambda cue: cue.start)))


def _blocks(content: str) -> Iterator[tuple[Seconds, Seconds, list[str]]]:
    lines = [line.strip(" \t\u00a0\x1a") for line in re.split(r"\r*\n|\r", content)]
    timings = []
    for number, line in enumerate(lines):
        if match := _TIMING.fullmatch(line):
            start, end = _seconds(*match.groups()[:4]), _seconds(*match.groups()[4:])
            if end < start:
                raise CaptionsError(f"the cue on line {number + 1} ends before it starts")
            timings.append((number, start, end))
        elif _MEANT_AS_TIMING.match(line):
            raise CaptionsError(f"line {number + 1} is not like 00:01:02,500 --> 00:01:04,000")
    is_vtt = content.lstrip(" \r\n").startswith("WEBVTT")
    limits = [number for number, *_ in timings[1:]] + [len(lines)]
    for (number, start, end), limit in zip(timings, limits, strict=False):
        yield start, end, _payload(lines[number + 1 : limit], is_vtt, limit < len(lines))


def _payload(lines: list[str], is_vtt: bool, has_next: bool) -> list[str]:
    """What lies between two timings, less the next cue's name or number and any comments."""
    paragraphs = [list(run) for filled, run in itertools.groupby(lines, bool) if filled]
    if is_vtt:
        if has_next and len(lines) > 1 and lines[-1] and not lines[-2] and len(paragraphs) > 1:
            paragraphs.pop()
        if not paragraphs or (not lines[0] and paragraphs[0][0].split()[:1] == ["NOTE"]):
            return []
        return paragraphs[0]
    text = [line for paragraph in paragraphs for line in paragraph]
    is_numbered = text and text[-1].isdigit() and (lines[-1] or len(paragraphs) > 1)
    return text[:-1] if has_next and is_numbered else text


def _cues(start: Seconds, end: Seconds, lines: list[str]) -> Iterator[Cue]:
    """One for each voice in the block."""
    unnamed, *rest = _VOICE.split("\n".join(lines))
    for speaker, marked_up in [(None, unnamed), *zip(rest[::2], rest[1::2], strict=True)]:
        text = spoken_words(html.unescape(_MARKUP.sub("", marked_up)))
        if any(letter.isalnum() for letter in text):
            yield Cue(start, end, text, speaker and html.unescape(speaker.strip()))


def _unrolled(cues: list[Cue]) -> list[Cue]:
    """Automatic captions scroll: each line is shown again above the next, with 10 ms between."""
    if sum(cue.end - cue.start < 0.02 for cue in cues) * 4 < len(cues):
        return cues
    fresh, shown = [], None
    for cue in cues:
        lines = cue.text.split("\n")
        new = lines[1:] if lines[0] == shown else lines
        if new:
            fresh.append(replace(cue, text="\n".join(new)))
        shown = lines[-1]
    return fresh


def _with_named_speakers(cues: list[Cue]) -> list[Cue]:
    """Meeting and podcast tools write `Name: words`. One colon alone is only punctuation."""
    matches = [_NAMED.fullmatch(cue.text) for cue in cues]
    names = Counter(match[1] for match in matches if match)
    is_usual = names.total() * 2 > len(cues)
    if not (matches[0] or is_usual) or max(names.values()) < 2:
        return cues
    named, speaker = [], None
    for cue, match in zip(cues, matches, strict=True):
        if match and (names[match[1]] > 1 or is_usual):
            speaker, cue = match[1], replace(cue, text=match[2])
        named.append(replace(cue, speaker=cue.speaker or speaker))
    return named


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> Seconds:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
