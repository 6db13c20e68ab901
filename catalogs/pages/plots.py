"""Plots as inline SVG, which take their colours from the page."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from catalogs.pages.shell import render_part
from catalogs.wording import counted, spell_share, spell_time

WIDTH, HEIGHT, MARGIN = 480, 210, 14
BASELINE = HEIGHT - 26
ROW_HEIGHT = 28
BINS, FEWEST_FOR_BARS = 80, 10
MAX_POINTS = 400


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        room = 0.04 * (high - low) or 0.05 * abs(high) or 0.5
        return cls(low - room, high + room, start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = _round_step((self.high - self.low) / 6)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(index * step), f"{index * step:,g}") for index in multiples]


@dataclass(frozen=True)
class Cut:
    """What a histogram needs to tell how much audio a cut on its last series keeps."""

    column: str  # As a condition names it.
    seconds: np.ndarray  # Of each clip, in the order of the values.


def histogram(
    series: Mapping[str, Sequence[float] | np.ndarray], title: str, cut: Cut | None = None
) -> Markup:
    """Distributions laid over each other, each with its mean. Missing values are left out.

    A handful of values have no shape, and are drawn as dots.
    """
    whole = {name: np.asarray(values, float) for name, values in series.items()}
    arrays = {name: values[np.isfinite(values)] for name, values in whole.items()}
    arrays = {name: values for name, values in arrays.items() if len(values)}
    if not arrays:
        return Markup()
    most = max(map(len, arrays.values()))
    # A few outliers would squeeze the rest into one bar: they count towards the outer bars.
    ends = [
        end
        for values in arrays.values()
        for end in np.quantile(values, (0.001, 0.999), method="nearest")
    ]
    edges = _round_edges(min(ends), max(ends), int(np.clip(3 * math.sqrt(most), 16, BINS)))
    x = Axis(edges[0], edges[-1], MARGIN, WIDTH - MARGIN)
    counts = {name: np.histogram(v.clip(x.low, x.high), edges)[0] for name, v in arrays.items()}
    is_few = most < FEWEST_FOR_BARS
    baseline = 56 if is_few else BASELINE
    y = Axis(0, max(count.max() for count in counts.values()), baseline, MARGIN)
    shapes = [
        {
            "name": name,
            "series": place if len(series) > 1 else 1,
            "dots": [x(value) for value in values] if is_few else [],
            "path": f"M{x.start} {baseline}"
            + "".join(f"V{y(n)}H{x(edge)}" for n, edge in zip(counts[name], edges[1:], strict=True))
            + f"V{baseline}",
            "mean": float(values.mean()),
        }
        for place, (name, values) in enumerate(arrays.items())
    ]
    columns = [
        (
            x(low),
            f"{low:g} to {high:g}: "
            + ", ".join(f"{name} {count[index]:,}" for name, count in counts.items()),
        )
        for index, (low, high) in enumerate(itertools.pairwise(edges))
    ]
    told = cut and {
        "column": cut.column,
        "baseline": baseline,
        "edges": _kept_at(edges, [*whole.values()][-1], cut.seconds, x),
    }
    return _plot("histogram.html", title, x, baseline, shapes=shapes, columns=columns, cut=told)


def _round_edges(low: float, high: float, most: int) -> list[float]:
    """Round numbers from `low` to beyond `high`, each exactly what its decimals read as."""
    step = _round_step(max((high - low or abs(high) or 1) / most, 1e-9 * abs(high)))
    multiples = range(math.floor(low / step), math.floor(high / step + 1e-6) + 2)
    return [float(f"{multiple * step:.12g}") for multiple in multiples]


def _round_step(rough: float) -> float:
    power = 10 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)


def _kept_at(
    edges: list[float], values: np.ndarray, seconds: np.ndarray, x: Axis
) -> list[dict[str, object]]:
    """A clip without a value meets no condition, and is kept on neither side."""
    known, total = ~np.isnan(values), float(seconds.sum())
    places = np.searchsorted(edges, values[known], side="right")
    clips = np.bincount(places, minlength=len(edges) + 1).cumsum()
    time = np.bincount(places, seconds[known], len(edges) + 1).cumsum()

    def told(count: int, kept: float) -> str:
        return f"{spell_time(kept)} ({spell_share(kept, total)}), {counted(int(count))}"

    return [
        {
            "x": x(edge),
            "value": np.format_float_positional(edge, trim="-"),
            "below": told(clips[index], time[index]),
            "above": told(clips[-1] - clips[index], time[-1] - time[index]),
        }
        for index, edge in enumerate(edges)
    ]


def interval_plot(rows: Sequence[tuple[str, float, float, float]], title: str) -> Markup:
    """A dot and a whisker for each (label, mean, low, high). Bounds that are NaN draw none."""
    rows = [row for row in rows if math.isfinite(row[1])]
    x = Axis.around((value for row in rows for value in row[1:]), 0.42 * WIDTH, WIDTH - 56)
    marks = [
        {
            "label": label,
            "y": (index + 0.6) * ROW_HEIGHT,
            "mean": mean,
            "ends": (low, high) if math.isfinite(low + high) else (mean, mean),
        }
        for index, (label, mean, low, high) in enumerate(rows)
    ]
    return _plot("intervals.html", title, x, baseline=(len(rows) + 0.3) * ROW_HEIGHT, marks=marks)


def line_plot(series: Mapping[str, Sequence[tuple[float, float]]], title: str) -> Markup:
    """A line through the (x, y) points of each series. Long ones are drawn as local means."""
    arrays = {name: np.asarray(points, float).reshape(-1, 2) for name, points in series.items()}
    arrays = {name: points[np.isfinite(points).all(axis=1)] for name, points in arrays.items()}
    lines = {
        name: [run.mean(axis=0) for run in np.array_split(points, min(len(points), MAX_POINTS))]
        for name, points in arrays.items()
        if len(points)
    }
    every = [point for line in lines.values() for point in line]
    x = Axis.around((point[0] for point in every), 46, WIDTH - MARGIN)
    y = Axis.around((point[1] for point in every), BASELINE, MARGIN)
    shapes = [
        {"name": name, "path": "M" + "L".join(f"{x(a)} {y(b)}" for a, b in line) + "h0"}
        for name, line in lines.items()
    ]
    return _plot("lines.html", title, x, y=y, shapes=shapes)


def _plot(template: str, title: str, x: Axis, baseline: float = BASELINE, **more: object) -> Markup:
    return render_part(template, title=title, x=x, width=WIDTH, baseline=baseline, **more)
