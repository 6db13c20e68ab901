"""The signal guard's verdicts on a part of the benchmark, against the truth."""

from collections import Counter, defaultdict

from configs.guard import GuardSettings
from flows.cleaning.guard.guard import Guard, Pair
from flows.cleaning.guard.spectra import Spectra
from tests.benchmarks.guard.cases import STAND_INS


def score(examples, settings: GuardSettings) -> str:
    """A Markdown table. Seeded harm that the dry speech finds too slight to notice is left out."""
    guard, counts = Guard(settings, "cpu"), defaultdict(Counter)
    for example in examples:
        if rows := rows_of(example):
            case = example.case
            (verdict,) = guard.review([Pair("", case.original, example.take, case.rate)])
            outcome = "refused" if verdict.reason else "kept"
            if verdict.mended:
                left = example.truth_of(Spectra.of(verdict.mended.waveform, case.rate))
                outcome = "mended" if left.severity < 1 else "kept"
            for row in rows:
                counts[row][outcome] += 1
    lines = ["| Takes | Count | Refused | Mended | Kept |", "|---|---|---|---|---|"]
    for row, count in sorted(counts.items()):
        shares = (f"{count[name] / count.total():.1%}" for name in ("refused", "mended", "kept"))
        lines.append(f"| {row} | {count.total()} | {' | '.join(shares)} |")
    return "\n".join(lines)


def rows_of(example) -> list[str]:
    is_harmed, rooms = example.truth.severity >= 1, example.case.reverberant
    if example.seeded:
        return [f"Seeded: {example.seeded}"] * is_harmed
    if is_harmed:
        return ["Harmed by the enhancer itself"]
    groups = ["all"] + ["reverberant"] * rooms
    if example.enhancer not in STAND_INS:
        groups += [f"{example.enhancer}, {group}" for group in groups]
    return [f"Harmless: {group}" for group in groups]
