"""The pretrained models that listen to audio on our behalf."""

from pydantic import Field

from configs.loading import Settings

DEFAULT_SPEAKER_MODEL = "resemblyzer"


class RecogniserSettings(Settings):
    model: str = "openai/whisper-base"  # Any Whisper in the transformers layout: Hub id or folder.
    revision: str | None = None
    batch_size: int = Field(default=8, ge=1)  # Clips that are decoded together.
