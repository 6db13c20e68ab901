"""The report's histograms, each with the audio that a cut on it keeps."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from catalogs.pages.plots import Cut, histogram
from catalogs.store.statistics import score_title
from catalogs.wording import counted
from flows.report.survey import Survey


def score_plots(survey: Survey) -> Iterator[Markup]:
    """The headline score comes first."""
    names = [name.removesuffix("_after") for name in survey.values if name.endswith("_after")]
    for name in sorted(names, key=lambda name: name != survey.score):
        after = survey.values[f"{name}_after"]
        before = survey.values.get(f"{name}_before", np.zeros(0))
        if scored := int(np.isfinite(after).sum()):
            title = f"{score_title(name)}, {counted(scored)}"
            yield histogram(
                {"Before": before, "After": after}, title, _cut(survey, f"{name}_after")
            )


def other_plots(survey: Survey) -> Iterator[Markup]:
    titles = {"duration": "Duration, seconds", "bandwidth": "Bandwidth, Hz"}
    for name, values in survey.values.items():
        if f"{name.removesuffix('_before').removesuffix('_after')}_after" not in survey.values:
            yield histogram({"Clips": values}, titles.get(name, name), _cut(survey, name))


def _cut(survey: Survey, column: str) -> Cut | None:
    """None on a score that most clips lack, where `--where` would refuse it."""
    is_usual = np.isfinite(survey.values[column]).mean() >= 0.5
    return Cut(column, survey.values["duration"]) if is_usual else None
