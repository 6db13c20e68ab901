"""The clips that are still in the running, as rule after rule narrows them down."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogs.clip import Seconds
from catalogs.selection.table import ClipTable


@dataclass(frozen=True)
class Size:
    clips: int
    seconds: Seconds
    speakers: int


class Pool:
    """Each array has a value for every row of the table."""

    def __init__(self, table: ClipTable) -> None:
        self.table = table
        self.is_in = self.meets("outcome != 'dropped'")
        self.seconds = self.values("coalesce(duration, 0)").to_numpy()
        self.speaker_names, self.speakers = self.labels("nullif(speaker, '')")

    def meets(self, sql: str) -> np.ndarray:
        """A condition on a missing value is not met."""
        mask = np.zeros(self.table.starts[-1], bool)
        mask[self.table.query(f"SELECT _place FROM clips WHERE {sql}")[0].to_numpy()] = True
        return mask

    def values(self, sql: str) -> pa.ChunkedArray:
        found = self.table.query(f"SELECT _place, {sql} FROM clips")
        return found[1].take(np.argsort(found[0].to_numpy(), kind="stable"))

    def labels(self, sql: str) -> tuple[list[str], np.ndarray]:
        """The distinct values, and each row's number among them: -1 where it has none."""
        values = self.values(sql)
        names = pc.unique(values).drop_null()
        return names.to_pylist(), pc.index_in(values, names).fill_null(-1).to_numpy()

    def size(self, mask: np.ndarray | None = None) -> Size:
        mask = self.is_in if mask is None else self.is_in & mask
        speakers = np.count_nonzero(np.bincount(self.speakers[mask] + 1)[1:])
        return Size(int(mask.sum()), float(self.seconds[mask].sum()), int(speakers))

    def best(self, scores: np.ndarray, seconds: Seconds, of_each_speaker: bool) -> np.ndarray:
        """The highest scores that fit in `seconds`. Clips with no score come last."""
        places = np.flatnonzero(self.is_in)
        groups = self.speakers[places] if of_each_speaker else np.zeros(len(places), int)
        order = np.lexsort((-scores[places], groups))
        places, groups = places[order], groups[order]
        ends = np.cumsum(self.seconds[places])
        starts = (ends - self.seconds[places])[np.searchsorted(groups, groups)]
        mask = np.zeros_like(self.is_in)
        mask[places] = (ends - starts <= seconds + 1e-4) | (groups < 0)
        return mask
