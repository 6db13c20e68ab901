"""The sums of run.json, taken again over the rows that are published."""

from typing import Any

from catalogs.selection.conditions import identifier
from catalogs.selection.rules import has_own
from catalogs.selection.table import ClipTable
from catalogs.store.profile import MEANS, PROFILE, count_row, profile_of
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import DUPLICATE_OF, MODEL, TEXT_ORIGIN

NOT_SELECTED = "not selected"
_PROFILED = (
    "text", "bandwidth", "bandwidth_before", "music_before", "overlap", DUPLICATE_OF, TEXT_ORIGIN,
    *MEANS,
)  # fmt: skip


def summed_columns(corpus: CleanedCorpus) -> list[str]:
    return [MODEL, *_PROFILED, *corpus.score_columns]


def selected_sums(table: ClipTable) -> dict[str, Any]:
    """A clip that is left out counts as dropped."""
    return {
        "tally": _tally(table),
        "scores": _scores(table),
        "models": _models(table),
        PROFILE: _profile(table),
    }


def _tally(table: ClipTable) -> list[dict[str, Any]]:
    lines = table.query(
        f"""
        SELECT language, if(is_chosen, outcome, 'dropped') AS outcome,
            if(is_chosen OR outcome = 'dropped', nullif(split_part(reason, ':', 1), ''),
                '{NOT_SELECTED}') AS reason,
            count(*) AS clips, round(sum(coalesce(duration, 0)), 6) AS seconds
        FROM (SELECT *, _place IN (SELECT _place FROM chosen) AS is_chosen FROM clips)
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        """
    ).to_pylist()
    if not table.files[-1].language:  # The table has the dropped clips.
        return lines
    return lines + [line for line in table.corpus.run["tally"] if line["outcome"] == "dropped"]


def _scores(table: ClipTable) -> dict[str, Any]:
    scores = {}
    for name in table.corpus.run["scores"]:
        before, after = (identifier(table.names[f"{name}_{when}"]) for when in ("before", "after"))
        (scores[name],) = table.query(
            f"SELECT count(*) AS clips, avg({before}) AS before, avg({after}) AS after "
            f"FROM selected WHERE isfinite({before}) AND isfinite({after})"
        ).to_pylist()
    return {name: score for name, score in scores.items() if score["clips"]}


def _models(table: ClipTable) -> dict[str, int]:
    if not has_own(table.corpus, MODEL):
        return {}
    found = table.query(f"SELECT {MODEL}, count(*) FROM selected WHERE {MODEL} != '' GROUP BY 1")
    return dict(zip(found[0].to_pylist(), found[1].to_pylist(), strict=True))


def _profile(table: ClipTable) -> dict[str, Any]:
    names = ", ".join(name for name in _PROFILED if has_own(table.corpus, name))
    rows = table.query(f"SELECT duration, speaker, outcome, {names} FROM selected ORDER BY _place")
    return profile_of(
        count_row(row) for some in rows.to_batches(10_000) for row in some.to_pylist()
    )
