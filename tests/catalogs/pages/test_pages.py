import io
import math
import re

import numpy as np
import pytest

from catalogs.pages import plots
from catalogs.pages.spectrogram import HEIGHT, height_of, spectrogram_png


@pytest.mark.parametrize(("rate", "hertz"), [(16000, 1000), (16000, 4000), (48000, 12000)])
def test_a_tone_lies_at_its_tick_and_nothing_above_the_band(rate, hertz):
    image = pytest.importorskip("PIL.Image")
    time = np.arange(rate) / rate
    tone = 0.05 * np.sin(2 * np.pi * hertz * time) * (time > 0.5)
    shades = np.asarray(image.open(io.BytesIO(spectrogram_png(tone, rate, 24000, 560))))[::-1]
    assert abs(shades[:, -20].argmax() - height_of(hertz, 24000) * HEIGHT) <= 1.5
    assert not shades[:, :100].any()
    assert not shades[math.ceil(height_of(rate / 2, 24000) * HEIGHT) + 1 :].any()


def test_a_histogram_counts_every_finite_value_once():
    values = [*np.random.default_rng(0).normal(size=5000), 1e6, math.nan]
    counts = [
        int(n.replace(",", ""))
        for n in re.findall(r": A ([\d,]+)<", plots.histogram({"A": values}, ""))
    ]
    assert sum(counts) == 5001
    assert max(counts) < 500


@pytest.mark.parametrize("values", [[], [0.0], [3.0, 3.0], [math.nan], [1e-9, math.inf]])
def test_plots_take_degenerate_values(values):
    drawn = (
        plots.histogram({"<b>": values}, "<b>")
        + plots.interval_plot([("<b>", value, math.nan, math.nan) for value in values], "<b>")
        + plots.line_plot({"<b>": list(enumerate(values))}, "<b>")
    )
    assert "<svg" in drawn
    assert not re.search(r"nan|inf|<b><b>", drawn)
