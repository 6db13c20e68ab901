"""The rules that judge each clip by itself: the user's filters, and ours."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from catalogs.selection.conditions import Condition, identifier, quoted
from catalogs.selection.errors import check_known
from catalogs.selection.reviewed import REVIEWED
from catalogs.selection.table import ClipTable
from catalogs.sources.languages import covers
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import DUPLICATE_OF, split_name
from configs.selection import SelectionSettings

MOS = "mos_after"
POOR_MOS = 3.0  # Under "fair", on the scale of five.
NO_TEXT, POOR = "no text", "reverted and still poor"
REVERTED = f"outcome = 'original' AND coalesce(reason, '') NOT IN ('no_model', '{REVIEWED}')"
_PUBLIC_LABELS = {"language", "heard_language", "outcome", "split", "text_origin"}


@dataclass(frozen=True)
class Rule:
    name: str  # What it keeps.
    reason: str  # What it leaves out.
    sql: str = "true"
    scores: tuple[str, ...] = ()  # Columns that most clips must have a value in.
    # Columns that must be published for `name` to be shown in public. None: it never is.
    discloses: frozenset[str] | None = frozenset()
    is_asked_for: bool = True


def has_own(corpus: CleanedCorpus, column: str) -> bool:
    """An old output lacks our newer columns, and its source may have used their names."""
    return column in corpus.schema.names and column not in corpus.source_columns


def score_column(name: str) -> str:
    return name if name.endswith(("_before", "_after")) else f"{name}_after"


def rules_for(table: ClipTable, settings: SelectionSettings, needs_text: bool) -> list[Rule]:
    """Refuses one that names something which the output lacks."""
    rules = [*_ours(table.corpus, settings), *_labels(table, settings), *_limits(table, settings)]
    rules += [_where(table, part) for part in table.conditions(settings.where or "")]
    if needs_text:
        rules.append(
            Rule("with text", NO_TEXT, r"regexp_matches(text, '[^\s\pZ\x0b\x1c-\x1f\x85]')")
        )
    return rules


def _ours(corpus: CleanedCorpus, settings: SelectionSettings) -> Iterator[Rule]:
    if "rejected" not in settings.include:
        sql = "decision IS DISTINCT FROM 'reject'"
        yield Rule("not rejected in review", "rejected", sql, is_asked_for=False)
    if "copies" not in settings.include and has_own(corpus, DUPLICATE_OF):
        sql = f"{DUPLICATE_OF} IS NULL"
        yield Rule("not a later copy of another clip", "later copies", sql, is_asked_for=False)
    if "poor" not in settings.include and settings.outcome != "original" and has_own(corpus, MOS):
        name = f"not reverted with {MOS} under {POOR_MOS:g}"
        sql = f"decision = 'keep' OR ({REVERTED} AND {MOS} < {POOR_MOS}) IS NOT TRUE"
        yield Rule(name, POOR, sql, is_asked_for=False)


def _labels(table: ClipTable, settings: SelectionSettings) -> Iterator[Rule]:
    asked = {"speaker": settings.speakers, "language": settings.languages, "split": settings.splits}
    for column, wanted in ((column, wanted) for column, wanted in asked.items() if wanted):
        sql = f"SELECT DISTINCT {column} FROM clips WHERE outcome != 'dropped' AND {column} != ''"
        known = sorted(table.query(sql)[0].to_pylist())
        matches = {name: _matching(column, name, known) for name in wanted}
        check_known(column, (name for name in wanted if not matches[name]), known)
        values = sorted({value for some in matches.values() for value in some})
        yield Rule(
            f"{column} {', '.join(values)}",
            f"another {column}",
            f"{column} IN ({', '.join(map(quoted, values))})",
            discloses=None if column == "speaker" else frozenset(),
        )
    if outcome := settings.outcome:
        yield Rule(f"outcome {outcome}", "another outcome", f"outcome = '{outcome}'")


def _matching(column: str, asked: str, known: Iterable[str]) -> list[str]:
    """A language or a split may be spelt in any way that `clean` takes."""
    if column == "language":
        return [value for value in known if covers(asked, value)]
    stored = split_name(asked) if column == "split" else asked
    return [value for value in known if value == stored]


def _limits(table: ClipTable, settings: SelectionSettings) -> Iterator[Rule]:
    def limit(column: str, sign: str, value: float, reason: str) -> Rule:
        sql = f"{identifier(column)} {sign} '{value!r}'::DOUBLE"
        return Rule(f"{column} {sign} {value:g}", reason, sql, (column,), frozenset({column}))

    if settings.min_duration is not None:
        yield limit("duration", ">=", settings.min_duration, "too short")
    if settings.max_duration is not None:
        yield limit("duration", "<=", settings.max_duration, "too long")
    scores = [name.removesuffix("_after") for name in table.corpus.score_columns]
    check_known("score", [name.removesuffix("_after") for name in settings.min_scores], scores)
    for name, least in settings.min_scores.items():
        yield limit(table.names[score_column(name)], ">=", least, f"low {name}")


def _where(table: ClipTable, part: Condition) -> Rule:
    """What it compares with text may be a name, or the very words that are to be kept out."""
    fields = [field for field in table.schema if field.name.lower() in part.columns]
    theirs = {table.names[name] for name in table.corpus.source_columns}
    numbers = {
        f.name for f in fields if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)
    }
    scores = sorted(n for n in numbers - theirs if n.lower() not in part.tested_for_null)
    names = frozenset(field.name for field in fields)
    is_harmless = names and names <= numbers | _PUBLIC_LABELS
    return Rule(str(part), f"not {part}", part.sql, tuple(scores), names if is_harmless else None)
