import numpy as np
import pytest

from catalogs.audio.resample import resample
from configs.guard import GuardSettings
from enhancer.judges import vad
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.simulation import degradations
from flows.cleaning.guard.guard import Guard, Pair
from flows.cleaning.guard.words import check_words
from tests.support import harmful
from tests.support.speech import clean_clips, noisy_clips

RATE = 16000


def guard(**settings):
    return Guard(GuardSettings(**{"mode": "signal", "dnsmos_per_hour": 0} | settings))


def judge(original, enhanced, rate=RATE, **settings):
    (verdict,) = guard(**settings).review([Pair("clip", original, enhanced, rate)])
    return verdict


def hissy(clip, snr=5):
    hiss = np.random.default_rng(0).standard_normal(len(clip)).astype(np.float32)
    return degradations.add_noise(clip, hiss, snr)


@pytest.mark.parametrize(
    ("harm", "check"),
    [(harmful.mute, "speech"), (harmful.muffle, "spectrum"), (harmful.swap, "content")],
)
def test_harm_is_caught_without_a_recogniser(harm, check):
    clips = clean_clips() + noisy_clips()
    verdicts = [judge(clip, harm(clip, rate), rate) for clip, rate, _ in clips]
    caught = [verdict for verdict in verdicts if verdict.checks[check] == "failed"]
    assert len(caught) >= 0.9 * len(clips)
    assert all(v.outcome == "original" and v.after == v.before for v in caught)


def test_a_perfect_repair_of_each_degradation_is_kept():
    for (clean, rate, _), (noisy, _, _) in zip(clean_clips(), noisy_clips(), strict=True):
        assert judge(noisy, clean, rate).reason is None


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 96000])
def test_rate_and_level_do_not_matter(sentences, rate):
    clean = resample(sentences[0][0], RATE, rate) * np.float32(0.01)
    assert judge(hissy(clean, 15), clean * 4, rate).reason is None
    assert judge(clean, harmful.mute(clean, rate) * 4, rate).reason.startswith("speech_missing")


def test_a_quiet_talker_after_a_loud_one_must_survive(sentences):
    loud, quiet = sentences[0][0], sentences[1][0] * np.float32(0.02)
    verdict = judge(np.concatenate([loud, quiet]), np.concatenate([loud, quiet * 0.03]))
    assert verdict.reason.startswith("speech_missing")
    assert float(verdict.reason.split()[-2]) > len(loud) / RATE


def test_an_enhancer_that_adds_hiss_lowers_the_quality(sentences):
    clip = sentences[0][0]
    verdict = judge(clip, hissy(clip, 10))
    assert verdict.checks["quality"] == "failed"
    repaired = judge(hissy(clip, 10), clip)
    assert repaired.after["vqscore"] > repaired.before["vqscore"]


def test_words_invented_in_digital_silence_are_caught(sentences):
    clip, word = sentences[0][0], sentences[2][0][8000:14000]
    original, enhanced = np.pad(clip, (0, RATE)), np.concatenate([clip, np.pad(word, 5000)])
    assert judge(original, enhanced).reason.startswith("sound_added")


@pytest.mark.parametrize("mode", ["signal", "off"])
def test_broken_output_is_never_kept(sentences, mode):
    clip = sentences[0][0]
    for broken in (np.where(clip > 0.1, np.nan, clip), clip * 1e30, clip[:-1]):
        assert judge(clip, broken, mode=mode).reason.startswith("bad_samples")
    assert (judge(clip, clip * 0, mode=mode).outcome == "enhanced") == (mode == "off")


@pytest.mark.parametrize("samples", [0, 1, 400, 16000])
def test_a_clip_without_speech_stays_as_it_was(samples):
    silence = np.zeros(samples, np.float32)
    verdict = judge(silence, silence)
    assert (verdict.outcome, verdict.before) == ("original", {"vqscore": None, "dnsmos": None})
    if samples:
        assert judge(silence + 0.1, silence).reason.startswith("no_speech")


def test_quality_is_judged_except_on_a_lone_word(sentences):
    clip = sentences[0][0]
    assert judge(clip, hissy(clip)).checks["quality"] == "failed"
    word = clip[RATE // 2 :][: 7 * RATE // 10]
    assert judge(word, hissy(word)).checks["quality"] == "abstained"


def test_another_voice_is_caught_where_a_speaker_model_is_named(sentences):
    clip, other = sentences[0][0], np.resize(sentences[1][0], len(sentences[0][0]))
    lax = dict.fromkeys(["max_missing", "max_silenced", "max_dulling", "max_added"], 200)
    lax["max_quality_fall"] = 1
    assert "speaker" not in judge(clip, other, **lax).checks
    assert judge(clip, other, speaker_model="resemblyzer", **lax).reason.startswith("voice_changed")
    for snr, status in ((30, "passed"), (0, "abstained")):
        assert (
            judge(hissy(clip, snr), clip, speaker_model="resemblyzer").checks["speaker"] == status
        )


def test_dnsmos_is_sampled_by_id_at_the_rate_asked_for(sentences, monkeypatch):
    from enhancer.metrics.dnsmos import Dnsmos

    monkeypatch.setattr("flows.cleaning.guard.guard.dnsmos", lambda *_: Dnsmos(3, 3, 3))
    clip = sentences[0][0][8000:9800]
    pairs = [Pair(str(number), clip, clip / 2, RATE) for number in range(400)]
    verdicts = guard(mode="off", dnsmos_per_hour=8000).review(pairs)  # A quarter of them.
    sampled = [verdict.before["dnsmos"] for verdict in verdicts]
    assert 70 < sampled.count(3) < 130
    assert [verdict.after["dnsmos"] for verdict in verdicts] == sampled


def test_whisper_hears_only_clips_in_doubt_and_abstains_where_it_cannot_read(
    full_guard, sentences, monkeypatch
):
    clip, text = sentences[1]
    noisy = hissy(clip)
    verdicts = full_guard.review([Pair("barely touched", hissy(clip, 40), clip, RATE, text, "en")])
    monkeypatch.setattr(full_guard, "settings", full_guard.settings.model_copy(update={"doubt": 0}))
    verdicts += full_guard.review(
        [
            Pair("denoised", noisy, clip, RATE, text, "en"),
            Pair("in Twi", noisy, clip, RATE, text, "tw"),
            Pair("unreadable", noisy, clip, RATE, text, "en", heard=""),
        ]
    )
    assert [v.checks["words"] for v in verdicts] == ["skipped", "passed", "abstained", "abstained"]
    assert all(verdict.outcome == "enhanced" for verdict in verdicts)
    assert verdicts[2].summary.endswith("words=abstained")


def test_changed_words_are_heard_with_or_without_a_transcript(recogniser, sentences):
    clip, text = sentences[1]
    swapped = np.concatenate([clip[:RATE], np.resize(sentences[3][0], len(clip) - RATE)])
    pairs = [
        Pair("a", clip, swapped, RATE, text.upper(), "en"),
        Pair("b", clip, swapped, RATE),
        Pair("c", clip, clip / 2, RATE, "This transcript belongs to another clip.", "en"),
    ]
    speech = [vad.speech_probabilities(clip, RATE)] * 3
    first, second, third = check_words(recogniser, pairs, speech, GuardSettings())
    assert first.reason.startswith("words_changed: CER against the transcript")
    assert second.reason.startswith("words_changed: CER against the original")
    assert third.status == "passed"


def test_without_whisper_the_full_guard_fails_at_once_and_names_the_other(hub):
    with pytest.raises(ModelUnavailable, match="--guard signal"):
        Guard(GuardSettings())
    asked = len(hub.server.requests)
    guard()
    assert len(hub.server.requests) == asked
