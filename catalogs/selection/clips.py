"""Which clips of an output an export takes, found without reading any audio."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from catalogs.selection.errors import SelectionError, check_known
from catalogs.sources.languages import covers
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import split_name
from catalogs.store.shards import ShardFile
from configs.exporting import ExportSettings

Row = Mapping[str, Any]
NO_TEXT = "no text"


@dataclass
class Selection:
    """The clips that pass the filters, in sum."""

    settings: ExportSettings
    needs_text: bool
    shards: list[ShardFile] = field(default_factory=list)
    clips: int = 0
    reverted: int = 0  # Of those clips, how many the guard left as they were.
    seconds: float = 0.0
    speakers: set[str | None] = field(default_factory=set)
    languages: set[str] = field(default_factory=set)
    splits: set[str] = field(default_factory=set)
    rates: set[int] = field(default_factory=set)
    gaps: set[str] = field(default_factory=set)  # Columns in which some clip has no value.
    left_out: Counter[str] = field(default_factory=Counter)

    def objection(self, row: Row) -> str | None:
        """Why the row is left out, if it is."""
        settings = self.settings
        for column, wanted in _wanted(settings).items():
            if wanted and not any(_matches(column, name, row[column]) for name in wanted):
                return f"another {column}"
        if settings.outcome not in (None, row["outcome"]):
            return "another outcome"
        if row["duration"] < (settings.min_duration or 0):
            return "too short"
        if settings.max_duration is not None and row["duration"] > settings.max_duration:
            return "too long"
        for name, least in settings.min_scores.items():
            score = row[_score_column(name)]
            if score is None:
                return f"no {name} score"
            if not score >= least:
                return f"low {name}"
        return NO_TEXT if self.needs_text and not (row["text"] or "").strip() else None

    def describe_left_out(self) -> str:
        return ", ".join(f"{reason} ({count:,})" for reason, count in self.left_out.most_common())

    def _take(self, shard: ShardFile, row: Row) -> None:
        if not self.shards or self.shards[-1] is not shard:
            self.shards.append(shard)
        self.clips += 1
        self.reverted += row["outcome"] == "original" and row["reason"] != "no_model"
        self.seconds += row["duration"]
        self.speakers.add(row["speaker"])
        self.languages.add(row["language"])
        self.splits.add(row["split"])
        self.rates.add(self.settings.sample_rate or row["sample_rate"])
        self.gaps.update(name for name, value in row.items() if value is None)


def select(corpus: CleanedCorpus, settings: ExportSettings, needs_text: bool) -> Selection:
    """Refuses a filter that names something the output lacks, and one that nothing passes."""
    scores = [name.removesuffix("_after") for name in corpus.score_columns]
    check_known("score", [name.removesuffix("_after") for name in settings.min_scores], scores)
    columns = [name for name in corpus.schema.names if name != "audio"]
    check_known("column", settings.columns, columns)

    selection = Selection(settings, needs_text)
    seen: dict[str, set[str]] = {column: set() for column in _wanted(settings)}
    for shard in corpus.shards():
        for row in _listed(corpus, shard, columns):
            for column, values in seen.items():
                values.add(row[column])
            if objection := selection.objection(row):
                selection.left_out[objection] += 1
            else:
                selection._take(shard, row)
    for column, wanted in _wanted(settings).items():
        known = [value for value in seen[column] if value]
        unmet = (name for name in wanted if not any(_matches(column, name, v) for v in known))
        check_known(column, unmet, known)
    if not selection.clips:
        fix = "Loosen the filters."
        if NO_TEXT in selection.left_out:
            fix = f"The {settings.format} format needs text: run `clean` with --transcribe."
        raise SelectionError(f"No clip is left to export: {selection.describe_left_out()}. {fix}")
    return selection


def _listed(corpus: CleanedCorpus, shard: ShardFile, columns: list[str]) -> list[Row]:
    """Checking the digest means reading the audio, so that waits unless these rows look wrong."""
    try:
        rows: list[Row] = list(corpus.rows([*columns, "split"], [shard]))
    except Exception:  # Damage can surface as nearly any error.
        corpus.checked_bytes(shard)
        raise
    if len(rows) != shard.rows or not all(_is_plausible(row, columns) for row in rows):
        corpus.checked_bytes(shard)
    return rows


def _is_plausible(row: Row, columns: list[str]) -> bool:
    return len(row) > len(columns) and None not in (row["duration"], row["language"])


def _wanted(settings: ExportSettings) -> dict[str, tuple[str, ...]]:
    return {"speaker": settings.speakers, "language": settings.languages, "split": settings.splits}


@lru_cache(maxsize=4096)
def _matches(column: str, asked: str, stored: str | None) -> bool:
    """A language or a split may be spelt in any way that `clean` takes."""
    if column == "language":
        return covers(asked, stored or "")
    return stored == (split_name(asked) if column == "split" else asked)


def _score_column(name: str) -> str:
    return name if name.endswith(("_before", "_after")) else f"{name}_after"
