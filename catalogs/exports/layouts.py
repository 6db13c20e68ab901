"""Where a format keeps its audio, and the lines that index it. NeMo and Piper lie beside this."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from catalogs.exports.destination import Destination
from catalogs.store.schema import is_score

Row = Mapping[str, Any]

SPOKEN = "text_spoken"
UNKNOWN_SPEAKER = "unknown"
# The folder names that `datasets` takes for splits. It leaves out any other folder, silently.
_KNOWN_SPLITS = {
    name: re.compile(rf"(^|[_\d])({words})([_\d]|$)")
    for name, words in {
        "test": "test(ing)?|eval(uation)?",
        "validation": "val(id(ation)?)?|dev",
        "train": "train(ing)?",
    }.items()
}


@dataclass(frozen=True)
class AudioFile:
    name: str  # Relative to the destination.
    samples: int
    rate: int
    digest: str

    @property
    def duration(self) -> float:
        return self.samples / self.rate


@dataclass(frozen=True)
class Contents:
    """What a layout must know of the clips before it gets the first."""

    clips: int
    speakers: set[str | None]
    languages: set[str]
    splits: set[str]
    rates: set[int]
    carried: Sequence[str]  # Columns beyond those that the format defines.
    named: Sequence[str]  # Those of them that the user asked for.
    gaps: set[str]  # Those in which some clip has no value, for a layout that minds.
    has_spoken_text: bool


class Layout(ABC):
    suffix = ".flac"  # The stored bytes, copied.
    needs_text = False
    minds_gaps = False

    def __init__(self, destination: Destination, contents: Contents) -> None:
        self.destination, self.contents = destination, contents

    def audio_folder(self, row: Row) -> str:
        return "audio"

    @abstractmethod
    def add(self, row: Row, audio: AudioFile) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Write what could not be written before the last clip."""

    def notes(self) -> list[str]:
        """What the user should know about the finished export."""
        return []

    def _write_json(self, name: str, entry: dict[str, Any]) -> None:
        self.destination.index(name).write(json.dumps(entry, ensure_ascii=False) + "\n")

    def _spoken(self, row: Row) -> str:
        return (self.contents.has_spoken_text and row[SPOKEN]) or row["text"] or ""

    def _normalised(self, row: Row) -> dict[str, str]:
        """NeMo takes this as it stands, so it is absent where NeMo has to normalise the text."""
        is_known = self.contents.has_spoken_text and row[SPOKEN]
        return {"normalized_text": row[SPOKEN]} if is_known else {}

    def _extras(self, row: Row) -> dict[str, Any]:
        values = {name: row[name] for name in self.contents.carried if row[name] is not None}
        return {k: v for k, v in values.items() if not isinstance(v, float) or math.isfinite(v)}


class Lhotse(Layout):
    """Plain dictionaries in lhotse's own form, which spares importing torch."""

    def add(self, row: Row, audio: AudioFile) -> None:
        # lhotse reads a relative path from the working folder, not from the manifest's.
        path = str(self.destination.root / audio.name)
        recording = {
            "id": row["id"],
            "sources": [{"type": "file", "channels": [0], "source": path}],
            "sampling_rate": audio.rate,
            "num_samples": audio.samples,
            "duration": audio.duration,
            "channel_ids": [0],
        }
        span = {"id": row["id"], "start": 0, "duration": audio.duration, "channel": 0}
        labels = {name: row[name] for name in ("text", "speaker", "language") if row[name]}
        custom = self._extras(row) | self._normalised(row)
        supervision = {**span, "recording_id": row["id"], **labels, "custom": custom}
        cut = {**span, "supervisions": [supervision], "recording": recording, "type": "MonoCut"}
        for kind, entry in ("recordings", recording), ("supervisions", supervision), ("cuts", cut):
            self._write_json(f"{kind}_{row['split']}.jsonl.gz", entry)


class AudioFolder(Layout):
    minds_gaps = True

    def audio_folder(self, row: Row) -> str:
        return _split_folder(row["split"])

    def add(self, row: Row, audio: AudioFile) -> None:
        entry = {
            "file_name": PurePosixPath(audio.name).name,
            **{name: row[name] or "" for name in ("id", "text", "speaker", "language", "split")},
            "duration": audio.duration,
        }
        if self.contents.has_spoken_text:
            entry[SPOKEN] = self._spoken(row)
        # `datasets` takes a column's type from its first rows, so no value may be missing.
        for name in self.contents.carried:
            if name not in self.contents.gaps:
                entry.setdefault(name, row[name])
            elif name in self.contents.named or not is_score(name):
                entry.setdefault(name, "" if row[name] is None else str(row[name]))
        self._write_json(f"{self.audio_folder(row)}/metadata.jsonl", entry)

    def notes(self) -> list[str]:
        return [
            f"`datasets` knows no split '{split}', and loads its clips as "
            f"{_split_folder(split).partition('_')[0]}. The split column tells them apart."
            for split in sorted(self.contents.splits)
            if _split_folder(split) != split
        ]


class OneTable(Layout):
    """metadata.csv beside 16-bit WAV files, with no place for a split or a language."""

    suffix = ".wav"
    needs_text = True

    def audio_folder(self, row: Row) -> str:
        return "wavs"

    def notes(self) -> list[str]:
        return _mixed("split", self.contents.splits) + _mixed("language", self.contents.languages)


class LjSpeech(OneTable):
    """Its readers split each line at `|`, and know no quoting."""

    _bars = 0

    def add(self, row: Row, audio: AudioFile) -> None:
        self._bars += "|" in row["text"]
        texts = (one_line(text) for text in (row["text"], self._spoken(row)))
        text, spoken = (text.replace("|", "\N{FULLWIDTH VERTICAL LINE}") for text in texts)
        line = f"{PurePosixPath(audio.name).stem}|{text}|{spoken}\n"
        self.destination.index("metadata.csv").write(line)

    def notes(self) -> list[str]:
        notes = super().notes() + _mixed("speaker", self.contents.speakers)
        notes += _mixed("sample-rate", self.contents.rates)
        if self._bars:
            notes.append(f"A | in {self._bars:,} of the texts became a full-width bar (U+FF5C).")
        return notes


def _split_folder(split: str) -> str:
    """`datasets` would load a folder `train_dev` twice. Such a split is a held-out one."""
    known = [name for name, words in _KNOWN_SPLITS.items() if words.search(split)]
    if len(known) > 1:
        return known[0] + "_" + re.sub(r"[_\d]", "", split)
    return split if known else f"train_{split}"


def one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.splitlines() if line.strip())


def _mixed(flag: str, values: set[Any]) -> list[str]:
    if len(values) < 2:
        return []
    kinds = flag.replace("-", " ") + "s"
    return [f"The export mixes {len(values):,} {kinds}. To have one, pass --{flag}."]
