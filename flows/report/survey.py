"""One pass over the light columns of every shard: what the report plots, lists and plays."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
import pyarrow.compute as pc

from catalogs.selection.index import read_light
from catalogs.store.examples import PER_KIND, headline_score, ranks
from catalogs.store.reader import CleanedCorpus
from catalogs.store.shards import ShardFile

SAMPLE_SECONDS = 5.0
_LABELS = ["id", "speaker", "outcome", "reason", "duration"]

Place = tuple[ShardFile, int]  # A file, and the number of a row in it.


@dataclass
class Speaker:
    name: str
    clips: int = 0
    seconds: float = 0.0
    scored: int = 0
    score_sum: float = 0.0
    sample: tuple[float, Place] | None = None  # The clip that is nearest to `SAMPLE_SECONDS`.

    @property
    def score(self) -> float | None:
        return self.score_sum / self.scored if self.scored else None

    def add(self, seconds: float, score: float | None, place: Place) -> None:
        self.clips, self.seconds = self.clips + 1, self.seconds + seconds
        if score is not None:
            self.scored, self.score_sum = self.scored + 1, self.score_sum + score
        if self.sample is None or abs(seconds - SAMPLE_SECONDS) < self.sample[0]:
            self.sample = abs(seconds - SAMPLE_SECONDS), place


@dataclass
class Survey:
    score: str  # The headline score.
    values: dict[str, np.ndarray] = field(default_factory=dict)  # NaN where a clip has none.
    speakers: list[Speaker] = field(default_factory=list)  # Those with the most speech first.
    leaders: dict[str, list[Place]] = field(default_factory=dict)  # Of each kind of example.
    has_pieces: bool = False  # Of longer recordings.


def survey(corpus: CleanedCorpus) -> Survey:
    scored = corpus.run["scores"]
    found = Survey(headline_score([f"{n}_{when}" for n in scored for when in ("before", "after")]))
    numbers = ["duration", "bandwidth"]
    floats = {name for name, kind in corpus.run["columns"].items() if kind == "float64"}
    numbers += sorted(floats.difference(corpus.source_columns))
    values: dict[str, list[np.ndarray]] = defaultdict(list)
    speakers: dict[str, Speaker] = {}
    ranked: dict[str, list[tuple[float, Place]]] = defaultdict(list)
    shards, after = corpus.shards(), f"{found.score}_after"
    places = ((shard, number) for shard in shards for number in range(shard.rows))
    labels = [*_LABELS, *{f"{found.score}_before", after}.intersection(numbers)]
    for table in read_light(corpus, shards, list({*labels, *numbers, "source"})):
        for name in numbers:
            values[name].append(table[name].to_numpy())
        found.has_pieces |= bool(pc.any(pc.match_substring(table["source"], "#t=")).as_py())
        for row, place in zip(table.select(labels).to_pylist(), places, strict=False):
            for kind, rank in ranks(row, found.score).items():
                ranked[kind].append((rank, place))
            if (name := row["speaker"]) is not None:
                speaker = speakers.get(name) or speakers.setdefault(name, Speaker(name))
                speaker.add(row["duration"], row.get(after), place)
        for kind, some in ranked.items():
            ranked[kind] = heapq.nsmallest(PER_KIND, some, key=itemgetter(0))
    found.values = {name: np.concatenate(parts) for name, parts in values.items()}
    found.speakers = sorted(speakers.values(), key=lambda one: (-one.seconds, one.name))
    found.leaders = {kind: [place for _, place in some] for kind, some in ranked.items()}
    return found
