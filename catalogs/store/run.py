"""One run on an output folder: whether it may write there, what is left to do, and the close."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from catalogs.audio.storage import without_secrets
from catalogs.store import schema
from catalogs.store.card import CARD, render_card
from catalogs.store.examples import gather_examples
from catalogs.store.folder import PARTIAL, WORK, OutputError, OutputFolder, in_parallel
from catalogs.store.ledger import Shard, digest_of, shard_names
from catalogs.store.lock import LEASES
from catalogs.store.planner import Changes
from catalogs.store.reader import RUN, CleanedCorpus, finished_run, read_run
from catalogs.store.shards import MARKERS, Marker, read_marker

ATTEMPTS = f"{WORK}/attempts"
PROGRESS = f"{WORK}/progress"
CACHE = f"{WORK}/cache"  # A folder for each recipe.
REPORT = "report.html"

_HARMLESS = {WORK, ".DS_Store", "lost+found"}
_OUR_PARQUET = re.compile(r"/\d{6,}(-\d{3,})?-[0-9a-f]{12}\.parquet$")


def check_destination(folder: OutputFolder, source: str) -> None:
    """Refuse, before anything is written, a folder that is not ours to write to."""
    holds_source = f"{without_secrets(source)}/".startswith(f"{folder}/")
    if folder.is_local:
        target = Path(folder.location).resolve()
        origin = Path(source.removeprefix("file://")).expanduser().resolve()
        if target.is_file():
            raise OutputError(f"{folder} is a file. The output must be a folder.")
        if origin.is_dir() and target.is_relative_to(origin):
            raise OutputError(
                f"{folder} lies inside the source, which is never written to. "
                "Choose an output folder outside it."
            )
        holds_source = origin.is_relative_to(target) and origin.exists()
    if holds_source:
        raise OutputError(
            f"The source lies inside {folder}, and would be written over. "
            "Choose another output folder."
        )
    others = [name for name in folder.entries() if name not in _HARMLESS]
    cut_short = RUN in others and folder.read_json(RUN) is None and folder.exists(LEASES)
    if others and not cut_short and read_run(folder) is None:
        raise OutputError(
            f"{folder} holds something else ({others[0]}), and is left alone. "
            "Choose a new or empty folder."
        )


class CleaningRun:
    """Make it while holding the folder's lease.

    `about` holds the `source`, `model` and `settings` of run.json, and `choices` all that decides
    what a clip becomes. `recipe` stands for those choices in every clip's fingerprint.
    """

    def __init__(
        self,
        folder: OutputFolder,
        about: Mapping[str, Any],
        choices: Mapping[str, Any],
        *,
        redo: bool,
        prune: bool,
    ) -> None:
        self._folder, self._about, self._prune = folder, about, prune
        self._started, self._has_begun = time.time(), False
        self._earlier = earlier = read_run(folder) or {}
        self._recipe = self._choose_recipe(dict(choices), redo)
        self._afresh = self._recipe != earlier.get("recipe")
        self._columns = {} if self._afresh else earlier["columns"]
        self._source_columns = set() if self._afresh else set(earlier["source_columns"])
        if earlier.get("finished") and not shard_names(folder) and not (redo and prune):
            raise OutputError(
                f"{folder} has lost its {WORK} folder, so it cannot be resumed. "
                "Choose a new folder, or replace all that it holds with --redo --prune."
            )

    @property
    def recipe(self) -> str:
        return self._recipe["digest"]

    @property
    def columns(self) -> schema.ColumnTypes:
        return self._columns

    def begin(self, changes: Changes, columns: schema.ColumnTypes) -> None:
        """Accept what the listing found. Call it before each change of the ledger."""
        if not self._has_begun:
            self._refuse_to_mix(changes)
        self._has_begun = True
        self._columns = schema.widen([self._columns, columns])
        self._source_columns |= set(columns)
        if self._afresh or changes.new or changes.changed or (changes.absent and self._prune):
            self._mark_unfinished()

    def finished_shards(self, shards: Sequence[Shard]) -> dict[str, Marker]:
        """The markers that match the ledger and whose files are all there."""
        folder = self._folder
        sizes = folder.sizes("data") | folder.sizes("dropped")
        present = folder.sizes(MARKERS)
        marked = [shard for shard in shards if f"{MARKERS}/{shard.name}.json" in present]
        markers = in_parallel(lambda shard: read_marker(folder, shard.name), marked)
        done = {
            shard.name: marker
            for shard, marker in zip(marked, markers, strict=True)
            if marker is not None
            and marker.fingerprint == shard.fingerprint
            and all(sizes.get(file.path) == file.size for file in marker.data + marker.dropped)
        }
        if len(done) < len(shards):
            self._mark_unfinished()
        return done

    def finish(self, markers: Sequence[Marker]) -> CleanedCorpus:
        """Clear away all that these shards do not name, then write the card and run.json."""
        folder = self._folder
        examples = gather_examples(folder, markers)
        run = finished_run(self._header(), markers, examples)
        run["source_columns"] = [name for name in run["source_columns"] if name in run["columns"]]
        same = self._earlier.get("finished") and self._earlier["files"] == run["files"]
        run["timings"] = self._earlier["timings"] if same else self._timings(markers)
        named = {file.path for marker in markers for file in marker.files}
        named |= {f"{MARKERS}/{marker.shard}.json" for marker in markers}
        self._sweep(named | {file.path for file in examples})
        corpus = CleanedCorpus(folder, run)
        folder.write(CARD, render_card(run, corpus.shards()).encode())
        folder.write_json(RUN, run, indent=1)
        return corpus

    def _choose_recipe(self, choices: dict[str, Any], redo: bool) -> dict[str, Any]:
        old = self._earlier.get("recipe") or {"choices": choices, "round": 0}
        differing = [name for name in choices if old["choices"].get(name) != choices[name]]
        if differing and not redo and shard_names(self._folder):
            named = "; ".join(self._name_change(name, choices[name]) for name in differing)
            raise OutputError(
                f"{self._folder} was made another way: {named}. "
                "Add --redo to clean everything again, or choose a new folder."
            )
        # A --redo that was cut short resumes, even if it is given again.
        again = bool(differing) or (redo and bool(self._earlier.get("finished")))
        if "digest" in old and not again:
            return old
        recipe = {"choices": choices, "round": old["round"] + 1}
        return recipe | {"digest": digest_of([ascii(recipe)])}

    def _name_change(self, name: str, value: Any) -> str:
        if name != "weights":
            return f"{name} was {self._earlier['recipe']['choices'].get(name)} and is now {value}"
        old, new = (
            f"{about['model']['name']} ({about['model']['digest'][:8]})"
            for about in (self._earlier, self._about)
        )
        return f"the model's weights were {old} and are now {new}"

    def _refuse_to_mix(self, changes: Changes) -> None:
        if self._prune or not (changes.absent or changes.changed or changes.superseded):
            return
        if self._afresh and changes.absent:
            raise OutputError(
                f"{changes.absent:,} clips of {self._folder} are not in the source now, so they "
                "cannot be redone. Give the whole source, or add --prune to remove them."
            )
        old, new = self._earlier.get("source"), self._about["source"]
        if old and old["place"] != new["place"] and not changes.unchanged:
            raise OutputError(
                f"{self._folder} holds another source, {old['name']}, or one that has moved. "
                "Choose a new folder, or add --prune to replace it."
            )

    def _header(self) -> dict[str, Any]:
        return {
            "format_version": schema.FORMAT_VERSION,
            "speechwash": version("speechwash"),
            "finished": False,
            **self._about,
            "recipe": self._recipe,
            "source_columns": sorted(self._source_columns),
            "columns": self._columns,
        }

    def _mark_unfinished(self) -> None:
        self._folder.write_json(RUN, self._header(), indent=1)
        self._folder.remove(REPORT)

    def _timings(self, markers: Sequence[Marker]) -> dict[str, Any]:
        return {
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - self._started, 2),  # Of the last run that changed it.
            "work_seconds": round(sum(marker.notes["seconds"] for marker in markers), 2),
        }

    def _sweep(self, named: set[str]) -> None:
        folder = self._folder
        found = [
            p for top in ("data", "dropped") for p in folder.sizes(top) if _OUR_PARQUET.search(p)
        ]
        for top in (MARKERS, f"{WORK}/extras", PARTIAL, ATTEMPTS, PROGRESS):
            found += folder.sizes(top)
        found += [p for p in folder.sizes(CACHE) if not p.startswith(f"{CACHE}/{self.recipe}/")]
        for _ in in_parallel(folder.remove, (path for path in found if path not in named)):
            pass
        if folder.is_local:
            data = Path(folder.path("data"))
            for path in (*data.glob("*/*"), *data.glob("*")):
                with contextlib.suppress(OSError):  # Only an empty folder goes.
                    path.rmdir()
