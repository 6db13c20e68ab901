import numpy as np
import pytest

from catalogs.clip import AudioRef
from configs.cleaning import CleanSettings
from flows.cleaning.step import AudioClip, Models
from flows.cleaning.steps.guard import Guard
from tests.flows.cleaning.guard.test_guard import RATE, hissy, judge
from tests.support import harmful


@pytest.fixture(scope="module")
def takes(sentences):
    """A noisy sentence and a clean one; both clean; and those with a late word muted."""
    first, second = np.pad(sentences[0][0], (0, RATE)), sentences[2][0]
    starts = np.r_[hissy(first[:-RATE], 10), first[-RATE:]], first, first
    ends = second, second, harmful.mute(second, RATE)
    return [np.concatenate(parts) for parts in zip(starts, ends, strict=True)]


def test_a_lost_word_is_put_back_at_the_enhanced_level_and_the_rest_stays_enhanced(takes):
    original, clean, muted = takes
    verdict = judge(original, muted / 2)
    assert (verdict.outcome, verdict.checks["speech"]) == ("enhanced", "mended")
    assert np.abs(verdict.mended.waveform - clean / 2).max() < 1e-3
    ((start, end),), lost = verdict.mended.spans, np.flatnonzero(muted != clean) / RATE
    assert lost[0] - 0.3 < start < lost[0] and lost[-1] < end < lost[-1] + 0.3


def test_the_row_holds_the_mended_audio_and_says_where(takes):
    original, clean, muted = takes
    settings = CleanSettings(guard={"mode": "signal", "dnsmos_per_hour": 0})
    clip = AudioClip("a", AudioRef("a.wav"), "a.wav", original=original, original_rate=RATE)
    clip.waveform = clip.enhanced = muted
    Guard(settings).run([clip], Models(settings))
    assert (clip.outcome, clip.reason) == ("enhanced", None)
    assert "speech=mended" in clip.guard and " spans=" in clip.guard
    assert clip.waveform is clip.enhanced and np.abs(clip.waveform - clean).max() < 1e-3


def test_nothing_is_mended_where_a_seam_would_show_or_nothing_is_gained(takes):
    original, clean, muted = takes
    for verdict in (
        judge(hissy(original, 20), muted),  # The noise would come and go.
        judge(original, -muted),  # The fades would cancel.
        judge(clean, muted),  # The result would be the original.
        judge(original, muted, max_mended=0.1),
    ):
        assert verdict.reason.startswith("speech_missing") and verdict.mended is None
