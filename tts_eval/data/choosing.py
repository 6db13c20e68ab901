"""The clips of an output of `clean` that an experiment takes: those that an export would."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from catalogs.clip import AudioRef, Clip
from catalogs.selection.clips import select, table_for
from catalogs.selection.decisions import read_take
from catalogs.store.reader import open_output
from configs.selection import SelectionSettings


@dataclass
class Chosen:
    clips: dict[str, Clip]
    # By id, what a reviewer or the drawn splits have changed. It holds in every arm.
    labels: dict[str, dict[str, Any]] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)  # By reasons that are fit to publish.


def choose(location: str, listed: Mapping[str, Clip], settings: SelectionSettings) -> Chosen:
    """`listed` is the output as a source lists it, which knows nothing of a review."""
    corpus, chosen = open_output(location), Chosen({})
    with table_for(corpus, settings, ["source", "text"]) as table:
        selection = select(table, settings)
        selection.remember_splits()
        starts = dict(zip(table.files, table.starts, strict=False))
        splits = {
            starts[p.file] + row: p.split for p in selection.pieces for row in p.rows.tolist()
        }
        for batch in table.query("FROM selected ORDER BY _place").to_batches():
            for row in batch.to_pylist():
                place, clip = row["_place"], listed.get(row["id"])
                if take := table.take(place):
                    read_take(corpus.folder, take, row["id"])  # Refuses a damaged one.
                    audio = AudioRef(f"{corpus.folder.location}/{take.path}")
                    facts = {name: row[name] for name in ("text", "speaker", "language", "split")}
                    clip = clip or Clip(row["id"], audio, row["source"], **facts)
                    clip = replace(clip, audio=audio, stated_duration=take.duration)
                if clip is None:
                    continue
                chosen.clips[clip.id] = replace(clip, speaker=row["speaker"])
                labels = chosen.labels[clip.id] = (
                    {"split": splits[place]} if selection.drawn else {}
                )
                if correction := table.decided(place).correction:
                    labels["text"] = " ".join(correction.text.split())
    chosen.left_out += Counter({"not selected": selection.left_out.total()})
    return chosen
