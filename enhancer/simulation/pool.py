"""Prepared audio on disk: one file of 16-bit samples that is mapped, not loaded, and its index."""

import fnmatch
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from configs.errors import SpeechwashError

FORMAT_VERSION = 1
INDEX = np.dtype(
    [
        ("start", "i8"),
        ("samples", "i4"),
        ("rate", "i4"),
        ("bandwidth", "f4"),
        ("group", "i4"),
        ("source", "i4"),
    ]
)


@dataclass(frozen=True)
class Recording:
    waveform: np.ndarray
    rate: int
    bandwidth: float
    group: str  # What is held out together: a speaker, or a file of noise.
    source: str


@dataclass(frozen=True)
class Pool:
    folder: Path
    index: np.ndarray
    groups: list[str]
    sources: list[str]
    origin: dict[str, Any]  # What it was made from, to notice a change.

    @classmethod
    def open(cls, folder: Path) -> "Pool":
        header = json.loads((folder / "pool.json").read_bytes())
        if header["format_version"] > FORMAT_VERSION:
            raise SpeechwashError(
                f"{folder} was written by a newer speechwash. Upgrade to read it."
            )
        index = np.load(folder / "index.npy")
        return cls(folder, index, header["groups"], header["sources"], header["origin"])

    @classmethod
    def write(cls, folder: Path, recordings: Iterable[Recording], origin: dict[str, Any]) -> "Pool":
        folder.mkdir(parents=True, exist_ok=True)
        if {path.name for path in folder.iterdir()} - {"audio.i16", "index.npy", ".DS_Store"}:
            raise SpeechwashError(f"{folder} holds something else. Use a new run folder.")
        groups: dict[str, int] = {}
        sources: dict[str, int] = {}
        with (folder / "audio.i16").open("wb") as audio:

            def append(item: Recording) -> tuple:
                start, peak = audio.tell() // 2, np.abs(item.waveform).max()
                audio.write(np.rint(item.waveform * (32767 / peak)).astype("<i2").tobytes())
                group = groups.setdefault(item.group, len(groups))
                source = sources.setdefault(item.source, len(sources))
                return start, len(item.waveform), item.rate, item.bandwidth, group, source

            np.save(folder / "index.npy", np.fromiter(map(append, recordings), INDEX))
        header = {"groups": list(groups), "sources": list(sources), "origin": origin}
        # Written last: a pool without it is unfinished.
        (folder / "pool.json").write_text(json.dumps({"format_version": FORMAT_VERSION, **header}))
        return cls.open(folder)

    def __len__(self) -> int:
        return len(self.index)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_audio"}

    @cached_property
    def _audio(self) -> np.ndarray:
        return np.asarray(np.memmap(self.folder / "audio.i16", "<i2", "r"))

    @property
    def seconds(self) -> np.ndarray:
        return self.index["samples"] / self.index["rate"]

    def where(self, keep: np.ndarray) -> "Pool":
        return replace(self, index=self.index[keep])

    def named(self, patterns: Sequence[str]) -> np.ndarray:
        """A mask of the recordings whose group matches any of the patterns."""
        matches = [any(fnmatch.fnmatchcase(group, p) for p in patterns) for group in self.groups]
        return np.array(matches, bool)[self.index["group"]]

    def read(self, entry: np.void, offset: int = 0, samples: int | None = None) -> np.ndarray:
        """Part of the recording that one entry of the index describes."""
        start, end = int(entry["start"]), int(entry["start"] + entry["samples"])
        stop = end if samples is None else min(end, start + offset + samples)
        return self._audio[start + offset : stop] * np.float32(1 / 32767)

    def pick(self, rng: np.random.Generator, by_length: bool = True) -> np.void:
        weights = self._weights_by_length if by_length else self._weights_by_count
        return self.index[np.searchsorted(weights, rng.random())]

    @cached_property
    def _weights_by_length(self) -> np.ndarray:
        return self._cumulative_weights(self.seconds)

    @cached_property
    def _weights_by_count(self) -> np.ndarray:
        return self._cumulative_weights(np.ones(len(self)))

    def _cumulative_weights(self, sizes: np.ndarray) -> np.ndarray:
        # A group counts less than in proportion, so that one long-winded speaker cannot dominate.
        groups = self.index["group"]
        total = np.cumsum(sizes * np.bincount(groups, sizes)[groups] ** -0.3)
        return total / total[-1]
