"""What a run of `clean` tells its user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from catalogs.pages.markdown import fenced
from catalogs.store.planner import Changes
from catalogs.store.statistics import amounts, fates, score_title
from catalogs.wording import counted, spell_time

_REASONS = 4


@dataclass(frozen=True)
class Summary:
    output: str
    description: str
    model: str
    changes: Changes
    pruned: bool
    shards_cleaned: int  # By this run.
    seconds: float
    tally: list[dict[str, Any]]  # This and `scores` are of the whole output, as in run.json.
    scores: dict[str, Any]
    report: str
    shards_updated: int = 0  # Their rows were kept, and given what they lacked.
    outdated: int = 0  # Clips that earlier weights or steps made.
    mended: Sequence[str] = ()  # The output's files that were found damaged or missing.
    profile: Mapping[str, Any] = field(default_factory=dict)  # As in run.json.
    published: object = None

    @property
    def kept(self) -> int:
        return fates(self.tally).kept.clips

    def text(self) -> str:
        total = fates(self.tally)
        lines = [
            ("Source", self.description),
            ("This run", self._this_run()),
            (
                "Enhanced",
                f"{counted(total.enhanced.clips)} ({total.enhanced.time}), by {self.model}",
            ),
            ("Original", f"{counted(total.original.clips)}{self.reasons('original')}"),
            ("Dropped", f"{counted(total.dropped.clips)}{self.reasons('dropped')}"),
            *((score_title(name), _change(score)) for name, score in self.scores.items()),
            *([("Found", self._found())] if self._found() else []),
            *([("Outdated", self._outdated())] if self.outdated else []),
            *([("Mended", self._mended())] if self.mended else []),
            ("Dataset", self.output),
            ("Report", self.report),
            *([("Hub", str(self.published))] if self.published else []),
        ]
        return "\n".join(f"{label:<9} {value}" for label, value in lines)

    def markdown(self) -> str:
        return fenced(self.text(), "text")

    def reasons(self, outcome: str) -> str:
        found = [
            f"{amount.clips:,} {reason}"
            for (kind, reason), amount in amounts(self.tally, "outcome", "reason").items()
            if kind == outcome and reason
        ]
        more = ", and others" if len(found) > _REASONS else ""
        return f": {', '.join(found[:_REASONS])}{more}" if found else ""

    def _found(self) -> str:
        kinds = {
            "copies": "duplicating an earlier one",
            "music": "with music",
            "overlap": "with overlapping voices",
        }
        found = (kind for kind in kinds if kind in self.profile)
        return ", ".join(f"{counted(self.profile[kind]['clips'])} {kinds[kind]}" for kind in found)

    def _outdated(self) -> str:
        return (
            f"{counted(self.outdated)}, made by earlier weights or steps; "
            "--redo brings them up to date"
        )

    def _mended(self) -> str:
        others = f" and {counted(len(self.mended) - 1, 'other file')}" if self.mended[1:] else ""
        return f"{self.mended[0]}{others}, found damaged or missing"

    def _this_run(self) -> str:
        changes = self.changes
        absent = "removed" if self.pruned else "not in the source now but kept (--prune removes)"
        counts = {
            "new": changes.new,
            "changed": changes.changed,
            "as before": changes.unchanged,
            absent: changes.absent,
        }
        clips = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        work = f"{counted(self.shards_cleaned, 'shard')} cleaned"
        if self.shards_updated:
            work += f" and {self.shards_updated:,} updated without enhancing"
        return f"clips: {clips}; {work} in {spell_time(self.seconds)}"


def _change(score: dict[str, Any]) -> str:
    return f"{score['before']:.3f} before, {score['after']:.3f} after, on {counted(score['clips'])}"
