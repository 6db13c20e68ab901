"""One run on an output folder: whether it may write there, what is left to do, and the close."""

import contextlib
import time
from collections.abc import Collection, Container, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from catalogs.audio.storage import without_secrets
from catalogs.store import schema
from catalogs.store.card import CARD, render_card
from catalogs.store.disclosure import shown_run
from catalogs.store.examples import gather_examples
from catalogs.store.folder import PARTIAL, WORK, OutputError, OutputFolder, in_parallel
from catalogs.store.inventory import SHARD_FILE, Inventory
from catalogs.store.ledger import CACHE, LEDGER, Shard, shard_names, shard_path
from catalogs.store.lock import LEASES
from catalogs.store.planner import Changes, Planner
from catalogs.store.reader import CleanedCorpus, finished_run
from catalogs.store.recipe import Choices
from catalogs.store.run_file import RUN, read_run, read_run_file, write_run
from catalogs.store.safeguards import Scope, check_pruning, check_same_corpus
from catalogs.store.shards import EXTRAS, MARKERS, Marker

ATTEMPTS = f"{WORK}/attempts"
PROGRESS = f"{WORK}/progress"
REPORT = "report.html"

_HARMLESS = {WORK, ".DS_Store", "lost+found"}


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
    if others and read_run(folder) is None and not _has_lost_its_run(folder, others):
        raise OutputError(
            f"{folder} holds something else ({others[0]}), and is left alone. "
            "Choose a new or empty folder."
        )


def _has_lost_its_run(folder: OutputFolder, entries: Collection[str]) -> bool:
    return bool(shard_names(folder)) or (RUN in entries and folder.exists(LEASES))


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
        if not redo:
            self._check_can_resume()
        self.inventory = Inventory(folder, earlier, ours)
        if earlier and not read_run_file(folder, RUN):
            self.inventory.mended.append(RUN)
        # A --redo that was cut short resumes, even if it is given again.
        was_redoing = not earlier.get("finished") and earlier.get("redoing", True)
        self._recipe = self._choose_recipe(choices, redo, was_redoing)
        self._afresh = self.recipe != earlier.get("recipe", {}).get("digest")
        self._redoing = self._afresh or was_redoing
        known = [] if self._afresh else earlier["source_columns"]
        self._columns = schema.source_columns({n: earlier["columns"][n] for n in known}, ours)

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
        run = {name for marker in self.inventory.markers.values() for name in marker.measured}
        if unlisted := [name for name in earlier if name in run and name not in steps]:
            raise OutputError(
                f"{self._folder} was made with the step {unlisted[0]}, which `steps` does not "
                "list. List it again, or add --prune-steps to remove its columns and take "
                "back the clips that it dropped."
            )

    def begin(self, planner: Planner, scope: Scope) -> None:
        """Accept what the listing found. Call it before the ledger changes."""
        changes = planner.changes()
        if self._prune:
            check_pruning(planner, scope, self._is_another_source(changes))
        elif changes.absent or changes.changed or changes.superseded:
            self._refuse_to_mix(planner, changes)
        if changes.absent and not self._prune:
            self._keep_earlier_terms()
        found = schema.source_columns(planner.columns, self._ours)
        self._columns = schema.widen([self._columns, found])
        removes = changes.superseded or (changes.absent and self._prune)
        if self._afresh or changes.new or changes.changed or removes:
            self.mark_unfinished()

    def finished_shards(self, shards: Sequence[Shard]) -> dict[str, Marker]:
        """The markers that match the ledger and whose files are all sound."""
        return {
            shard.name: marker
            for shard in shards
            if (marker := self.inventory.markers.get(shard.name))
            and marker.fingerprint == shard.fingerprint
            and self.inventory.is_sound(marker)
        }

    def mark_unfinished(self) -> None:
        write_run(self._folder, self._header() | {"redoing": self._redoing})
        self._folder.remove(REPORT)

    def finish(self, markers: Sequence[Marker], step_columns: Collection[str]) -> CleanedCorpus:
        """Clear away all that these shards do not name, then write the card and run.json."""
        folder = self._folder
        examples = gather_examples(folder, markers)
        run = finished_run(self._header(), markers, examples)
        run["source_columns"] = [name for name in run["source_columns"] if name in run["columns"]]
        run["step_columns"] = [name for name in run["columns"] if name in step_columns]
        run["own_columns"] = [name for name in run["columns"] if name in self._ours]
        same = self._earlier.get("finished") and self._earlier["files"] == run["files"]
        run["timings"] = self._earlier["timings"] if same else self._timings(markers)
        named = {file.path for marker in markers for file in marker.files}
        self.inventory.remember_as_verified(named)
        named |= {f"{MARKERS}/{marker.shard}.json" for marker in markers}
        named |= {shard_path(marker.shard) for marker in markers}
        self._sweep(named | {file.path for file in examples})
        corpus = CleanedCorpus(folder, run)
        folder.write(CARD, render_card(run, corpus.shards()).encode())
        if self._earlier and shown_run(self._earlier)["source"] != shown_run(run)["source"]:
            folder.remove(REPORT)
        write_run(folder, run)
        return corpus

    def _check_can_resume(self) -> None:
        folder = self._folder
        if not self._earlier and (folder.sizes("data") or folder.sizes(MARKERS)):
            lost = f"its {RUN} is damaged or missing"
        elif self._earlier.get("finished") and not (shard_names(folder) or folder.sizes(MARKERS)):
            lost = f"it has lost its {WORK} folder"
        else:
            return
        raise OutputError(
            f"{folder} cannot be resumed: {lost}. Its rows are untouched. "
            "Choose a new folder, or add --redo to clean everything again."
        )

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
        if old:
            return choices.beginning(old["round"] + 1) | self._model_of_old_rows(old["first_model"])
        return choices.beginning(1) | self._model_of_old_rows("unknown")

    def _model_of_old_rows(self, label: str) -> dict[str, str]:
        """Rows of format 1 name no model, and outlast a redo if their audio is away."""
        has_old_rows = any(m.format_version == 1 for m in self.inventory.markers.values())
        return {"first_model": label} if has_old_rows else {}

    def _is_another_source(self, changes: Changes) -> bool:
        old, new = self._earlier.get("source"), self._about["source"]
        return bool(old and old.get("place") != new["place"] and not changes.unchanged)

    def _refuse_to_mix(self, planner: Planner, changes: Changes) -> None:
        if self._earlier and self._afresh and changes.absent:
            raise OutputError(
                f"{changes.absent:,} clips of {self._folder} are not in the source now, so they "
                "cannot be redone. Give the whole source, or add --prune to remove them."
            )
        if self._is_another_source(changes):
            raise OutputError(
                f"{self._folder} holds another source, {self._earlier['source']['name']}, or one "
                "that has moved. Choose a new folder, or add --prune to replace it."
            )
        recipe = self._earlier.get("recipe", self._recipe)["digest"]
        check_same_corpus(planner, self.inventory.markers, recipe)

    def _keep_earlier_terms(self) -> None:
        """Rows that have left the source stay under the terms that they came with."""
        old, new = self._earlier.get("source", {}), self._about["source"]
        terms = {
            "licence": new["licence"] if old.get("licence") == new["licence"] else None,
            "rehosting_forbidden": bool(
                old.get("rehosting_forbidden") or new["rehosting_forbidden"]
            ),
        }
        self._about = {**self._about, "source": new | terms}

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
            p for top in ("data", "dropped") for p in folder.sizes(top) if SHARD_FILE.search(p)
        ]
        for top in (MARKERS, EXTRAS, PARTIAL, ATTEMPTS, PROGRESS):
            found += folder.sizes(top)
        found += [p for p in folder.sizes(CACHE) if not p.startswith(f"{CACHE}/{self.recipe}/")]
        # The ledger comes last, or a kill would leave a removed shard looking like a lost one.
        for paths in (found, folder.sizes(LEDGER)):
            list(in_parallel(folder.remove, (path for path in paths if path not in named)))
        if folder.is_local:
            data = Path(folder.path("data"))
            for path in (*data.glob("*/*"), *data.glob("*")):
                with contextlib.suppress(OSError):  # Only an empty folder goes.
                    path.rmdir()
