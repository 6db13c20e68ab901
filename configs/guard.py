"""When to keep the original of a clip. tests/benchmarks/guard shows what the limits catch."""

from typing import Literal

from pydantic import Field

from configs.judges import RecogniserSettings
from configs.loading import Settings


class GuardSettings(Settings):
    mode: Literal["full", "signal", "off"] = "full"
    recogniser: RecogniserSettings = RecogniserSettings()
    speaker_model: str | None = None  # The speaker check runs only where one is named.
    dnsmos_per_hour: float = Field(default=12, ge=0)  # Clips sampled from each hour of audio.

    max_missing: float = Field(default=0.1, gt=0)  # Seconds of speech gone from any half second.
    max_silenced: float = Field(default=0.15, gt=0)  # Seconds of laughter gone from any 1.5 s.
    max_dulling: float = Field(default=9.0, gt=0)  # dB lost from the top of the clear speech.
    max_added: float = Field(default=0.2, gt=0)  # Share of any 0.4 s that holds another sound.
    max_mended: float = Field(default=1.0, ge=0)  # Seconds of harm that the original may replace.
    max_quality_fall: float = Field(default=0.025, ge=0)  # In VQScore.
    min_similarity: float | None = Field(default=None, gt=0, lt=1)  # None: from the speaker model.
    doubt: float = Field(default=0.1, ge=0)  # Share of a limit from which Whisper listens.
    max_cer_rise: float = Field(default=0.05, ge=0)  # Against the transcript.
    max_cer_change: float = Field(default=0.15, ge=0)  # Against the reading of the original.
