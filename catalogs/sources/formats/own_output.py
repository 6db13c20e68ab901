"""An output of `clean`, as the source of another run."""

from collections.abc import Iterator
from dataclasses import fields

from catalogs.audio.storage import parquet_member
from catalogs.clip import AudioRef, Clip
from catalogs.sources.source import Provenance, Source
from catalogs.store.disclosure import model_label
from catalogs.store.reader import CleanedCorpus, open_output
from catalogs.store.schema import MODEL, TEXT_ORIGIN
from configs.sources import SourceSettings

_OWN = ("id", "source", "text", "speaker", "language", "duration")
_HISTORY = ("outcome", "reason", "guard", MODEL, TEXT_ORIGIN, "bandwidth_before")


def open_own_output(location: str, description: str, settings: SourceSettings) -> Source:
    """It keeps the first corpus's credit and terms, and leaves the earlier run's scores behind."""
    corpus = open_output(location)
    known = {field.name for field in fields(Provenance)}
    facts = {name: value for name, value in corpus.run["source"].items() if name in known}
    facts.setdefault("name", location.rpartition("/")[2])
    facts["name"] = settings.name or facts["name"]
    provenance = Provenance(**facts)
    return Source(description, provenance, lambda: _read(location, corpus), settings)


def _read(location: str, corpus: CleanedCorpus) -> Iterator[Clip]:
    others, run = corpus.source_columns, corpus.run
    history = [name for name in _HISTORY if name in corpus.schema.names and name not in others]
    # Format 1 has one model for all rows, and no column for it.
    first = {MODEL: model_label(run["model"]["name"], run["model"]["digest"])}
    for shard in corpus.shards():
        for index, row in enumerate(corpus.rows([*_OWN, *history, *others], [shard])):
            yield Clip(
                row["id"],
                AudioRef(f"{location}/{shard.path}", member=parquet_member("audio", index)),
                row["source"],
                row["text"],
                row["speaker"],
                row["language"],
                shard.split,
                row["duration"],
                columns={name: row[name] for name in others},
                history=first | {name: row[name] for name in history},
            )
