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
