"""Settings of `speechwash export`."""

from typing import Any, Literal, get_args

from pydantic import Field, model_validator

from configs.loading import Names
from configs.selection import SelectionSettings

Format = Literal["nemo", "lhotse", "ljspeech", "piper", "audiofolder"]


class ExportSettings(SelectionSettings):
    """What to write, and which clips."""

    format: Format
    sample_rate: int | None = Field(None, ge=8_000, le=192_000)  # None: as stored.
    columns: Names = ()  # The source's other columns to carry, where the format has room.
    overwrite: bool = False  # Replace a different or edited export. Never any other folder.

    @model_validator(mode="before")
    @classmethod
    def _has_a_format(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.keys() <= cls.model_fields.keys() - {"format"}:
            raise ValueError(f"Choose --format: {', '.join(get_args(Format))}")
        return values
