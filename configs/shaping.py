"""How recordings are cut, labelled, finished and filtered on their way to a TTS dataset."""

from pathlib import PurePath
from typing import Any, Self

from pydantic import Field, model_validator

from configs.loading import Names, Settings


class SegmentSettings(Settings):
    """Cutting long recordings. Times are in seconds."""

    above: float | None = Field(60.0, gt=0)  # Longer recordings are cut. None: never cut.
    shortest: float = Field(2.0, gt=0)  # Shorter speech joins a neighbour, where one is near.
    longest: float = Field(20.0, ge=2, le=600)
    pause: float = Field(0.5, gt=0)  # Without a text to go by, a pause this long ends a clip.
    sentence_ends: bool = True  # With `transcribe`, listen for them rather than go by the pauses.
    margin: float = Field(0.2, ge=0, le=1)  # Of the pause, kept on each side of the speech.
    max_mismatch: float = Field(0.3, ge=0, le=1)  # Character error rate of a span against its text.
    # Listen for the words of captions, rather than trust their times. None: under the full guard.
    check_captions: bool | None = None

    @model_validator(mode="after")
    def _lengths_leave_room(self) -> Self:
        if self.shortest * 2 > self.longest:
            raise ValueError("segment.longest must be at least twice segment.shortest")
        return self


class SpeakerSettings(Settings):
    """Naming the speakers that the source leaves out, and checking those that it names."""

    cluster: bool = False
    like: Names = ()  # Samples, whose file names go to the voices like them. It implies `cluster`.
    verify: bool = False
    model: str | None = None  # None: the output's, or else the best that can be had.
    turn_model: str = "pyannote"  # Or an ONNX file of it.
    similarity: float | None = Field(None, gt=0, lt=1)  # None: the speaker model's own threshold.

    @model_validator(mode="before")
    @classmethod
    def _samples_need_voices(cls, values: Any) -> Any:
        has_samples = isinstance(values, dict) and values.get("like")
        return values | {"cluster": True} if has_samples else values

    @property
    def needs_voices(self) -> bool:
        return self.cluster or self.verify

    def embeds(self, speaker: str | None) -> bool:
        """Whether a clip of this speaker, or of none, needs an embedding."""
        return self.verify if speaker else self.cluster


def sample_name(path: str) -> str:
    return PurePath(path).stem


class OutputSettings(Settings):
    """What is done to the audio that is stored, whether enhanced or reverted."""

    sample_rate: int | None = Field(None, ge=8_000, le=192_000)
    loudness: float | None = Field(None, ge=-60, le=-5)  # LUFS.
    trim: bool = False
    trim_margin: float = Field(0.1, ge=0)  # Seconds of silence left at each edge.


class FilterSettings(Settings):
    """Limits on the stored clip. One that is outside them is dropped, with its reason."""

    min_duration: float | None = Field(None, ge=0)
    max_duration: float | None = Field(None, gt=0)
    min_bandwidth: float | None = Field(None, ge=0)  # Hz.
    min_vqscore: float | None = Field(None, ge=0, le=1)
    min_dnsmos: float | None = Field(None, ge=1, le=5)
    max_mismatch: float | None = Field(None, ge=0)  # Character error rate against the transcript.
    require_text: bool = False

    @model_validator(mode="after")
    def _durations_are_in_order(self) -> Self:
        if self.max_duration is not None and (self.min_duration or 0) > self.max_duration:
            raise ValueError("filters.min_duration is above filters.max_duration")
        return self
