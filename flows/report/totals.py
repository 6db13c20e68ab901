"""How much audio went in, and where all of it went."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from catalogs.clip import Seconds
from catalogs.store import statistics
from catalogs.store.statistics import Fates


@dataclass(frozen=True)
class Totals:
    fates: Fates
    trimmed: Seconds  # From the edges of clips.
    cut: Seconds  # From between the pieces of long recordings.
    unmeasured: int  # Clips of an earlier release, which noted neither.

    @classmethod
    def of(cls, fates: Fates, removed: Iterable[Mapping[str, Any]]) -> "Totals":
        lines = list(removed)
        clips, trimmed, cut = (sum(n[key] for n in lines) for key in ("clips", "trimmed", "cut"))
        return cls(fates, trimmed, cut, fates.given.clips - clips)

    @property
    def source(self) -> Seconds:
        return self.fates.given.seconds + self.trimmed + self.cut


def totals(run: Mapping[str, Any]) -> Totals:
    return Totals.of(statistics.fates(run["tally"]), run.get("removed", {}).values())


def totals_by_language(run: Mapping[str, Any]) -> list[tuple[str, Totals]]:
    """The largest first."""
    removed = run.get("removed", {})
    found = [
        (language, Totals.of(fates, [removed[language]] if language in removed else []))
        for language, fates in statistics.fates_by_language(run["tally"]).items()
    ]
    return sorted(found, key=lambda item: -item[1].source)
