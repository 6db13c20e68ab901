# ruff: noqa: RUF001
"""The filter and the guard, given readings that a recogniser might write."""

import numpy as np
import pytest

from catalogs.clip import AudioRef
from configs.cleaning import CleanSettings
from configs.guard import GuardSettings
from enhancer.judges.asr.transcript import Likelihood, Transcript
from flows.cleaning.guard.pair import Pair
from flows.cleaning.guard.words import check_words
from flows.cleaning.models import RECOGNISER
from flows.cleaning.step import AudioClip
from flows.cleaning.steps.filter import drop_reason
from flows.cleaning.steps.hear import Hear

RATE = 16000
PRICE = "It costs five dollars and fifty cents."


class Readings:
    """A clip's first sample says which reading it gets."""

    def __init__(self, *texts):
        self.texts = texts

    def knows(self, language):
        return True

    def read(self, clips, languages, speech=None):
        pairs = zip(clips, languages, strict=True)
        return [Transcript(self.texts[int(clip[0])], code, -0.1) for (clip, _), code in pairs]

    def reading_of(self, waveform):
        return None

    def score(self, waveform, rate, text, language):
        """Every text is far less likely in the second clip."""
        return Likelihood(np.full(4, -1 - 5 * waveform[0]), True)


@pytest.mark.parametrize(
    ("language", "text", "reading", "is_kept"),
    [
        ("en", PRICE, "It costs $5.50.", True),
        ("en", PRICE, "It costs €1,987.", False),
        ("zh", "这个问题", "這個問題", True),
        ("en", "ɪt kˈɔsts fˈaɪv", "It costs five.", True),
    ],
)
def test_the_filter_drops_only_what_sounds_different(language, text, reading, is_kept):
    audio = {"waveform": np.zeros(RATE), "sample_rate": RATE}
    clip = AudioClip("a", AudioRef("a"), "", text, language=language, **audio)
    settings = CleanSettings(transcribe=True, filters={"max_mismatch": 0.3})
    Hear(settings).run([clip], {RECOGNISER: Readings(reading)})
    assert (drop_reason(settings.filters, clip) is None) == is_kept
    assert clip.text == text


@pytest.mark.parametrize(
    ("language", "text", "before", "after", "against"),
    [
        ("en", PRICE, PRICE, "It costs $5.50.", None),
        ("en", None, "It costs $5.50.", PRICE, None),
        ("en", PRICE, "It costs $5.50.", "It costs $9.12.", "the transcript"),
        ("es", "el ɡˈato kˈome en kˈasa", "El gato come en casa.", "El gato.", "the original"),
    ],
)
def test_the_guard_reverts_only_what_sounds_different(language, text, before, after, against):
    pair = Pair("a", np.zeros(RATE), np.ones(RATE), RATE, text, language)
    (finding,) = check_words(Readings(before, after), [pair], [np.ones(100)], GuardSettings())
    assert finding.status == ("failed" if against else "passed")
    assert not against or f"against {against}" in finding.reason
