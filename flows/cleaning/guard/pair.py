"""What the guard is given, and what it answers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# A check abstains where it cannot tell, and is skipped where an earlier one has settled the clip.
Status = Literal["passed", "failed", "abstained", "skipped"]
Scores = dict[str, float | None]
SCORE_NAMES = ("vqscore", "dnsmos")


@dataclass(frozen=True)
class Pair:
    id: str
    original: np.ndarray
    enhanced: np.ndarray
    rate: int
    text: str | None = None
    language: str = "und"
    heard: str | None = None  # The recogniser's reading of the original, where one was made.

    @property
    def seconds(self) -> float:
        return len(self.original) / self.rate


@dataclass(frozen=True)
class Finding:
    status: Status
    reason: str | None = None  # Of a failure, as "code: detail".

    @staticmethod
    def of(harmed: bool, reason: str) -> "Finding":
        return Finding("failed", reason) if harmed else Finding("passed")


ABSTAINED, SKIPPED = Finding("abstained"), Finding("skipped")


@dataclass(frozen=True)
class Verdict:
    reason: str | None  # Why the original is kept. None: the enhanced audio is.
    checks: dict[str, Status]
    before: Scores
    after: Scores  # Of the audio that is kept.

    @property
    def outcome(self) -> Literal["enhanced", "original"]:
        return "original" if self.reason else "enhanced"

    @property
    def summary(self) -> str:
        return " ".join(f"{name}={status}" for name, status in self.checks.items())
