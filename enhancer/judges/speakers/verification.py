"""Whether a clip sounds like the other clips of the speaker that its corpus names."""

import io
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from enhancer.judges.speakers.clustering import Embeddings, digest, stored_arrays

FORMAT_VERSION = 1
_FEWEST_OTHERS = 3  # With fewer, one wrong clip would make the right ones look wrong.


class NamedSpeakers:
    """The sum and the count of each speaker's embeddings, so that no clip is kept in memory."""

    def __init__(self, totals: dict[str, np.ndarray], learnt: Iterable[str]) -> None:
        self._totals, self._learnt = totals, set(learnt)  # The count is a total's last element.

    @classmethod
    def load(cls, content: bytes | None) -> Self:
        if content is None:
            return cls({}, ())
        arrays = stored_arrays(content, FORMAT_VERSION)
        totals = dict(zip(arrays["names"].tolist(), arrays["totals"], strict=True))
        return cls(totals, arrays["learnt"].tolist())

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(
            file,
            version=FORMAT_VERSION,
            names=np.array(list(self._totals), str),
            totals=np.array(list(self._totals.values()), np.float32),
            learnt=np.array(sorted(self._learnt), "U16"),
        )
        return file.getvalue()

    def learn(self, embeddings: Embeddings, speakers: Mapping[str, str]) -> None:
        """Take in a group of clips, unless a run that then died did so."""
        if (key := digest(embeddings)) not in self._learnt:
            self._learnt.add(key)
            for id_, vector in embeddings.items():
                total = self._totals.get(speakers[id_], 0)
                self._totals[speakers[id_]] = total + np.append(vector, np.float32(1))

    def similarity(self, vector: np.ndarray, speaker: str) -> float | None:
        """The mean over the speaker's other clips, for a clip that `learn` has seen."""
        total = self._totals[speaker]
        others = total[-1] - 1
        return float(vector @ (total[:-1] - vector) / others) if others >= _FEWEST_OTHERS else None
