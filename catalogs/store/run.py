"""One run on an output folder: whether it may write there, what is left to do, and the close."""

import contextlib
import re
import time
from collections.abc import Collection, Container, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from catalogs.audio.storage import without_secrets
from catalogs.store import schema
from catalogs.store.card import CARD, render_card
from catalogs.store.examples import gather_examples
from catalogs.store.folder import PARTIAL, WORK, OutputError, OutputFolder, in_parallel
from catalogs.store.ledger import Shard, shard_names
from catalogs.store.lock import LEASES
from catalogs.store.planner import Changes
from catalogs.store.reader import RUN, CleanedCorpus, finished_run, read_run
from catalogs.store.recipe import Choices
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

    `about` holds the `source`, `model` and `settings` of run.json. `ours` are the names that the
    source's columns give way to.
    """

    def __init__(
        self,
        folder: OutputFolder,
        about: Mapping[str, Any],
        choices: Choices,
        ours: Container[str],
        *,
        redo: bool,
        prune: bool,
    ) -> None:
        self._folder, self._about, self._ours, self._prune = folder, about, ours, prune
        self._started = time.time()
        self._earlier = earlier = read_run(folder) or {}
        # A --redo that was cut short resumes, even if it is given again.
        was_redoing = not earlier.get("finished") and earlier.get("redoing", True)
        self._recipe = self._choose_recipe(choices, redo, was_redoing)
        self._afresh = self.recipe != earlier.get("recipe", {}).get("digest")
        self._redoing = self._afresh or was_redoing
        known = [] if self._afresh else earlier["source_columns"]
        self._columns = schema.source_columns({n: earlier["columns"][n] for n in known}, ours)
        if earlier.get("finished") and not shard_names(folder) and not (redo and prune):
            raise OutputError(
                f"{folder} has lost its {WORK} folder, so it cannot be resumed. "
                "Choose a new folder, or replace all that it holds with --redo --prune."
            )

    @property
    def recipe(self) -> str:
        """It is in every clip's fingerprint, and only a redo changes it."""
        return self._recipe["digest"]

    @property
    def first_model(self) -> str:
        return self._recipe["first_model"]

    @property
    def source_columns(self) -> schema.ColumnTypes:
        return self._columns

    def check_steps_are_listed(self, steps: Collection[str]) -> None:
        """Refuse to undo a step of the user's, which may only have been forgotten."""
        earlier = () if self._afresh else self._earlier["settings"].get("steps", ())
        if unlisted := [name for name in earlier if name not in steps]:
            folder = self._folder
            for marker in in_parallel(lambda name: read_marker(folder, name), shard_names(folder)):
                if marker and (run := [name for name in unlisted if name in marker.measured]):
                    raise OutputError(
                        f"{folder} was made with the step {run[0]}, which `steps` does not list. "
                        "List it again, or add --prune-steps to remove its columns and take "
                        "back the clips that it dropped."
                    )

    def begin(self, changes: Changes, columns: schema.ColumnTypes) -> None:
        """Accept what the listing found. Call it before the ledger changes."""
        self._refuse_to_mix(changes)
        self._columns = schema.widen([self._columns, schema.source_columns(columns, self._ours)])
        if self._afresh or changes.new or changes.changed or (changes.absent and self._prune):
            self.mark_unfinished()

    def finished_shards(self, shards: Sequence[Shard]) -> dict[str, Marker]:
        """The markers that match the ledger and whose files are all there."""
        folder = self._folder
        sizes = folder.sizes("data") | folder.sizes("dropped")
        present = folder.sizes(MARKERS)
        marked = [shard for shard in shards if f"{MARKERS}/{shard.name}.json" in present]
        markers = in_parallel(lambda shard: read_marker(folder, shard.name), marked)
        return {
            shard.name: marker
            for shard, marker in zip(marked, markers, strict=True)
            if marker is not None
            and marker.fingerprint == shard.fingerprint
            and all(sizes.get(file.path) == file.size for file in marker.data + marker.dropped)
        }

    def mark_unfinished(self) -> None:
        self._folder.write_json(RUN, self._header() | {"redoing": self._redoing}, indent=1)
        self._folder.remove(REPORT)

    def finish(self, markers: Sequence[Marker], step_columns: Collection[str]) -> CleanedCorpus:
        """Clear away all that these shards do not name, then write the card and run.json."""
        folder = self._folder
        examples = gather_examples(folder, markers)
        run = finished_run(self._header(), markers, examples)
        run["source_columns"] = [name for name in run["source_columns"] if name in run["columns"]]
        run["step_columns"] = [name for name in run["columns"] if name in step_columns]
        same = self._earlier.get("finished") and self._earlier["files"] == run["files"]
        run["timings"] = self._earlier["timings"] if same else self._timings(markers)
        named = {file.path for marker in markers for file in marker.files}
        named |= {f"{MARKERS}/{marker.shard}.json" for marker in markers}
        self._sweep(named | {file.path for file in examples})
        corpus = CleanedCorpus(folder, run)
        folder.write(CARD, render_card(run, corpus.shards()).encode())
        folder.write_json(RUN, run, indent=1)
        return corpus

    def _choose_recipe(self, choices: Choices, redo: bool, was_redoing: bool) -> dict[str, Any]:
        old = self._earlier.get("recipe")
        changes = choices.changes_since(old) if old else []
        if changes and not redo and shard_names(self._folder):
            raise OutputError(
                f"{self._folder} was made another way: {'; '.join(changes)}. "
                "Add --redo to clean everything again, or choose a new folder."
            )
        if old and not changes and (was_redoing or not redo):
            return choices.continuing(old)
        return choices.beginning(old["round"] + 1 if old else 1)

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
            "source_columns": sorted(self._columns),
            "columns": self._columns,
        }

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
