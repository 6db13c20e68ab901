"""Where voice embeddings wait, beside their shard, until the whole corpus can be clustered."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from catalogs.store.folder import OutputFolder
from catalogs.store.rewriting import read_rows
from catalogs.store.run import CACHE
from catalogs.store.shards import Marker, ShardWriter
from enhancer.judges.speakers.clustering import Embeddings, Voices

_KIND = "voices"


def store(writer: ShardWriter, embeddings: Embeddings) -> None:
    if embeddings:
        vectors = pa.array(list(embeddings.values()), pa.list_(pa.float32()))
        writer.add_extra(_KIND, pa.table({"id": list(embeddings), "vector": vectors}))


def stored(folder: OutputFolder, marker: Marker) -> dict[str, np.ndarray]:
    rows = read_rows(folder, marker.extras.get(_KIND))
    return {row["id"]: np.array(row["vector"], np.float32) for row in rows}


def are_waiting(marker: Marker) -> bool:
    return _KIND in marker.extras


def without_embeddings(marker: Marker) -> Marker:
    return replace(marker, extras={k: file for k, file in marker.extras.items() if k != _KIND})


def learn(folder: OutputFolder, recipe: str, markers: Sequence[Marker], similarity: float) -> None:
    """Add the voices of the shards that wait for names to those already known."""
    known = _known(folder, recipe)
    known.learn((stored(folder, marker) for marker in markers if are_waiting(marker)), similarity)
    folder.write(_path(recipe), known.to_bytes())


def names(folder: OutputFolder, recipe: str, marker: Marker) -> dict[str, str]:
    return _known(folder, recipe).name(stored(folder, marker)) if are_waiting(marker) else {}


def _known(folder: OutputFolder, recipe: str) -> Voices:
    return Voices.load(folder.read(_path(recipe)) if folder.exists(_path(recipe)) else None)


def _path(recipe: str) -> str:
    return f"{CACHE}/{recipe}/voices.npz"
