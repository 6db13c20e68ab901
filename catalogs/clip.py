"""The one record that travels through cleaning."""

from dataclasses import dataclass, field
from typing import Any

Seconds = float
LONGEST_CLIP: Seconds = 600.0  # As stored, after any cutting.


@dataclass(frozen=True)
class AudioRef:
    """Where a clip's audio lies. Plain values only, so that it can be stored as JSON."""

    path: str
    offset: Seconds = 0.0
    duration: Seconds | None = None  # None: to the end. Set only where a span is cut out.
    channel: int | None = None  # None: all of them, mixed to mono.
    member: str | None = None  # A tar member, a Parquet row, or a cut for Lhotse to render.
    at_least: Seconds = 0.0  # A whole file that is shorter was cut short, as its corpus knows.


@dataclass(frozen=True)
class Clip:
    """A light record that points at audio."""

    id: str
    audio: AudioRef
    source: str  # For people, and safe to publish: relative to the corpus, never a local path.
    text: str | None = None
    speaker: str | None = None
    language: str = "und"
    split: str = "train"
    stated_duration: Seconds | None = None  # What the corpus claims; a hint for planning.
    captions: str | None = None  # Path of an SRT or VTT file that times `text`.
    problem: str | None = None  # Known at listing: the clip is dropped with this reason.
    columns: dict[str, Any] = field(default_factory=dict)  # The source's other columns.
    captions_encoding: str = "utf-8"
    history: dict[str, Any] | None = None  # What an earlier `clean` did to it, by column.

    def placed(self, language: str, split: str) -> "Clip":
        """As `dataclasses.replace`, which would take a fifth of a listing's time."""
        copy = object.__new__(Clip)
        vars(copy).update(vars(self), language=language, split=split)
        return copy
