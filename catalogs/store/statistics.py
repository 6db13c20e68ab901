"""The sums that the dataset card and the report both state, from the tally in run.json."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from catalogs.clip import Seconds
from catalogs.wording import spell_time

FEWEST_SAMPLED = 10
HEADLINE = "mos"


@dataclass(frozen=True)
class Amount:
    clips: int = 0
    seconds: Seconds = 0.0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.clips + other.clips, self.seconds + other.seconds)

    @property
    def time(self) -> str:
        return spell_time(self.seconds)


@dataclass(frozen=True)
class Fates:
    """What became of a set of clips."""

    enhanced: Amount
    original: Amount
    dropped: Amount

    @property
    def kept(self) -> Amount:
        return self.enhanced + self.original

    @property
    def given(self) -> Amount:
        return self.kept + self.dropped


Tally = Iterable[Mapping[str, Any]]


def score_title(name: str) -> str:
    return {"mos": "MOS", "vqscore": "VQScore", "dnsmos": "DNSMOS"}.get(name, name)


def telling_scores(run: Mapping[str, Any]) -> dict[str, Any]:
    """The scores of run.json, the headline first, without means over a handful of clips."""
    fewest = max(1, min(FEWEST_SAMPLED, fates(run["tally"]).kept.clips / 2))
    scores = sorted(run["scores"].items(), key=lambda item: item[0] != HEADLINE)
    return {name: score for name, score in scores if score["clips"] >= fewest}


def enhanced_by(run: Mapping[str, Any]) -> str:
    """The run's model. Rows that it only took over were enhanced by the models that they name."""
    earlier = {label.rpartition("@")[0] for label in run.get("models", ())} - {""}
    name = run["model"]["name"]
    return ", ".join(sorted(earlier)) if earlier and name == "none" else name


def amounts(tally: Tally, *keys: str) -> dict[tuple[Any, ...], Amount]:
    """The tally summed over everything but `keys`, the largest first."""
    sums: dict[tuple[Any, ...], Amount] = defaultdict(Amount)
    for line in tally:
        sums[tuple(line[key] for key in keys)] += Amount(line["clips"], line["seconds"])
    return dict(sorted(sums.items(), key=lambda item: (-item[1].clips, str(item[0]))))


def fates(tally: Tally) -> Fates:
    sums = amounts(tally, "outcome")
    return Fates(*(sums.get((name,), Amount()) for name in ("enhanced", "original", "dropped")))


def fates_by_language(tally: Tally) -> dict[str, Fates]:
    lines = defaultdict(list)
    for line in tally:
        lines[line["language"]].append(line)
    return {language: fates(lines[language]) for language in sorted(lines)}
