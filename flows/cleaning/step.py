"""What a step is: the record that it is given, what it declares, and the models that it shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Generic, Self, TypeVar

import numpy as np

from catalogs.audio.samples import Waveform
from catalogs.clip import AudioRef, Clip, Seconds
from catalogs.store.schema import Dropped, Kept
from configs.cleaning import CleanSettings

M = TypeVar("M")


def _no_audio() -> Waveform:
    return np.zeros(0, np.float32)


@dataclass(eq=False)
class AudioClip:
    """A clip with its audio. Each step fills in more of it, and at the end it becomes a row."""

    id: str
    audio: AudioRef
    source: str
    text: str | None = None
    speaker: str | None = None
    language: str = "und"
    split: str = "train"
    columns: dict[str, Any] = field(default_factory=dict)  # The source's, and those of the steps.
    problem: str | None = None  # `code` or `code: detail`. It drops the clip from further steps.
    history: dict[str, Any] | None = None  # What an earlier `clean` did to it, by column.

    waveform: Waveform = field(default_factory=_no_audio)  # As the steps so far have left it.
    sample_rate: int = 1
    # The source's audio and the enhancer's, both at the rate at which the enhancer works.
    original: Waveform = field(default_factory=_no_audio)
    enhanced: Waveform = field(default_factory=_no_audio)
    original_rate: int = 1
    flac: bytes = b""  # The audio as it is stored.

    heard: str | None = None  # The recogniser's reading of the original, where one was made.
    mismatch: float | None = None  # `cer`, unless the recogniser is what falls short.
    outcome: str = "enhanced"
    reason: str | None = None  # Why the original is kept.
    guard: str | None = None
    audio_fingerprint: bytes | None = None  # Of the original, to find its copies by.
    voice: np.ndarray | None = None  # An embedding, where the speaker is yet to be named.

    @classmethod
    def listed(cls, clip: Clip, columns: dict[str, Any]) -> Self:
        labels = clip.text, clip.speaker, clip.language, clip.split
        return cls(clip.id, clip.audio, clip.source, *labels, columns, clip.problem, clip.history)

    @property
    def duration(self) -> Seconds:
        return len(self.waveform) / self.sample_rate

    def kept(self) -> Kept:
        columns = dict(self.columns)
        return Kept(
            id=self.id,
            audio=self.flac,
            duration=self.duration,
            sample_rate=self.sample_rate,
            source=self.source,
            text=self.text,
            speaker=self.speaker,
            language=self.language,
            split=self.split,
            bandwidth=columns.pop("bandwidth", None),
            outcome=self.outcome,
            reason=self.reason,
            guard=self.guard,
            columns=columns,
        )

    def dropped(self) -> Dropped:
        """Its duration is the source's, or the stored audio's once there is any."""
        code, _, detail = (self.problem or "").partition(": ")
        seconds = len(self.original) / self.original_rate or self.audio.duration
        seconds = self.duration if self.flac else seconds
        return Dropped(self.id, self.source, code, detail or None, self.language, seconds)


@dataclass(frozen=True)
class Model(Generic[M]):
    """`fetch` downloads it in the coordinator, and `load` runs once in each worker."""

    load: Callable[["Models"], M]
    fetch: Callable[[CleanSettings], object] = lambda settings: None


class Models:
    """A worker's models, each loaded when it is first asked for."""

    def __init__(self, settings: CleanSettings) -> None:
        self.settings = settings
        self._loaded: dict[Model[Any], Any] = {}

    def __getitem__(self, model: Model[M]) -> M:
        if model not in self._loaded:
            self._loaded[model] = model.load(self)
        return self._loaded[model]


class Step:
    """One thing that is done to each clip. Its file imports heavy libraries only where it runs."""

    name: str
    # Raise it with any change that alters rows, a constant or a setting's default included.
    version: str = "1"
    columns: Mapping[str, str] = MappingProxyType({})  # Their types, as in `schema.ColumnTypes`.
    models: Sequence[Model[Any]] = ()

    def __init__(self, settings: CleanSettings) -> None:
        self.settings = settings

    @property
    def is_wanted(self) -> bool:
        return True

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        """Change the clips in place. They are a few minutes of audio, and none has a problem."""
        raise NotImplementedError


class Measurement(Step):
    """A step that only fills in its columns, and so can also run alone on stored rows.

    It may read the labels and `waveform`, and `original` if it says that it needs the source.
    """

    needs_source = False
    reads_columns = False  # If so, it runs again when a measurement before it changes or goes.


def rounded(value: float | None, digits: int) -> float | None:
    """Further digits would only tell one processor from another."""
    return None if value is None else round(float(value), digits)
