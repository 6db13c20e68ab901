"""Parts of one recording, each with its words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from catalogs.clip import Clip, Seconds
from catalogs.sources.tables.rows import source_of


@dataclass(frozen=True)
class Span:
    start: Seconds
    end: Seconds
    text: str | None
    speaker: str | None = None
    problem: str | None = None


def clips_of(recording: Clip, spans: Sequence[Span]) -> list[Clip]:
    """Named as the pieces of a long recording are. A lone span keeps the recording's id."""
    clips = []
    for span in spans:
        audio = replace(
            recording.audio, offset=span.start, duration=round(span.end - span.start, 9)
        )
        problem = None if span.end > span.start else "label has no length"
        clip = replace(
            recording,
            id=f"{recording.id}_{round(span.start * 1000):08d}" if spans[1:] else recording.id,
            audio=audio,
            source=source_of(recording.source, audio),
            text=(span.text or "").strip() or None,
            speaker=span.speaker or recording.speaker,
            stated_duration=max(0.0, span.end - span.start),
            problem=span.problem or problem,
        )
        clips.append(clip)
    return clips or [recording]
