"""What a reviewer can ask and decide about one output, apart from how it is served."""

import threading
from typing import Any

from markupsafe import Markup

from catalogs.pages.plots import Cut, histogram
from catalogs.selection.conditions import identifier, quoted
from catalogs.selection.decisions import (
    CorrectText,
    Decision,
    Keep,
    Reject,
    RenameVoices,
    Take,
    Undo,
    UseTake,
    store_take,
)
from catalogs.selection.rules import rules_for
from catalogs.selection.table import ClipTable
from catalogs.store.examples import headline_score
from catalogs.wording import counted
from configs.errors import SpeechwashError
from configs.selection import SelectionSettings
from flows.review.versions import NoSuchVersion, Outcome, Versions

_SAMPLES_OF_A_VOICE = 12


class ReviewError(SpeechwashError):
    """The request makes no sense for this output."""


class Review:
    """Clips go by their place in the table. Threads may share it."""

    def __init__(self, table: ClipTable, device: str = "auto") -> None:
        self.table, self.corpus = table, table.corpus
        self.versions = Versions(self.corpus, device)
        self.score = headline_score(table.schema.names)
        self.has_model = self.corpus.run["model"]["name"] != "none"
        self._deciding = threading.Lock()
        keywords = (
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
        )
        self._keywords = set(table.query(keywords)[0].to_pylist())

    def row(self, place: int) -> dict[str, Any]:
        if not 0 <= place < self.table.starts[-1]:
            raise ReviewError("The output has no such clip.")
        return self.table.row(place)

    def file_of(self, place: int) -> str:
        return self.table.locate(place)[0].path

    def in_a_condition(self, column: str) -> str:
        is_plain = column.isascii() and column.isidentifier()
        return column if is_plain and column.lower() not in self._keywords else identifier(column)

    def plot(self, column: str, where: str, search: str) -> Markup:
        """Of the matching clips that an export would take."""
        if column not in self.table.schema.names:
            raise ReviewError(f"The output has no column '{column}'.")
        rules = [f"({rule.sql})" for rule in rules_for(self.table, SelectionSettings(), False)]
        taken = " AND ".join(["outcome != 'dropped'", *rules, self.table.condition(where, search)])
        found = self.table.query(
            f"SELECT CAST({identifier(column)} AS DOUBLE), duration FROM clips WHERE {taken}"
        )
        values, known = found[0].to_numpy(), len(found) - found[0].null_count
        cut = Cut(self.in_a_condition(column), found[1].to_numpy())
        return histogram({counted(known): values}, column, cut if 2 * known >= len(found) else None)

    def voices(self, where: str, search: str, offset: int, limit: int) -> dict[str, Any]:
        """Those with the most speech first."""
        score = f"{self.score}_after"
        mean = f"avg(TRY_CAST({score} AS DOUBLE))" if score in self.table.schema.names else "NULL"
        voices = self.table.query(
            f"SELECT speaker, count(*) AS clips, sum(duration) AS seconds, {mean} AS score "
            f"FROM clips WHERE speaker IS NOT NULL AND outcome != 'dropped' "
            f"AND {self.table.condition(where, search)} GROUP BY speaker "
            "ORDER BY seconds DESC, speaker"
        )
        return {"rows": voices.slice(offset, limit).to_pylist(), "total": len(voices)}

    def samples(self, speaker: str) -> list[int]:
        """Some of a voice's clips: any of those that are long enough to tell it by."""
        found = self.table.query(
            f"SELECT _place FROM clips WHERE speaker = {quoted(speaker)} "
            f"ORDER BY duration < 2, md5(id) LIMIT {_SAMPLES_OF_A_VOICE}"
        )
        return found[0].to_pylist()

    def keep(self, place: int) -> str:
        """Each of these stores a decision, and says what it did."""
        row = self.row(place)
        take = self._make(place, None) if row["outcome"] == "dropped" else None
        return self._decide(Keep(clip=row["id"], take=take))

    def reject(self, place: int) -> str:
        return self._decide(Reject(clip=self.row(place)["id"]))

    def take_other(self, place: int) -> str:
        row = self.row(place)
        if not self.has_model:
            raise NoSuchVersion("This run used no model, so a clip has one version.")
        if row["outcome"] == "dropped":
            raise NoSuchVersion("This clip was dropped. Keep it first.")
        wanted: Outcome = "original" if row["outcome"] == "enhanced" else "enhanced"
        is_stored = wanted == self.table.stored_row(place)["outcome"]
        take = None if is_stored else self._make(place, wanted)
        return self._decide(UseTake(clip=row["id"], take=take))

    def correct(self, place: int, text: str) -> str:
        from enhancer.judges.text.verbalise import verbalise

        row, text = self.row(place), " ".join(text.split())
        spoken = verbalise(text, row["language"]) or None
        return self._decide(CorrectText(clip=row["id"], text=text, text_spoken=spoken))

    def rename(self, speaker: str, name: str) -> str:
        if not (name := " ".join(name.split())):
            raise ReviewError("A voice needs a name.")
        is_merged = name != speaker and bool(self.samples(name))
        self._decide(self.table.renaming(speaker, name))
        return f"Merged {speaker} into {name}" if is_merged else f"Renamed {speaker} to {name}"

    def undo(self) -> tuple[str, int | None]:
        """Also the place of the clip that it was about."""
        with self._deciding:
            self.table.reload_decisions()
            if not self.table.decisions.standing:
                raise ReviewError("There is nothing to undo.")
            last = self.table.decisions.standing[-1]
            self.table.decide(Undo())
        row = None if isinstance(last, RenameVoices | Undo) else self.table.clip(last.clip)
        return f"Undone: {_told(last)}", row["_place"] if row else None

    def _decide(self, decision: Decision) -> str:
        with self._deciding:
            self.table.decide(decision)
        return _told(decision)

    def _make(self, place: int, outcome: Outcome | None) -> Take:
        row, stored = self.row(place), self.table.stored_row(place)
        clip = self.versions.source(self.file_of(place), row["id"])
        theirs = dict(clip.columns)
        # A take outlasts the undoing of a correction, and so must not hold that text.
        earlier = self.table.take(place)
        text = earlier.labels["text"] if earlier and earlier.labels else stored["text"]
        if outcome and stored.get("text_spoken"):  # Measurements of pace read it.
            clip.columns["text_spoken"] = stored["text_spoken"]
        self.versions.finish(clip, outcome, row | {"text": text})
        measured = {n: v for n, v in clip.columns.items() if n not in theirs and v is not None}
        labels = None
        if stored["outcome"] == "dropped":
            labels = theirs | {
                n: getattr(clip, n) for n in ("text", "speaker", "language", "split")
            }
            if earlier:  # With what only the guard and the recogniser fill in.
                lasting = {n: v for n, v in earlier.columns.items() if not n.endswith("_after")}
                measured = lasting | measured
        made: Outcome = "enhanced" if clip.outcome == "enhanced" else "original"
        return store_take(self.corpus, clip.flac, made, measured, labels)


def _told(decision: Decision) -> str:
    match decision:
        case Keep():
            return f"Kept {decision.clip}"
        case Reject():
            return f"Rejected {decision.clip}"
        case UseTake():
            return f"Took the other version of {decision.clip}"
        case CorrectText():
            return f"Corrected the text of {decision.clip}"
        case RenameVoices():
            return f"Renamed {', '.join(decision.voices)} to {decision.name}"
    return ""
