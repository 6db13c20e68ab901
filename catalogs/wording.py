"""Counts and durations as people read them."""

from catalogs.clip import Seconds


def counted(number: int, noun: str = "clip") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def spell_time(seconds: Seconds) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    if seconds >= 60:
        return f"{seconds / 60:.1f} min"
    return f"{round(seconds, 1 if seconds < 10 else None):g} s"


def spell_share(part: float, whole: float) -> str:
    """Never 0% for something, nor 100% for less than all."""
    percent = 100 * part / whole if whole else 0.0
    if 1e-9 < percent < 0.05:
        return "<0.1%"
    return ">99.9%" if 99.95 <= percent < 100 - 1e-9 else f"{percent:.1f}%"
