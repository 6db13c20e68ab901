"""Where voice embeddings wait, beside their shard, until the whole corpus can be compared."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.ledger import CACHE
from catalogs.store.rewriting import read_rows
from catalogs.store.shards import Marker, ShardWriter
from enhancer.judges.speakers.clustering import Embeddings, Voices
from enhancer.judges.speakers.verification import NamedSpeakers
from flows.cleaning.job import Job
from flows.cleaning.steps.embed_voice import SIMILARITY, WRONG_SPEAKER

Known = TypeVar("Known", Voices, NamedSpeakers)

_KIND = "voices"
_FILES = {Voices: "voices", NamedSpeakers: "named-speakers"}
# On the way from strangers' similarity (0) to the model's threshold (1).
STRAY = 0.85  # Above it, a clip or two that fit nowhere go to the nearest voice.
ANOTHER_PERSON = 0.75  # Under it, a clip is not of its named speaker.


@dataclass(frozen=True)
class Voiceprint:
    vector: np.ndarray
    speaker: str | None  # As the source names it.


def store(writer: ShardWriter, prints: Mapping[str, Voiceprint]) -> None:
    if prints:
        vectors = pa.array([one.vector for one in prints.values()], pa.list_(pa.float32()))
        speakers = pa.array([one.speaker or None for one in prints.values()], pa.string())
        table = pa.table({"id": list(prints), "vector": vectors, "speaker": speakers})
        writer.add_extra(_KIND, table)


def stored(folder: OutputFolder, marker: Marker) -> dict[str, Voiceprint]:
    return {
        row["id"]: Voiceprint(np.array(row["vector"], np.float32), row.get("speaker"))
        for row in read_rows(folder, marker.extras.get(_KIND))
    }


def are_waiting(marker: Marker) -> bool:
    return _KIND in marker.extras


def without_embeddings(marker: Marker) -> Marker:
    return replace(marker, extras={k: file for k, file in marker.extras.items() if k != _KIND})


def learn(job: Job, markers: Sequence[Marker]) -> list[str]:
    """Add the voices of the waiting shards to those known. Returns what the user should be told."""
    folder, settings = OutputFolder(job.output), job.settings.speakers
    if not (job.voices and (waiting := [marker for marker in markers if are_waiting(marker)])):
        return []
    if settings.verify:
        speakers = _known(NamedSpeakers, job)
        for marker in waiting:
            named = {id_: one for id_, one in stored(folder, marker).items() if one.speaker}
            vectors = {id_: one.vector for id_, one in named.items()}
            speakers.learn(vectors, {id_: str(one.speaker) for id_, one in named.items()})
        _save(speakers, job)
    if not settings.cluster:
        return []
    known, limit = _known(Voices, job), _limit(job)
    groups = (_unnamed(stored(folder, marker), job) for marker in waiting)
    known.learn(groups, limit, None if settings.similarity else job.voices.scale.between(STRAY))
    _save(known, job)
    best: dict[str, float] = {}
    for name, vector in _samples(job):
        best[name] = max(best.get(name, -1.0), known.similarities(vector).max(initial=-1.0))
    return [
        f"No voice is like the sample {name}: the nearest has {value:.2f}, and needs {limit:g}."
        for name, value in best.items()
        if value < limit and len(known)
    ]


def labels(job: Job, marker: Marker) -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """By id, the names of the shard's unnamed speakers, and the columns of its named ones."""
    prints = stored(OutputFolder(job.output), marker)
    names, columns = {}, {}
    if unnamed := _unnamed(prints, job):
        names = _known(Voices, job).name(unnamed, _samples(job), _limit(job))
    if job.voices and len(unnamed) < len(prints):
        speakers, least = _known(NamedSpeakers, job), job.voices.scale.between(ANOTHER_PERSON)
        for id_, one in prints.items():
            if one.speaker and (value := speakers.similarity(one.vector, one.speaker)) is not None:
                columns[id_] = {SIMILARITY: round(min(value, 1.0), 3), WRONG_SPEAKER: value < least}
    return names, columns


def _limit(job: Job) -> float:
    assert job.voices
    return job.settings.speakers.similarity or job.voices.scale.threshold


def _unnamed(prints: Mapping[str, Voiceprint], job: Job) -> Embeddings:
    return {id_: _as_compared(one.vector, job) for id_, one in prints.items() if not one.speaker}


def _samples(job: Job) -> list[tuple[str, np.ndarray]]:
    samples = job.voices.samples if job.voices else ()
    return [(name, _as_compared(np.array(vector, np.float32), job)) for name, vector in samples]


def _as_compared(vector: np.ndarray, job: Job) -> np.ndarray:
    """A user's own `speakers.similarity` is a plain cosine, with no allowance for length."""
    return vector / np.linalg.norm(vector) if job.settings.speakers.similarity else vector


def _known(kind: type[Known], job: Job) -> Known:
    folder = OutputFolder(job.output)
    paths = [path for path in _paths(kind, job) if folder.exists(path)]
    for content in map(folder.read, paths):
        with contextlib.suppress(
            zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError
        ):
            if zipfile.ZipFile(io.BytesIO(content)).testzip() is None:
                return kind.load(content)
    if paths:
        raise OutputError(
            f"{paths[0]} of {folder} is damaged, so new clips cannot be matched with its speakers. "
            "Delete it and clean everything again, with --redo."
        )
    return kind.load(None)


def _save(known: Voices | NamedSpeakers, job: Job) -> None:
    for path in _paths(type(known), job):
        OutputFolder(job.output).write(path, known.to_bytes())


def _paths(kind: type, job: Job) -> tuple[str, str]:
    """Two copies: without them, new speakers would get the names of old ones."""
    stem = f"{CACHE}/{job.recipe}/{_FILES[kind]}"
    return f"{stem}.npz", f"{stem}-copy.npz"
