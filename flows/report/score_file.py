"""One row for each clip that `score` saw, as CSV or JSON Lines."""

import contextlib
import csv
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from catalogs.atomic import replacing
from configs.errors import SettingsError
from enhancer.metrics.scoring import ClipScores
from enhancer.metrics.summary import Summary

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextlib.contextmanager
def clip_writer(path: Path, overwrite: bool) -> Iterator[Callable[[Summary, ClipScores], None]]:
    """The file appears only once it is whole."""
    is_csv = path.suffix.lower() == ".csv"
    if not is_csv and path.suffix.lower() != ".jsonl":
        raise SettingsError(f"--out takes a .csv or .jsonl file, not {path.name}.")
    if path.exists() and not overwrite:
        raise SettingsError(f"{path} exists. Choose another name, or add --overwrite.")
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)

        def write(summary: Summary, scores: ClipScores) -> None:
            row = _row(summary, scores)
            if not is_csv:
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
                return
            if summary.clips == 1:
                table.writerow(row)
            table.writerow(map(_as_text, row.values()))

        yield write


def _row(summary: Summary, scores: ClipScores) -> dict[str, object]:
    numbers = {"duration": scores.duration} | {c: scores.values.get(c) for c in summary.columns}
    problems = "; ".join(f"{name}: {reason}" for name, reason in scores.problems.items())
    return {
        "id": scores.id,
        "language": scores.language,
        **{name: value and round(value, 4) for name, value in numbers.items()},
        "problems": problems or None,
    }


def _as_text(cell: object) -> object:
    """A spreadsheet would run an id such as =SUM(1)."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
