"""What the guard is given, and what it answers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from catalogs.clip import Seconds

# A check abstains where it cannot tell, and is skipped where an earlier one has settled the clip.
Status = Literal["passed", "failed", "mended", "abstained", "skipped"]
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


ABSTAINED, SKIPPED, MENDED = Finding("abstained"), Finding("skipped"), Finding("mended")


@dataclass(frozen=True)
class Mended:
    """The enhanced take, with the original in some spans."""

    waveform: np.ndarray
    spans: list[tuple[Seconds, Seconds]]


@dataclass(frozen=True)
class Verdict:
    reason: str | None  # Why the original is kept. None: the enhanced audio is.
    checks: dict[str, Status]
    before: Scores
    after: Scores  # Of the audio that is kept.
    mended: Mended | None = None  # If so, this is kept.

    @property
    def outcome(self) -> Literal["enhanced", "original"]:
        return "original" if self.reason else "enhanced"

    @property
    def summary(self) -> str:
        parts = [f"{name}={status}" for name, status in self.checks.items()]
        if self.mended:
            parts.append("spans=" + ",".join(f"{a:.2f}-{b:.2f}" for a, b in self.mended.spans))
        return " ".join(parts)
