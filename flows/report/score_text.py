"""What `score` prints: a table, a histogram for each metric, and what could not be scored."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.table import Table

from catalogs.wording import counted, spell_time
from enhancer.metrics.catalogue import Metric
from enhancer.metrics.intervals import mean_interval
from enhancer.metrics.summary import Summary

BAR_WIDTH = 16
BINS = 8
FEWEST_FOR_HISTOGRAM = 2


def print_summary(summary: Summary) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"{counted(summary.clips)}, {spell_time(summary.seconds)}\n")
    console.print(_overview(summary))
    if table := _by_language(summary):
        console.print("", table)
    block = "█" if console.encoding.startswith("utf") else "#"
    plots = [
        histogram(values, metric.title, block)
        for metric, column in _main_columns(summary)
        if len(values := summary.values(column)) >= FEWEST_FOR_HISTOGRAM
    ]
    if plots:
        console.print("", Columns(plots, padding=(1, 4), equal=True))
    if notes := list(_notes(summary)):
        console.print("\n" + "\n".join(notes), soft_wrap=True)


def histogram(values: np.ndarray, title: str, block: str = "█") -> str:
    """Bins of a round width, each labelled with its lower edge."""
    rough = max(np.ptp(values) / BINS, 1e-3)
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.7)
    bins = np.floor(np.round(values / step, 9)).astype(int)
    counts = np.bincount(bins - bins.min())
    digits = max(0, -int(np.floor(np.log10(step))))
    lines = [title]
    for index, count in enumerate(counts, bins.min()):
        bar = block * int(np.ceil(BAR_WIDTH * count / counts.max()))
        lines.append(f"{index * step:6.{digits}f} {bar}{f' {count:,}' * bool(count)}")
    return "\n".join(lines)


def _overview(summary: Summary) -> Table:
    table = _table("Metric", "Mean", "95% margin", "Worst 5%", "Median", "Clips")
    for metric in summary.metrics:
        for column, title in metric.columns(summary.settings).items():
            values = summary.values(column)
            title += " (lower is better)" * metric.lower_is_better
            if not len(values):
                table.add_row(title, "missing", "", "", "", "0")
                continue
            mean = mean_interval(values)
            margin = f"{mean.half_width:.3f}" if len(values) > 1 else ""
            worst, median = np.quantile(values, [0.95 if metric.lower_is_better else 0.05, 0.5])
            cells = f"{mean.mean:.3f}", margin, f"{worst:.3f}", f"{median:.3f}"
            table.add_row(title, *cells, f"{len(values):,}")
    return table


def _by_language(summary: Summary) -> Table | None:
    described = summary.as_dict()["metrics"]
    means = {m.title: described[column]["by_language"] for m, column in _main_columns(summary)}
    means = {title: values for title, values in means.items() if values}
    languages = sorted({language for values in means.values() for language in values})
    if len(languages) < 2:
        return None
    table = _table("Language", *means)
    for language in languages:
        cells = (
            f"{values[language]:.3f}" if language in values else "" for values in means.values()
        )
        table.add_row(language, *cells)
    return table


def _notes(summary: Summary) -> Iterator[str]:
    for metric in summary.metrics:
        if metric.model and metric.name not in summary.missing:
            yield f"{metric.name} is by {metric.model(summary.settings)}."
    for name, reason in summary.missing.items():
        yield f"{name} is missing: {reason}"
    affected = defaultdict(list)
    for name, reasons in summary.problems.items():
        for reason, count in reasons.items():
            affected[count, reason].append(name)
    for (count, reason), names in sorted(affected.items(), reverse=True)[:12]:
        yield f"No {', '.join(names)} for {counted(count)}: {reason}."
    if summary.settings.metrics == ("quick",):
        yield "--metrics all adds NISQA, UTMOS, CAcc and others, which download their models."


def _main_columns(summary: Summary) -> list[tuple[Metric, str]]:
    return [(metric, next(iter(metric.columns(summary.settings)))) for metric in summary.metrics]


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for header in others:
        table.add_column(header, justify="right", overflow="fold")
    return table
