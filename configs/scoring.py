"""Which metrics `score` computes, and with which models."""

import difflib

from pydantic import Field, PositiveInt, field_validator

from configs.judges import DEFAULT_SPEAKER_MODEL, RecogniserSettings
from configs.loading import Settings, split_names
from configs.models import Device
from configs.sources import SourceSettings

# Those that need no download, and that keep up with several times real time on one core.
QUICK = ("dnsmos", "vqscore", "pesq", "estoi", "sdr", "si_sdr", "mcd", "lsd")
METRICS = (
    *QUICK[:2],
    "distill_mos",
    "nisqa",
    "utmos",
    *QUICK[2:],
    "speechbertscore",
    "lps",
    "spksim",
    "cacc",
)


class ScoreSettings(Settings):
    metrics: tuple[str, ...] = ("quick",)  # Names, `quick` or `all`.
    source: SourceSettings = SourceSettings()
    reference: SourceSettings = SourceSettings()
    sample: PositiveInt | None = None  # Score only so many clips, spread over the whole corpus.
    workers: PositiveInt | None = None
    device: Device = "auto"

    recogniser: RecogniserSettings = RecogniserSettings()
    speaker_model: str = DEFAULT_SPEAKER_MODEL
    phoneme_model: str = "facebook/wav2vec2-lv-60-espeak-cv-ft"
    speechbert_model: str = "utter-project/mHuBERT-147"
    speechbert_layer: int = Field(default=8, ge=0)

    @field_validator("metrics", mode="before")
    @classmethod
    def _split_and_check(cls, value: object) -> object:
        listed = split_names(value)
        if not isinstance(listed, list | tuple):
            return value
        names = [str(name).strip().lower().replace("-", "_") for name in listed]
        known = ("quick", "all", *METRICS)
        for name in names or [""]:
            if name not in known:
                near = difflib.get_close_matches(name, known, n=1)
                advice = f"The nearest is {near[0]}" if near else f"Choose from {', '.join(known)}"
                raise ValueError(f"'{name}' is not a metric. {advice}")
        return names
