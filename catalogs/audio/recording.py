"""What the decoders have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from catalogs.audio.samples import Frames
from catalogs.clip import AudioRef, Seconds
from configs.errors import SpeechwashError

AUDIO_SUFFIXES = frozenset(
    f".{name}"
    for names in (
        "wav wave flac ogg oga opus mp3 aif aiff aifc au caf w64 rf64 sph",
        "m4a m4b mp4 aac webm mka mkv mov wma g722",
    )
    for name in names.split()
)


# Decodes the files that a Lhotse cut is made of, to `[channels, samples]` and the rate.
ChannelReader = Callable[[AudioRef], tuple[np.ndarray, int]]


class UnreadableAudio(SpeechwashError):
    """`reason` is a few fixed words without a path, so that it can be counted and published."""

    def __init__(self, reason: str, name: str = "the audio") -> None:
        super().__init__(reason, name)
        self.reason = reason
        self.name = name

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


SEEK_FROM: Seconds = 2.0  # Nearer the start, compressed audio is decoded from the start.

MISSING = "missing audio file"
EMPTY = "empty audio"
TRUNCATED = "truncated audio file"
UNDECODABLE = "not audio, or damaged"


@dataclass(frozen=True)
class AudioInfo:
    """What a header says. Only decoding gives the true length."""

    rate: int
    channels: int
    duration: Seconds | None
    bits: int = 16  # Per sample; 16 for lossy formats.


class Recording(Protocol):
    """An open file."""

    info: AudioInfo
    seeks_again: bool  # Whether to keep it open for another span: it has built an index.

    def is_surely_longer(self, seconds: Seconds) -> bool:
        """Without decoding. A header that only estimates the length is not taken at its word."""

    def measure(self, enough: Seconds) -> Seconds | None:
        """The length without decoding. Where that means counting packets, it stops at `enough`."""

    def frames(self, start: int, count: int | None) -> Iterator[Frames]:
        """Decode from sample `start`: at least `count` samples, if there are that many."""

    def close(self) -> None: ...
