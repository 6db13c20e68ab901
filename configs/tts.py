"""Settings of the TTS experiment. The defaults are the `small` preset."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from configs.judges import DEFAULT_SPEAKER_MODEL, RecogniserSettings
from configs.loading import Settings
from configs.models import Device
from configs.selection import SelectionSettings
from configs.sources import SourceSettings


class DataSettings(Settings):
    test_clips: PositiveInt = 100  # For each language.
    max_test_share: float = Field(default=0.2, gt=0, lt=1)  # Where a corpus has no test split.
    max_train_clips: PositiveInt | None = None  # For each language.
    min_seconds: NonNegativeFloat = 0.1
    max_seconds: float = Field(default=20.0, gt=0, le=60)
    own_context: bool = False  # A speaker's only clip serves as its own context, and is kept.
    seed: NonNegativeInt = 0


class CodecSettings(Settings):
    kind: Literal["mimi", "nemo"] = "mimi"
    model: str = "kyutai/mimi"  # A Hub id, a folder (Mimi) or a .nemo file.
    codebooks: int = Field(default=8, ge=1, le=32)  # Mimi only: a NeMo codec has a fixed number.


class ModelSettings(Settings):
    checkpoint: str | None = None  # A .nemo file or Hub id to start from; it brings its own shape.
    width: PositiveInt = 128
    heads: PositiveInt = 4
    encoder_layers: PositiveInt = 2
    decoder_layers: PositiveInt = 3
    context_layers: NonNegativeInt = 0  # With none, the context goes straight to the decoder.
    decoder_kernel: PositiveInt = 1
    local_width: PositiveInt = 128
    dropout: float = Field(default=0.1, ge=0, lt=1)
    context_seconds: float = Field(default=2.0, gt=0, le=15)
    embeddings_from_codec: bool = True

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class TrainingSettings(Settings):
    steps: PositiveInt = 8_000
    batch_size: PositiveInt = 16
    accumulate: PositiveInt = 1  # Batches in a step.
    learning_rate: PositiveFloat = 2e-3
    prior_fades_from: float = Field(default=0.2, ge=0, le=1)  # Shares of `steps`.
    prior_ends_at: float = Field(default=0.5, ge=0, le=1)
    alignment_loss: NonNegativeFloat = 0.002
    unconditional_share: float = Field(default=0.1, ge=0, lt=1)  # Guidance needs some.
    join: PositiveInt = 1  # Above 1, an example is up to this many clips of one speaker in a row.


class SynthesisSettings(Settings):
    runs: PositiveInt = 10
    guidance: float = Field(default=1.0, ge=1)  # The scale of classifier-free guidance; 1 is none.
    temperature: NonNegativeFloat = 0.6  # 0 is greedy.
    top_k: PositiveInt = 80
    attention_prior: bool = False
    max_stretch: PositiveFloat = 2.0  # Speech is cut at this times the real clip, plus a second.
    batch_size: PositiveInt = 32


class JudgeRecogniser(RecogniserSettings):
    model: str = "openai/whisper-small"


class JudgeSettings(Settings):
    recogniser: JudgeRecogniser = JudgeRecogniser()
    vocabulary: tuple[str, ...] | None = None  # Holds the recogniser to these words.
    speaker_model: str | None = DEFAULT_SPEAKER_MODEL


class TtsSettings(Settings):
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0,), min_length=1)  # A model an arm each.
    device: Device = "auto"
    source: SourceSettings = SourceSettings()  # For corpora whose cleaning left no record.
    selection: SelectionSettings = SelectionSettings()  # Of the clips of an output of `clean`.
    data: DataSettings = DataSettings()
    codec: CodecSettings = CodecSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    synthesis: SynthesisSettings = SynthesisSettings()
    judges: JudgeSettings = JudgeSettings()

    @model_validator(mode="after")
    def _is_a_sound_experiment(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("Each of seeds must differ")
        if self.synthesis.guidance > 1 and not self.training.unconditional_share:
            raise ValueError("synthesis.guidance needs training.unconditional_share above 0")
        if self.synthesis.runs > 1 and not self.synthesis.temperature:
            raise ValueError("At temperature 0 every run is the same: set synthesis.runs=1")
        return self
