"""Which clips of an output `export`, `publish`, `serve` and `tts compare` take."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from configs.loading import Names, Settings, split_names

Hours = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Included = Literal["copies", "poor", "rejected"]


class SelectionSettings(Settings):
    """An empty list lets every value through."""

    speakers: tuple[str, ...] = ()
    languages: Names = ()
    splits: Names = ()  # Of the corpus's own, as for --split.
    outcome: Literal["enhanced", "original"] | None = None
    min_duration: float | None = Field(None, ge=0, allow_inf_nan=False)
    max_duration: float | None = Field(None, gt=0)
    min_scores: dict[str, float] = Field(default_factory=dict)  # Such as {vqscore: 0.87}.
    where: str | None = None  # A condition in SQL.
    speaker_hours: Hours | None = None
    best_hours: Hours | None = None
    rank_by: str | None = None  # The score by which those two choose. None: mos_after.
    split_shares: tuple[float, ...] = ()  # As for --splits: train/validation/test, or train/test.
    split_by: Literal["speaker", "sentence"] | None = None  # None: speaker, if there are enough.
    include: Annotated[tuple[Included, ...], BeforeValidator(split_names)] = ()

    @model_validator(mode="before")
    @classmethod
    def _splits_may_be_shares(cls, values: Any) -> Any:
        """So that `splits: 98/1/1` means what the flag of that name does."""
        splits = values.get("splits") if isinstance(values, dict) else None
        if isinstance(splits, str) and "/" in splits:
            return {"split_shares": splits} | values | {"splits": ()}
        return values

    @field_validator("speakers", mode="before")  # A name may hold a comma.
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("split_shares", mode="before")
    @classmethod
    def _as_percentages(cls, value: Any) -> tuple[float, ...]:
        try:
            shares = [
                float(part) for part in (value.split("/") if isinstance(value, str) else value)
            ]
        except (TypeError, ValueError):
            shares = [math.nan]
        is_sound = len(shares) in (2, 3) and all(0 <= share < math.inf for share in shares)
        if shares and not (is_sound and shares[0]):
            raise ValueError("write train/validation/test as 98/1/1, or train/test as 95/5")
        return tuple(round(100 * share / sum(shares), 6) for share in shares)

    def choices(self) -> dict[str, Any]:
        """The settings of the selection that do not have their default."""
        names = set(SelectionSettings.model_fields)
        return self.model_dump(mode="json", include=names, exclude_defaults=True)
