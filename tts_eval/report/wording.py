"""Results in words and cells, for the page and the terminal alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from tts_eval.clips import ENHANCED

Row = Mapping[str, Any]

_NAMES = {"cer": "CER %", "wer": "WER %", "spksim": "SpkSim", "fcd": "FCD"}


def title(metric: str) -> str:
    kind, _, reference = metric.partition("_")
    return _NAMES[kind] + (f" vs {reference}" if reference else "")


def number(metric: str, value: Row | None, sign: str = "") -> str:
    if value is None:
        return "missing"
    size = max(abs(value[end] or 0) for end in ("mean", "low", "high"))
    digits = {"cer": 1, "wer": 1, "spk": 3}.get(metric[:3], 3 if 0.001 < size < 10 else 0)
    margin = "" if value["high"] is None else f" ± {value['high'] - value['mean']:.{digits}f}"
    return f"{value['mean']:{sign}.{digits}f}{margin}"


def change(metric: str, value: Row | None) -> str:
    if value is None:
        return "missing"
    return f"{number(metric, value['difference'], '+')}, {value['difference']['verdict']}"


def score_table(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    header = ["Audio", *map(title, rows[0]["metrics"])]
    return header, [[row["name"], *(number(*m) for m in row["metrics"].items())] for row in rows]


def main_row(rows: Sequence[Row]) -> Row | None:
    """The comparison that was asked for: both enhanced, or else the TTS that was entered last."""
    compared = [row for row in rows if row["against"]]
    both = [row for row in compared if row["training"] == row["context"] == ENHANCED]
    return next(iter(both or [row for row in compared[::-1] if row["kind"] == "other"]), None)


def verdict(rows: Sequence[Row]) -> str | None:
    row = main_row(rows)
    if row is None:
        return None
    found: dict[str, list[str]] = {"better": [], "worse": [], "no clear difference": []}
    for metric, value in row["metrics"].items():
        if value:
            found[value["difference"]["verdict"]].append(title(metric).removesuffix(" %"))
    parts = [f"{word} in {', '.join(names)}" for word, names in found.items() if names]
    return f"“{row['name']}” against “{row['against']}”: {'; '.join(parts)}."


def summary(results: Row) -> str:
    """Narrow enough for a terminal: the error rates, and the verdict."""
    lines = []
    for language, table in results["languages"].items():
        rows = table["rows"]
        width = max(len(row["name"]) for row in rows)
        lines.append(f"{language:{width}}{title('cer'):>15}{title('wer'):>15}")
        for row in rows:
            rates = "".join(f"{number(name, row['metrics'][name]):>15}" for name in ("cer", "wer"))
            failed = f"  ({row['failed']} of {row['clips']} failed)" if row["failed"] else ""
            lines.append(f"{row['name']:{width}}{rates}{failed}")
        lines += filter(None, [verdict(rows)])
        lines.append("")
    return "\n".join([*lines, *results["notes"], results["intervals"]])
