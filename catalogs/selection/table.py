"""Every clip of an output, dropped ones too, as a table with the reviewer's decisions applied."""

import bisect
import io
import itertools
import tempfile
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from catalogs.selection.conditions import Condition, connect, identifier, parse_conditions, quoted
from catalogs.selection.decisions import (
    ClipDecisions,
    Decision,
    RenameVoices,
    Take,
    append_decision,
    read_decisions,
)
from catalogs.selection.errors import SelectionError, check_known
from catalogs.selection.index import listed_files, read_light
from catalogs.selection.reviewed import Row, new_names, reviewed_row, take_audio, take_in_use
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import DROPPED, split_name
from catalogs.store.shards import ShardFile
from configs.process.limits import usable_cores, usable_memory

# Columns that the files of kept clips do not have. A source's of the same name gets `source_`.
ADDED = pa.schema(
    {
        "split": pa.string(),
        "detail": pa.string(),  # Of why a clip was dropped.
        "decision": pa.string(),  # keep or reject.
        "edited": pa.string(),  # take, text, or "take, text".
        "_place": pa.int64(),  # The row's number.
        "_speaker": pa.string(),  # As stored, before any renaming.
    }
)
_ALWAYS = {"id", "speaker", "language", "duration", "outcome", "reason"}
_SEARCHED = ("id", "text", "speaker")
_CLIPS_OF_A_VOICE = 15


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    clips: int  # Of all that match, not of this page.
    seconds: float


class ClipTable:
    """It reads no audio unless asked for a clip's. Threads may share it.

    `columns` limits what is read to those, in any case of letters, and a few that all need.
    A dropped clip has the outcome `dropped`.
    """

    def __init__(
        self,
        corpus: CleanedCorpus,
        columns: Collection[str] | None = None,
        with_dropped: bool = True,
    ) -> None:
        self.corpus = corpus
        self.names = table_names(corpus)
        kept, dropped = listed_files(corpus)
        dropped = dropped if with_dropped else []
        self.files = [*kept, *dropped]
        self.starts = [0, *itertools.accumulate(file.rows for file in self.files)]
        self._stored = self._load(kept, dropped, columns)
        self._lock = threading.RLock()
        self._spill = tempfile.TemporaryDirectory(prefix="speechwash-")
        self._database = connect(
            threads=usable_cores(),
            memory_limit=f"{usable_memory() // 2}B",
            temp_directory=self._spill.name,
        )
        self._places: dict[str, int] = {}  # Of the clips that decisions name; -1 if there is none.
        self._decided: dict[int, tuple[ClipDecisions, Row]] = {}
        self.reload_decisions()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()
        self._spill.cleanup()

    @property
    def schema(self) -> pa.Schema:
        """The columns that are for people."""
        return pa.schema(f for f in self._stored.schema if f.name not in ("_place", "_speaker"))

    def query(self, sql: str) -> pa.Table:
        """Run SQL of ours on `clips`. A user's text goes through `condition` or `quoted` first."""
        with self._lock:
            try:
                result = self._database.sql(sql)
                return pa.table({}) if result is None else result.to_arrow_table()
            except (duckdb.DataError, duckdb.ProgrammingError) as error:
                cause = str(error).partition("\n")[0].partition(" Error: ")[2]
                raise SelectionError(f"Cannot use that condition: {cause}") from None

    def register(self, name: str, table: pa.Table) -> None:
        """Let queries read `table` by this name."""
        with self._lock:
            self._database.register(name, table)

    def conditions(self, where: str) -> list[Condition]:
        """The parts of a user's condition, each checked against the columns."""
        parts = parse_conditions(where)
        known = [name.lower() for name in (*self.names.values(), *ADDED.names[:-2])]
        advice = "Text goes in single quotes. Running `clean` again adds the scores that are new."
        for part in parts:
            check_known("column", sorted(part.columns), known, advice)
            kind = self.query(f"SELECT {part.sql} FROM clips LIMIT 0").schema.types[0]
            if kind != pa.bool_():
                raise SelectionError(f"{part} is no condition. Compare it, as in {part} > 0.")
        return parts

    def condition(self, where: str = "", search: str = "") -> str:
        """SQL for the clips that meet `where`, and have `search` in their id, text or speaker."""
        parts = [part.sql for part in self.conditions(where)]
        if search:
            wanted = f"lower({quoted(search)})"
            parts.append(" OR ".join(f"contains(lower({name}), {wanted})" for name in _SEARCHED))
        return " AND ".join(f"({part})" for part in parts) or "true"

    def page(
        self,
        where: str = "",
        search: str = "",
        order_by: str | None = None,
        descending: bool = False,
        offset: int = 0,
        limit: int = 100,
    ) -> Page:
        """Some of the clips that match. Those without a value to order by come last."""
        check_known("column", [order_by] if order_by else [], self.schema.names)
        key, direction = identifier(order_by or "_place"), "DESC" if descending else "ASC"
        with self._lock:
            self.query(
                "CREATE OR REPLACE TEMP TABLE matching AS "
                f"SELECT _place, duration, {key} AS key FROM clips "
                f"WHERE {self.condition(where, search)}"
            )
            total = self.query("SELECT count(*), coalesce(sum(duration), 0) FROM matching")
            places = self.query(
                f"SELECT _place FROM matching ORDER BY key {direction} NULLS LAST, _place "
                f"LIMIT {max(limit, 0):d} OFFSET {max(offset, 0):d}"
            )
            rows = [self.row(place) for place in places[0].to_pylist()]
        return Page(rows, total[0][0].as_py(), total[1][0].as_py())

    def clip(self, clip_id: str) -> Row | None:
        with self._lock:
            place = self._find([clip_id])[clip_id]
            return self.row(place) if place >= 0 else None

    def row(self, place: int) -> Row:
        with self._lock:
            row = self._decided[place][1] if place in self._decided else self.stored_row(place)
            return row | {"speaker": self.renamed.get(row["_speaker"], row["_speaker"])}

    def stored_row(self, place: int) -> Row:
        """As `clean` left it."""
        return self._stored.slice(place, 1).to_pylist()[0]

    def decided(self, place: int) -> ClipDecisions:
        return self._decided[place][0] if place in self._decided else ClipDecisions()

    def decisions_without_effect(self) -> list[str]:
        """The ids of clips that are gone, or that were kept and have been dropped since."""
        gone = [clip for clip in self.decisions.clips if self._places[clip] < 0]
        kept = (row for decided, row in self._decided.values() if decided.verdict == "keep")
        return gone + [row["id"] for row in kept if row["outcome"] == "dropped"]

    def take(self, place: int) -> Take | None:
        """The file that stands in for the clip's stored audio, if one does."""
        return take_in_use(self._stored["outcome"][place].as_py(), self.decided(place))

    def locate(self, place: int) -> tuple[ShardFile, int]:
        """The row's file, and its number there."""
        number = bisect.bisect_right(self.starts, place) - 1
        return self.files[number], place - self.starts[number]

    def stored_audio(self, place: int) -> bytes | None:
        """FLAC. A dropped clip has none."""
        file, row = self.locate(place)
        if not file.language:
            return None
        parquet = pq.ParquetFile(io.BytesIO(self.corpus.checked_bytes(file)))
        return parquet.read(["audio"])[0][row]["bytes"].as_py()

    def audio(self, place: int) -> bytes | None:
        """FLAC, as an export would have it."""
        if take := self.take(place):
            return take_audio(self.corpus, take, self.row(place)["id"])
        return self.stored_audio(place)

    def renaming(self, speaker: str, name: str) -> RenameVoices:
        """The decision that renames `speaker`. A `name` that another voice has merges the two."""
        found = self.query(
            f"SELECT _speaker, min_by(id, md5(id), {_CLIPS_OF_A_VOICE}) AS clips FROM clips "
            f"WHERE speaker = {quoted(speaker)} GROUP BY _speaker ORDER BY _speaker"
        )
        if not found.num_rows:
            raise SelectionError(f"The output has no speaker '{speaker}'.")
        voices = dict(zip(found[0].to_pylist(), found[1].to_pylist(), strict=True))
        return RenameVoices(voices=voices, name=name)

    def decide(self, decision: Decision) -> None:
        """Store the decision, and apply it."""
        with self._lock:
            append_decision(self.corpus.folder, decision)
            self.reload_decisions()

    def reload_decisions(self) -> None:
        with self._lock:
            self.decisions = decisions = read_decisions(self.corpus.folder)
            samples = [c for r in decisions.renames for clips in r.voices.values() for c in clips]
            places = self._find([*decisions.clips, *samples])
            self._decided = {
                places[clip]: self._decided_row(places[clip], decided)
                for clip, decided in decisions.clips.items()
                if places[clip] >= 0
            }
            speakers = self._stored["_speaker"]
            heard = {c: speakers[places[c]].as_py() for c in samples if places[c] >= 0}
            self.renamed = new_names(decisions.renames, heard)  # By stored name.
            self._make_view()

    def _decided_row(self, place: int, decided: ClipDecisions) -> tuple[ClipDecisions, Row]:
        if place in self._decided and self._decided[place][0] == decided:
            return self._decided[place]
        row = self.stored_row(place)
        take = take_in_use(row["outcome"], decided)
        stored = {name: row[shown] for name, shown in self.names.items() if shown in row}
        reviewed = reviewed_row(self.corpus, stored, decided)
        row |= {self.names[name]: value for name, value in reviewed.items()}
        if take and take.labels is not None and row["split"] is None:
            row["split"] = split_name(take.labels.get("split") or "train")
        edits = {"take": take, "text": decided.correction}
        edited = ", ".join(name for name, edit in edits.items() if edit) or None
        return decided, row | {
            "decision": decided.verdict,
            "edited": edited,
            "_speaker": row["speaker"],
        }

    def _make_view(self) -> None:
        stored, columns = self._stored, "*"
        decided = pa.Table.from_pylist([row for _, row in self._decided.values()], stored.schema)
        self.register("stored", stored)
        rows = "SELECT * FROM stored"
        if self._decided:
            self.register("decided", decided)
            rows += " ANTI JOIN decided USING (_place) UNION ALL SELECT * FROM decided"
        rows = f"({rows}) AS clip"
        if self.renamed:
            names = {"old": list(self.renamed), "new": list(self.renamed.values())}
            self.register("renamed", pa.table(names))
            columns = "clip.* REPLACE (coalesce(renamed.new, clip.speaker) AS speaker)"
            rows += " LEFT JOIN renamed ON clip.speaker = renamed.old"
        self.query(f"CREATE OR REPLACE TEMP VIEW clips AS SELECT {columns} FROM {rows}")

    def _find(self, ids: Iterable[str]) -> dict[str, int]:
        if new := [clip for clip in ids if clip not in self._places]:
            is_wanted = pc.is_in(self._stored["id"], pa.array(new, pa.string()))
            found = self._stored.select(["id", "_place"]).filter(is_wanted)
            self._places |= dict.fromkeys(new, -1)
            self._places |= zip(found[0].to_pylist(), found[1].to_pylist(), strict=True)
        return self._places

    def _load(
        self, kept: list[ShardFile], dropped: list[ShardFile], columns: Collection[str] | None
    ) -> pa.Table:
        wanted = _ALWAYS | {name.lower() for name in columns or self.names.values()}
        names = [name for name, shown in self.names.items() if shown.lower() in wanted]
        fields = [self.corpus.schema.field(name).with_name(self.names[name]) for name in names]
        schema = pa.schema([*fields, *ADDED])
        splits = _repeated([file.split for file in kept], [file.rows for file in kept])
        parts: list[pa.Table] = []
        start = 0

        def add(table: pa.Table, **more: pa.Array) -> None:
            nonlocal start
            size = table.num_rows
            has = dict(zip(table.column_names, map(_without_nan, table.columns), strict=True))
            has |= more | {"_place": pa.array(np.arange(start, start + size))}
            has["_speaker"] = has.get("speaker", pa.nulls(size, pa.string()))
            arrays = [has[f.name] if f.name in has else pa.nulls(size, f.type) for f in schema]
            parts.append(pa.Table.from_arrays(arrays, schema=schema))
            start += size

        for table in read_light(self.corpus, kept, None if columns is None else names):
            shown = [self.names[name] for name in table.column_names]
            add(table.rename_columns(shown), split=splits.slice(start, table.num_rows))
        for table in read_light(self.corpus, dropped, None if columns is None else DROPPED.names):
            add(table, outcome=_repeated(["dropped"], [table.num_rows]))
        return pa.concat_tables(parts) if parts else pa.Table.from_batches([], schema)


def table_names(corpus: CleanedCorpus) -> dict[str, str]:
    """The name in the table of each stored column. SQL takes `Text` and `text` for the same."""
    theirs = corpus.source_columns
    light = [name for name in corpus.schema.names if name != "audio"]
    taken, names = set(ADDED.names), {}
    for name in sorted(light, key=lambda name: name in theirs):
        shown = name
        while not shown or shown.lower() in taken:
            shown = f"source_{shown}"
        taken.add(shown.lower())
        names[name] = shown
    return {name: names[name] for name in light}


def _repeated(values: Sequence[str], counts: Sequence[int]) -> pa.Array:
    return pa.array(values, pa.string()).take(np.repeat(np.arange(len(values)), counts))


def _without_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In SQL, NaN is greater than every number."""
    if column.type != pa.float64() or not pc.any(is_nan := pc.is_nan(column)).as_py():
        return column
    return pc.if_else(is_nan, None, column)
