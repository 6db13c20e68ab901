"""Output options, filters, and names for missing speakers."""

import numpy as np
import pytest

from catalogs.audio.resample import resample
from catalogs.clip import AudioRef
from configs.cleaning import CleanSettings
from configs.errors import SettingsError
from configs.loading import load_settings
from configs.shaping import FilterSettings, OutputSettings
from enhancer.judges.speakers import clustering
from enhancer.judges.speakers.clustering import Voices
from flows.cleaning.models import SPEAKER_ENCODER
from flows.cleaning.step import AudioClip, Models
from flows.cleaning.steps.decode import working_rate
from flows.cleaning.steps.embed_voice import EmbedVoice
from flows.cleaning.steps.filter import drop_reason
from flows.cleaning.steps.finish import finish
from flows.cleaning.trimming import trim_edges
from tests.support.speech import clean_clips

SPEECH, RATE, _ = clean_clips()[0]
SPEECH = SPEECH[slice(*np.flatnonzero(np.abs(SPEECH) > 0.01)[[0, -1]])]


def measured(text="Hi.", mismatch=None):
    columns = {"bandwidth": 7000, "vqscore_after": 0.6, "dnsmos_after": 3}
    five_seconds = {"waveform": np.zeros(500), "sample_rate": 100}
    return AudioClip(
        "a", AudioRef(""), "", text, columns=columns, mismatch=mismatch, **five_seconds
    )


def test_by_default_nothing_is_changed_or_dropped():
    assert finish(SPEECH, RATE, OutputSettings())[0] is SPEECH
    assert drop_reason(FilterSettings(), measured(None, mismatch=1.0)) is None


def test_a_higher_rate_comes_before_enhancement_and_a_lower_after():
    output = OutputSettings(sample_rate=22050)
    assert [working_rate(rate, output) for rate in (8000, 48000)] == [22050, 48000]
    waveform, rate = finish(np.zeros(48000, np.float32), 48000, output)
    assert (len(waveform), rate) == (22050, 22050)


@pytest.mark.parametrize(("level", "seconds"), [(0.9, 2), (1e-4, 2), (0.1, 0.2)])
def test_loudness_agrees_with_the_standards_own_example(level, seconds):
    # ITU-R BS.1770: a full-scale 997 Hz sine on one channel reads -3.01 LUFS.
    sine = level * np.sin(2 * np.pi * 997 / 48000 * np.arange(int(48000 * seconds)))
    waveform, _ = finish(sine.astype(np.float32), 48000, OutputSettings(loudness=-23.01))
    assert np.abs(waveform).max() == pytest.approx(0.1, rel=0.01)


def test_loudness_scales_down_rather_than_clips():
    waveform, _ = finish(SPEECH, RATE, OutputSettings(loudness=-5))
    assert np.allclose(waveform, SPEECH / np.abs(SPEECH).max(), atol=1e-5)


@pytest.mark.parametrize("noise", [0, 1e-4, 5e-3])
def test_trimming_leaves_the_speech_and_a_margin(noise):
    padded = np.pad(SPEECH, 2 * RATE)
    padded[RATE // 2] = 0.5  # A click.
    padded += np.random.default_rng(0).normal(0, noise, len(padded)).astype(np.float32)
    waveform = trim_edges(padded, RATE, 0.1)
    assert abs(len(waveform) - len(SPEECH)) < 0.3 * RATE
    start = (waveform.ctypes.data - padded.ctypes.data) // 4
    lost = np.delete(np.pad(SPEECH, 2 * RATE), slice(start, start + len(waveform)))
    assert np.sum(lost**2) <= noise**2 * np.count_nonzero(lost)  # Only what the noise drowned.


def noise(seconds, below, band):
    """Noise in a band of Hz, so many dB below the speech."""
    from scipy import signal

    white = np.random.default_rng(0).normal(size=round(seconds * RATE))
    sound = signal.sosfilt(signal.butter(4, band, "bandpass", fs=RATE, output="sos"), white)
    return sound * SPEECH.std() / sound.std() * 10 ** (-below / 20)


@pytest.mark.parametrize(
    "edge",
    [
        np.r_[noise(0.4, 70, (100, 5000)), noise(0.9, 32, (100, 5000))],
        np.r_[np.zeros(RATE // 4), noise(0.4, 27, (500, 3000)), np.zeros(RATE // 2)],
        np.r_[np.zeros(RATE // 4), noise(1, 12, (20, 60)) * np.hanning(RATE)],
        np.r_[noise(0.08, 24, (1000, 6000)), np.zeros(RATE)],
    ],
    ids=["uneven room tone", "breath", "rumble", "key press"],
)
def test_trimming_cuts_quiet_sounds_that_are_not_speech(edge):
    padded = np.r_[edge, SPEECH, edge[::-1]].astype(np.float32)
    waveform, _ = finish(padded, RATE, OutputSettings(trim=True))
    assert 0.1 * RATE < len(waveform) - len(SPEECH) < 0.65 * RATE


def test_trimming_spares_a_weak_fricative_and_a_whispered_word():
    fricative, word = noise(0.15, 30, (3000, 7000)), noise(0.4, 15, (500, 4000))
    speech = np.r_[fricative, SPEECH, np.zeros(RATE // 2), word]
    waveform = trim_edges(np.pad(speech, RATE).astype(np.float32), RATE, 0)
    assert abs(len(waveform) - len(speech)) < 0.04 * RATE


@pytest.mark.parametrize("rate", [None, 8000])
@pytest.mark.parametrize(("start", "end"), [(0.02, 0.02), (0.2, 0.2), (-0.1, -0.1), (0.1, 0.09)])
def test_an_offset_is_neither_amplified_nor_taken_for_sound(start, end, rate):
    quiet = np.pad(0.2 * SPEECH, RATE)
    output = OutputSettings(trim=True, loudness=-23, sample_rate=rate)
    offset = np.linspace(start, end, len(quiet), dtype=np.float32)
    (plain, _), (waveform, _) = finish(quiet, RATE, output), finish(quiet + offset, RATE, output)
    assert len(waveform) == pytest.approx(len(plain), rel=0.02)
    assert waveform.std() == pytest.approx(plain.std(), rel=0.02)
    assert abs(waveform.mean()) < 1e-3 and abs(waveform[0]) < 2e-3


@pytest.mark.parametrize(
    ("recorded_at", "is_kept"), [(6000, False), (8000, False), (11025, False), (48000, True)]
)
def test_the_bandwidth_filter_does_not_count_invented_treble(recorded_at, is_kept):
    clip, hiss = measured(), np.random.default_rng(0).normal(0, 0.1, recorded_at)
    clip.original, clip.original_rate = resample(hiss.astype(np.float32), recorded_at, 24000), 24000
    clip.columns["bandwidth"] = 12000
    assert (drop_reason(FilterSettings(min_bandwidth=7000), clip) is None) == is_kept


@pytest.mark.parametrize("level", [-50, -58])
def test_trimming_spares_a_quiet_talker_after_a_loud_one(level):
    both = np.concatenate([SPEECH, SPEECH * (10 ** (level / 20) / SPEECH.std()), np.zeros(RATE)])
    waveform, _ = finish(both.astype(np.float32), RATE, OutputSettings(trim=True))
    assert abs(len(waveform) - 2 * len(SPEECH)) < 0.3 * RATE


@pytest.mark.parametrize("samples", [0, 1, 400, 16000])
def test_silence_passes_through_every_option(samples):
    output = OutputSettings(sample_rate=16000, loudness=-23, trim=True)
    waveform, _ = finish(np.zeros(samples, np.float32), 16000, output)
    assert len(waveform) == samples and not waveform.any()


@pytest.mark.parametrize(
    ("name", "passing", "failing", "reason"),
    [
        ("min_duration", 5, 6, "too_short: 5 s, under 6"),
        ("max_duration", 5, 4, "too_long: 5 s, over 4"),
        ("min_bandwidth", 7000, 10000, "low_bandwidth: 7000 Hz, under 10000"),
        ("min_vqscore", 0.6, 0.7, "low_quality: VQScore 0.600, under 0.7"),
        ("min_dnsmos", 3, 3.2, "low_quality: DNSMOS 3.00, under 3.2"),
        ("max_mismatch", 0.2, 0.1, "text_mismatch: character error rate 0.20, over 0.1"),
    ],
)
def test_each_filter_gives_its_reason(name, passing, failing, reason):
    assert drop_reason(FilterSettings(**{name: passing}), measured(mismatch=0.2)) is None
    assert drop_reason(FilterSettings(**{name: failing}), measured(mismatch=0.2)) == reason


def test_text_can_be_required():
    assert "no_text" in drop_reason(FilterSettings(require_text=True), measured(" "))


def test_the_voice_preset_cuts_no_clip_that_its_filters_refuse():
    voice = load_settings(CleanSettings, "clean", "voice")
    assert max(voice.segment.above, voice.segment.longest) <= voice.filters.max_duration
    with pytest.raises(SettingsError, match="min_duration is above"):
        load_settings(CleanSettings, "clean", "voice", ["filters.min_duration=20"])


def shard(name, people, seed):
    centres = np.random.default_rng(0).normal(size=(50, 64))
    vectors = centres[people] + 0.5 * np.random.default_rng(seed).normal(size=(len(people), 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return {f"{name}{n}": vector.astype(np.float32) for n, vector in enumerate(vectors)}


def test_voices_are_matched_across_batches_and_the_commonest_comes_first(monkeypatch):
    monkeypatch.setattr(clustering, "_BATCH", 64)
    people = [*range(40), *[7] * 20]
    shards = [shard(f"s{n}-", people, n + 1) for n in range(5)]
    voices = Voices.load(None)
    voices.learn(shards, 0.6)
    names = [list(voices.name(one).values()) for one in shards]
    assert len(voices) == len(set(names[0])) == 40
    assert all(others == names[0] for others in names)
    assert names[0][7] == "voice_0001"


def test_voices_keep_their_names_when_the_corpus_grows_or_a_run_is_repeated():
    first, more = shard("a", [0, 0, 1], 1), shard("b", [2] * 9 + [1], 2)
    voices = Voices.load(None)
    voices.learn([first, {}], 0.6)
    stored = voices.to_bytes()
    voices = Voices.load(stored)
    voices.learn([first], 0.6)
    assert voices.to_bytes() == stored
    voices.learn([more], 0.6)
    assert list(voices.name(first).values()) == ["voice_0001", "voice_0001", "voice_0002"]
    assert list(voices.name(more).values()) == ["voice_0003"] * 9 + ["voice_0002"]


def test_two_real_voices_are_told_apart_and_a_given_speaker_is_left_alone():
    from enhancer.judges.pretrained import package_file

    if package_file("resemblyzer", "pretrained.pt") is None:
        pytest.skip("needs the speakers extra")
    clips = [
        AudioClip(str(n), AudioRef(""), "", waveform=waveform, sample_rate=rate)
        for n, (waveform, rate, _) in enumerate(clean_clips())
    ]
    clips[7].speaker = "Ann"
    settings = CleanSettings(device="cpu", speakers={"cluster": True})
    models, voices = Models(settings), Voices.load(None)
    EmbedVoice(models.settings).run(clips, models)
    embeddings = {clip.id: clip.voice for clip in clips if clip.voice is not None}
    voices.learn([embeddings], models[SPEAKER_ENCODER].threshold)
    assert voices.name(embeddings) == {str(n): f"voice_000{n % 2 + 1}" for n in range(7)}
