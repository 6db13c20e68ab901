"""Where voice embeddings wait, beside their shard, until the whole corpus can be clustered."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.ledger import CACHE
from catalogs.store.rewriting import read_rows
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
    for path in _paths(recipe):
        folder.write(path, known.to_bytes())


def names(folder: OutputFolder, recipe: str, marker: Marker) -> dict[str, str]:
    return _known(folder, recipe).name(stored(folder, marker)) if are_waiting(marker) else {}


def _known(folder: OutputFolder, recipe: str) -> Voices:
    paths = [path for path in _paths(recipe) if folder.exists(path)]
    for content in map(folder.read, paths):
        with contextlib.suppress(
            zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError
        ):
            if zipfile.ZipFile(io.BytesIO(content)).testzip() is None:
                return Voices.load(content)
    if paths:
        raise OutputError(
            f"{paths[0]} of {folder} is damaged, so new clips cannot be matched with its speakers. "
            "Delete it and clean everything again, with --redo."
        )
    return Voices.load(None)


def _paths(recipe: str) -> tuple[str, str]:
    """Two copies: without them, new speakers would get the names of old ones."""
    return f"{CACHE}/{recipe}/voices.npz", f"{CACHE}/{recipe}/voices-copy.npz"
