"""The sums of run.json, taken again over the rows that are published."""

from typing import Any

from catalogs.selection.conditions import identifier
from catalogs.selection.rules import has_own
from catalogs.selection.table import ClipTable
from catalogs.store.reader import CleanedCorpus
from catalogs.store.schema import MODEL

NOT_SELECTED = "not selected"


def summed_columns(corpus: CleanedCorpus) -> list[str]:
    return [MODEL, *corpus.score_columns]


def selected_sums(table: ClipTable) -> dict[str, Any]:
    """The `tally`, `scores` and `models`. A clip that is left out counts as dropped."""
    tally = table.query(
        f"""
        SELECT language, if(is_chosen, outcome, 'dropped') AS outcome,
            if(is_chosen OR outcome = 'dropped', nullif(split_part(reason, ':', 1), ''),
                '{NOT_SELECTED}') AS reason,
            count(*) AS clips, round(sum(coalesce(duration, 0)), 6) AS seconds
        FROM (SELECT *, _place IN (SELECT _place FROM chosen) AS is_chosen FROM clips)
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        """
    )
    scores = {}
    for name in table.corpus.run["scores"]:
        before, after = (identifier(table.names[f"{name}_{when}"]) for when in ("before", "after"))
        (score,) = table.query(
            f"SELECT count(*) AS clips, avg({before}) AS before, avg({after}) AS after "
            f"FROM selected WHERE isfinite({before}) AND isfinite({after})"
        ).to_pylist()
        if score["clips"]:
            scores[name] = score
    models = {}
    if has_own(table.corpus, MODEL):
        found = table.query(
            f"SELECT {MODEL}, count(*) FROM selected WHERE {MODEL} != '' GROUP BY 1"
        )
        models = dict(zip(found[0].to_pylist(), found[1].to_pylist(), strict=True))
    return {"tally": tally.to_pylist(), "scores": scores, "models": models}
