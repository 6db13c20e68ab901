"""The report's histograms and its table of speakers, read from the shards' light columns."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from catalogs.pages.plots import histogram
from catalogs.store.reader import CleanedCorpus
from catalogs.store.statistics import score_title
from catalogs.wording import counted

MAX_SHARDS = 2000  # Over 300 hours: enough for a histogram, at a cost that no longer grows.
MAX_SPEAKERS = 12


@dataclass(frozen=True)
class Speaker:
    name: str
    clips: int
    seconds: float
    score: float | None


@dataclass(frozen=True)
class Survey:
    clips: int  # Fewer than were kept where only some shards were read.
    scores: list[Markup]
    shapes: list[Markup]
    speakers: list[Speaker]  # Those with the most speech.
    speaker_count: int


def survey(corpus: CleanedCorpus) -> Survey:
    shards = corpus.shards()
    if not shards:
        return Survey(0, [], [], [], 0)
    names = [name for name, score in corpus.run["scores"].items() if score["clips"]]
    columns = ["duration", "bandwidth", "speaker", *corpus.score_columns]
    chosen = shards[:: math.ceil(len(shards) / MAX_SHARDS)]
    table = pa.concat_tables(corpus.table(shard, columns) for shard in chosen)
    speakers = _speakers(table) if len(chosen) == len(shards) else []
    return Survey(
        clips=table.num_rows,
        scores=[_before_and_after(table, name) for name in names],
        shapes=[
            histogram({"Clips": _values(table, "duration")}, "Duration, seconds"),
            histogram({"Clips": _values(table, "bandwidth") / 1000}, "Bandwidth, kHz"),
        ],
        speakers=speakers[:MAX_SPEAKERS],
        speaker_count=len(speakers),
    )


def _values(table: pa.Table, column: str) -> np.ndarray:
    return np.asarray(table[column].cast(pa.float64()).to_numpy())


def _before_and_after(table: pa.Table, name: str) -> Markup:
    before, after = _values(table, f"{name}_before"), _values(table, f"{name}_after")
    both = np.isfinite(before) & np.isfinite(after)
    title = f"{score_title(name)}, {counted(int(both.sum()))}"
    return histogram({"Before": before[both], "After": after[both]}, title)


def _speakers(table: pa.Table) -> list[Speaker]:
    sums = [("duration", "count"), ("duration", "sum")]
    if "vqscore_after" in table.column_names and table["vqscore_after"].type == pa.float64():
        sums.append(("vqscore_after", "mean"))
    speakers = [
        Speaker(
            row["speaker"],
            row["duration_count"],
            row["duration_sum"],
            row.get("vqscore_after_mean"),
        )
        for row in table.group_by("speaker", use_threads=False).aggregate(sums).to_pylist()
        if row["speaker"] is not None
    ]
    return sorted(speakers, key=lambda speaker: (-speaker.seconds, speaker.name))
