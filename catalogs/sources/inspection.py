"""What a source holds, found without a model and in seconds."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from catalogs.audio.decode import probe, stream_audio
from catalogs.audio.recording import EMPTY, MISSING, UnreadableAudio
from catalogs.audio.storage import is_url
from catalogs.clip import Clip, Seconds
from catalogs.sources.disk_map import DiskMap
from catalogs.sources.listing import on_open
from catalogs.sources.paths import is_audio, printable, real_paths
from catalogs.sources.source import Source
from catalogs.sources.tree import Folder

FIRST_ROWS = 5
EXAMPLES = 3
_PASSED_OVER_EXAMPLES = 10
_LONGEST_DECODED: Seconds = 120.0
_SLOWEST = 6  # A network or a slow disk takes no CPU, and may take this many times as long.
_ONE_IN = 1000  # Once time is short, the headers that are still read.


@dataclass(frozen=True)
class Patience:
    """The seconds that each kind of work may take. Infinite: it is done for every clip."""

    listing: float = 10.0  # Of CPU, so that a busy machine gives the same counts.
    decoding: float = 1.5
    headers: float = 2.0
    always_decoded: int = 50  # Clips: on a busy machine, loading a decoder takes all that time.


THOROUGH = Patience(math.inf, math.inf, math.inf)


@dataclass
class Amount:
    clips: int = 0
    seconds: Seconds = 0.0


@dataclass
class Examples:
    count: int = 0
    names: list[str] = field(default_factory=list)

    def add(self, name: str, most: int = EXAMPLES) -> None:
        self.count += 1
        if len(self.names) < most:
            self.names.append(name)


@dataclass
class Inspection:
    first: list[Clip] = field(default_factory=list)
    amounts: dict[tuple[str, str, str | None], Amount] = field(default_factory=dict)
    without_text: int = 0
    unreadable: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))
    passed_over: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))
    checks: Counter[str] = field(default_factory=Counter)  # Clips, by how closely they were seen.
    without_length: int = 0
    is_whole: bool = True  # Whether the listing came to its end.

    def by(self, label: str) -> dict[str | None, Amount]:
        """The readable clips by `language`, `split` or `speaker`, the longest first."""
        at = ("language", "split", "speaker").index(label)
        totals: dict[str | None, Amount] = defaultdict(Amount)
        for labels, amount in self.amounts.items():
            totals[labels[at]].clips += amount.clips
            totals[labels[at]].seconds += amount.seconds
        return dict(sorted(totals.items(), key=lambda item: (-item[1].seconds, -item[1].clips)))


def inspect_source(source: Source, folder: str | None, patience: Patience) -> Inspection:
    """`folder` is where to look for files that were passed over, if the source is one."""
    found, used = Inspection(), _UsedFiles()
    checker = _Checker(patience, found.checks)
    deadline = time.monotonic() + patience.listing * _SLOWEST
    cpu_deadline = time.process_time() + patience.listing
    with _telling(used.add):
        for clip in source.clips():
            if folder:
                used.add(clip.audio.path)
                used.add(clip.captions or "")
            _count(clip, checker, found)
            if time.monotonic() > deadline or time.process_time() > cpu_deadline:
                found.is_whole = False
                break
    if folder and found.is_whole and not source.settings.limit:
        for path, label in _files_in(Folder(folder, "", source.settings)):
            if path not in used:
                kind = "audio" if is_audio(label) else "other"
                found.passed_over[kind].add(label, _PASSED_OVER_EXAMPLES)
    return found


def _count(clip: Clip, checker: "_Checker", found: Inspection) -> None:
    if len(found.first) < FIRST_ROWS:
        found.first.append(clip)
    try:
        if clip.problem:
            raise UnreadableAudio(clip.problem)
        seconds = checker.length(clip)
    except UnreadableAudio as error:
        found.unreadable[error.reason].add(clip.source)
        return
    labels = clip.language, clip.split, clip.speaker
    amount = found.amounts.get(labels) or found.amounts.setdefault(labels, Amount())
    amount.clips += 1
    amount.seconds += seconds or 0.0
    found.without_length += seconds is None
    found.without_text += not (clip.text or clip.captions)


class _Checker:
    """Decodes clips while there is time, then reads their headers, then only looks for them."""

    def __init__(self, patience: Patience, checks: Counter[str]) -> None:
        self._left = {"decoded": patience.decoding, "header": patience.headers}
        self._is_thorough, self._always_decoded = patience == THOROUGH, patience.always_decoded
        self._checks, self._seen = checks, 0
        self._bytes, self._seconds = Counter[str](), defaultdict[str, float](float)

    def length(self, clip: Clip) -> Seconds | None:
        audio = clip.audio
        stated = audio.duration or clip.stated_duration
        if is_url(audio.path):
            if self._is_thorough:
                return self._opened(clip, "decoded")
            self._checks["remote"] += 1
            return stated
        try:
            size = os.stat(audio.path).st_size  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise UnreadableAudio(MISSING) from None
        except OSError:
            return self._opened(clip, "header")  # Which names the cause.
        if not size:
            raise UnreadableAudio(EMPTY)
        # Inside an archive a clip has no size at hand, and is taken to be like the others.
        kind, size = audio.path[-4:].lower(), 1 if audio.member else size
        self._seen += 1
        is_early = self._seen <= self._always_decoded
        how = "decoded" if is_early or self._left["decoded"] > 0 else "header"
        is_sampled = not stated and (not self._bytes[kind] or not self._seen % _ONE_IN)
        if self._left[how] <= 0 and not is_early and not is_sampled:
            self._checks["size"] += 1
            return stated or size * self._seconds[kind] / self._bytes[kind]
        seconds = self._opened(clip, how)
        if seconds and audio.duration is None:
            self._bytes[kind] += size
            self._seconds[kind] += seconds
        return seconds or stated

    def _opened(self, clip: Clip, how: str) -> Seconds | None:
        started = time.monotonic()
        try:
            seconds = probe(clip.audio).duration
            if how == "decoded" and (self._is_thorough or (seconds or 0) <= _LONGEST_DECODED):
                rate, blocks = stream_audio(clip.audio)
                seconds = sum(map(len, blocks)) / rate
                self._checks["decoded"] += 1
            else:
                self._checks["header"] += 1
            return seconds
        finally:
            self._left[how] -= time.monotonic() - started


class _UsedFiles:
    def __init__(self) -> None:
        self._paths, self._real = DiskMap(), real_paths()

    def add(self, path: str) -> None:
        if path:
            self._paths.add(printable(self._real(path)))

    def __contains__(self, path: str) -> bool:
        return printable(self._real(path)) in self._paths


@contextmanager
def _telling(listener: Callable[[str], None]) -> Iterator[None]:
    token = on_open.set(listener)
    try:
        yield
    finally:
        on_open.reset(token)


def _files_in(root: Folder) -> Iterator[tuple[str, str]]:
    for folder in root.walk():
        for names in (folder.others(), folder.audio()):
            yield from ((f"{folder.path}/{n}", folder.label + printable(n)) for n in names)
