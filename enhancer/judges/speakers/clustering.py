"""Names for missing speakers, by clustering voice embeddings across a whole corpus."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from configs.errors import SpeechwashError

FORMAT_VERSION = 1
_BATCH = 2_000  # Clips that are compared with one another; the rest is linear.

Embeddings = Mapping[str, np.ndarray]  # By clip id.


class Voices:
    """The voices met so far. A voice keeps its number as the corpus grows.

    Each is the sum of its clips' unit vectors and their count. The product of two means is the
    average cosine between their clips, so average linkage needs no clip kept in memory.
    """

    def __init__(self, sums: np.ndarray, counts: np.ndarray, learnt: Iterable[str]) -> None:
        self._sums, self._counts, self._learnt = sums, counts, set(learnt)

    def __len__(self) -> int:
        return len(self._counts)

    @classmethod
    def load(cls, content: bytes | None) -> Self:
        if content is None:
            return cls(np.zeros((0, 0), np.float32), np.zeros(0, np.float32), ())
        arrays = _arrays(content)
        return cls(arrays["sums"], arrays["counts"], arrays["learnt"].tolist())

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        learnt = np.array(sorted(self._learnt), "U16")
        np.savez(file, version=FORMAT_VERSION, sums=self._sums, counts=self._counts, learnt=learnt)
        return file.getvalue()

    def learn(self, groups: Iterable[Embeddings], similarity: float) -> None:
        """Take in clips. A group that was taken in before, by a run that then died, is skipped."""
        settled = len(self)
        for vectors in self._new_batches(groups):
            self._absorb(*_cluster(vectors, similarity), similarity)
        # The new voices are numbered by how much they speak, so that a host comes before guests.
        order = np.r_[:settled, settled + np.argsort(-self._counts[settled:], kind="stable")]
        self._sums, self._counts = self._sums[order], self._counts[order]

    def name(self, embeddings: Embeddings) -> dict[str, str]:
        """The nearest voice to each clip, which `learn` has seen."""
        if not embeddings:
            return {}
        # By direction alone: the mean of a big voice is short, and would lose clips to a stray one.
        vectors = np.array(list(embeddings.values()), np.float32)
        nearest, _ = self._nearest(vectors, np.linalg.norm(self._sums, axis=1))
        return {id_: f"voice_{n + 1:04d}" for id_, n in zip(embeddings, nearest, strict=True)}

    def _new_batches(self, groups: Iterable[Embeddings]) -> Iterator[np.ndarray]:
        waiting: list[np.ndarray] = []
        for embeddings in groups:
            digest = hashlib.blake2b(digest_size=8)
            for id_, vector in embeddings.items():
                digest.update(id_.encode() + np.asarray(vector, np.float32).tobytes())
            if digest.hexdigest() not in self._learnt:
                self._learnt.add(digest.hexdigest())
                waiting.extend(embeddings.values())
            while len(waiting) >= _BATCH:
                yield np.array(waiting[:_BATCH], np.float32)
                del waiting[:_BATCH]
        if waiting:
            yield np.array(waiting, np.float32)

    def _absorb(self, sums: np.ndarray, counts: np.ndarray, similarity: float) -> None:
        if not len(self):
            self._sums, self._counts = sums, counts
            return
        nearest, closeness = self._nearest(sums / counts[:, None], self._counts)
        known = closeness >= similarity
        np.add.at(self._sums, nearest[known], sums[known])
        np.add.at(self._counts, nearest[known], counts[known])
        self._sums = np.concatenate([self._sums, sums[~known]])
        self._counts = np.concatenate([self._counts, counts[~known]])

    def _nearest(self, means: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest, closeness = np.empty(len(means), int), np.empty(len(means))
        for start in range(0, len(means), 256):  # Bounds the table, however many voices there are.
            part = slice(start, start + 256)
            table = means[part] @ self._sums.T / scales
            nearest[part], closeness[part] = table.argmax(axis=1), table.max(axis=1)
        return nearest, closeness


def _cluster(vectors: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """The sums and counts of the clusters that average linkage finds among unit vectors."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    labels = np.zeros(1, int)
    if len(vectors) > 1:
        distances = squareform(np.maximum(1 - vectors @ vectors.T, 0), checks=False)
        labels = fcluster(linkage(distances, "average"), 1 - similarity, "distance") - 1
    sums = np.zeros((labels.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors)
    return sums, np.bincount(labels).astype(np.float32)


def _arrays(content: bytes) -> Mapping[str, np.ndarray]:
    arrays = np.load(io.BytesIO(content))
    if arrays["version"] != FORMAT_VERSION:
        raise SpeechwashError(
            f"The stored voices have format version {arrays['version']}. "
            "Upgrade speechwash, or start again with --redo."
        )
    return arrays
