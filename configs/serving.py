"""The corpora that `speechwash serve` keeps clean, and when."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from configs.loading import Settings

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_LONGEST_INTERVAL = timedelta(days=3660)


def _interval(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhd])", value.strip().lower())
    if not parts or not float(parts[1]):
        raise ValueError("write a number above 0 and a unit, as in 30s, 15m, 6h or 1d")
    unit = timedelta(**{_UNITS[parts[2]]: 1})
    if float(parts[1]) > _LONGEST_INTERVAL / unit:
        raise ValueError("write an interval of at most ten years")
    return float(parts[1]) * unit


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("no such time zone; write one as in Europe/Amsterdam") from None
    return name


class ScheduledCorpus(Settings):
    source: str
    output: str
    cron: str | None = None
    every: Annotated[timedelta, BeforeValidator(_interval), Field(le=_LONGEST_INTERVAL)] | None = (
        None
    )
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"  # Of `cron`.
    config: str | None = None  # A preset or a file, as for `clean --config`.
    settings: dict[str, Any] = {}  # Those of `clean`, laid over `config`.

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("give it either `cron` or `every`")
        return self


class ServeSettings(Settings):
    corpora: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], ScheduledCorpus] = Field(min_length=1)
    at_once: PositiveInt = 1  # Corpora cleaned at the same time. Each run takes every core.
    port: int = Field(4200, ge=0, le=65535)  # Of the local server. 0: any free one.
    poll_seconds: float = Field(10, gt=0)
