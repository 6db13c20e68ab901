"""Names for missing speakers, by clustering voice embeddings across a whole corpus."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from configs.errors import SpeechwashError

FORMAT_VERSION = 1
_BATCH = 2_000  # Clips that are compared with one another; the rest is linear.
_STRAY_CLIPS, _STEADY_CLIPS = 2, 5

Embeddings = Mapping[str, np.ndarray]  # By clip id.


class Voices:
    """The voices met so far. A voice keeps its number as the corpus grows.

    Each is the sum of its clips' embeddings and their count. The product of two means is the
    average similarity between their clips, so average linkage needs no clip kept in memory.
    """

    def __init__(self, sums: np.ndarray, counts: np.ndarray, learnt: Iterable[str]) -> None:
        self._sums, self._counts, self._learnt = sums, counts, set(learnt)

    def __len__(self) -> int:
        return len(self._counts)

    @classmethod
    def load(cls, content: bytes | None) -> Self:
        if content is None:
            return cls(np.zeros((0, 0), np.float32), np.zeros(0, np.float32), ())
        arrays = stored_arrays(content, FORMAT_VERSION)
        return cls(arrays["sums"], arrays["counts"], arrays["learnt"].tolist())

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        learnt = np.array(sorted(self._learnt), "U16")
        np.savez(file, version=FORMAT_VERSION, sums=self._sums, counts=self._counts, learnt=learnt)
        return file.getvalue()

    def learn(
        self, groups: Iterable[Embeddings], similarity: float, for_strays: float | None = None
    ) -> None:
        """Take in clips. A group that was taken in before, by a run that then died, is skipped.

        A new voice of a clip or two joins a steady one whose similarity reaches `for_strays`.
        """
        settled = len(self)
        for vectors in self._new_batches(groups):
            self._absorb(*_cluster(vectors, similarity), similarity)
        if for_strays is not None:
            self._take_in_strays(settled, for_strays)
        # The new voices are numbered by how much they speak, so that a host comes before guests.
        order = np.r_[:settled, settled + np.argsort(-self._counts[settled:], kind="stable")]
        self._sums, self._counts = self._sums[order], self._counts[order]

    def similarities(self, vector: np.ndarray) -> np.ndarray:
        """The average over each voice's clips."""
        return self._sums @ vector / self._counts if len(self) else np.zeros(0)

    def name(
        self,
        embeddings: Embeddings,
        samples: Sequence[tuple[str, np.ndarray]] = (),
        similarity: float = 1.0,
    ) -> dict[str, str]:
        """The nearest voice to each clip, which `learn` has seen.

        A voice takes the name of the sample that is most like it, if that reaches `similarity`.
        """
        if not embeddings:
            return {}
        # By direction alone: the mean of a big voice is short, and would lose clips to a stray one.
        vectors = np.array(list(embeddings.values()), np.float32)
        nearest, _ = self._nearest(vectors, np.linalg.norm(self._sums, axis=1))
        names = {n: f"voice_{n + 1:04d}" for n in set(nearest)}
        if samples:
            table = np.array([self.similarities(vector) for _, vector in samples])
            liked = np.flatnonzero(table.max(axis=0) >= similarity)
            names |= {n: samples[int(table[:, n].argmax())][0] for n in liked}
        return {id_: names[n] for id_, n in zip(embeddings, nearest, strict=True)}

    def _take_in_strays(self, settled: int, similarity: float) -> None:
        steady = np.flatnonzero(self._counts >= _STEADY_CLIPS)
        strays = settled + np.flatnonzero(self._counts[settled:] <= _STRAY_CLIPS)
        if len(steady) and len(strays):
            hosts = Voices(self._sums[steady], self._counts[steady], ())
            means = self._sums[strays] / self._counts[strays, None]
            nearest, closeness = hosts._nearest(means, hosts._counts)
            strays, homes = (
                strays[closeness >= similarity],
                steady[nearest[closeness >= similarity]],
            )
            np.add.at(self._sums, homes, self._sums[strays])
            np.add.at(self._counts, homes, self._counts[strays])
            self._sums, self._counts = (np.delete(a, strays, 0) for a in (self._sums, self._counts))

    def _new_batches(self, groups: Iterable[Embeddings]) -> Iterator[np.ndarray]:
        waiting: list[np.ndarray] = []
        for embeddings in groups:
            if (key := digest(embeddings)) not in self._learnt:
                self._learnt.add(key)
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


def average_linkage(vectors: np.ndarray, similarity: float) -> np.ndarray:
    """Labels from 0. Clusters merge while the mean product of their vectors is over the limit."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(vectors) < 2:
        return np.zeros(len(vectors), int)
    distances = squareform(np.maximum(1 - vectors @ vectors.T, 0), checks=False)
    return fcluster(linkage(distances, "average"), 1 - similarity, "distance") - 1


def _cluster(vectors: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the count of each cluster."""
    labels = average_linkage(vectors, similarity)
    sums = np.zeros((labels.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors)
    return sums, np.bincount(labels).astype(np.float32)


def digest(embeddings: Embeddings) -> str:
    hashed = hashlib.blake2b(digest_size=8)
    for id_, vector in embeddings.items():
        hashed.update(id_.encode() + np.asarray(vector, np.float32).tobytes())
    return hashed.hexdigest()


def stored_arrays(content: bytes, version: int) -> Mapping[str, np.ndarray]:
    arrays = np.load(io.BytesIO(content))
    if arrays["version"] != version:
        raise SpeechwashError(
            f"The stored voices have format version {arrays['version']}. "
            "Upgrade speechwash, or start again with --redo."
        )
    return arrays
