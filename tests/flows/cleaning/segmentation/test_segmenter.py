"""Cutting real recordings: at pauses, by captions, and by ear with the real recogniser."""

import itertools
import tracemalloc

import numpy as np
import pytest
import soundfile

from catalogs.audio.resample import resample
from catalogs.clip import AudioRef, Clip
from configs.cleaning import CleanSettings
from configs.shaping import SegmentSettings
from enhancer.judges.asr.recogniser import Recogniser
from flows.cleaning.models import RECOGNISER
from flows.cleaning.segmentation.segmenter import Segmenter, needs_cutting
from flows.cleaning.step import AudioClip
from flows.cleaning.steps.hear import Hear
from tests.support.speech import clean_clips

RATE = 16000


def tight(waveform):
    first, last = np.flatnonzero(np.abs(waveform) > 0.03 * np.abs(waveform).max())[[0, -1]]
    return waveform[first:last]


SPEECH = [tight(resample(waveform, rate, RATE)) for waveform, rate, _ in clean_clips()]
TEXTS = [text for *_, text in clean_clips()]


@pytest.fixture(scope="module")
def recogniser():
    return Recogniser(device="cpu")


def never():
    raise AssertionError("the recogniser was loaded")


def record(path, parts=SPEECH, gap=0.7):
    """Write the parts with silence between them, and return the start and end of each."""
    silence = np.zeros(int(gap * RATE), np.float32)
    soundfile.write(path, np.concatenate([x for part in parts for x in (part, silence)]), RATE)
    starts = np.cumsum([0] + [len(part) + len(silence) for part in parts]) / RATE
    return [(start, start + len(part) / RATE) for start, part in zip(starts, parts, strict=False)]


def cut(path, recogniser=never, offset=0.0, settings=None, **labels):
    clip = Clip("show", AudioRef(str(path), offset), "show.wav", **labels)
    settings = SegmentSettings(**{"above": 10} | (settings or {}))
    return list(Segmenter(settings, recogniser, may_download=recogniser is not never).cut(clip))


def held(clip, spans):
    """Which of the parts the clip holds. It must hold no piece of another."""
    start, end = clip.audio.offset, clip.audio.offset + clip.audio.duration
    touched = [n for n, (a, b) in enumerate(spans) if min(b, end) - max(a, start) > 0.1]
    assert all(start < spans[n][0] + 0.02 and end > spans[n][1] - 0.02 for n in touched)
    return touched


def kept(clips, spans):
    return [(held(clip, spans), clip.text) for clip in clips if not clip.problem]


def write_srt(path, cues):
    def stamp(time):
        return f"00:{int(time // 60):02d}:{time % 60:06.3f}".replace(".", ",")

    blocks = (f"{n}\n{stamp(a)} --> {stamp(b)}\n{text}\n" for n, ((a, b), text) in enumerate(cues))
    path.write_text("\n".join(blocks))
    return str(path)


def test_cuts_at_pauses_with_file_and_offset(tmp_path):
    spans = record(tmp_path / "a.wav", SPEECH * 3)  # Longer than what is held at once.
    clips = cut(tmp_path / "a.wav", speaker="host", columns={"year": 2020, "notes": "x" * 999})
    assert [held(clip, spans) for clip in clips] == [[n] for n in range(24)]
    start, end = clips[1].audio.offset, clips[1].audio.offset + clips[1].audio.duration
    assert clips[1].source == f"show.wav#t={start:.3f},{end:.3f}"
    assert clips[1].id == f"show_{round(start * 1000):08d}"
    assert (clips[1].speaker, clips[1].columns) == ("host", {"year": 2020, "notes": None})


def test_offsets_count_from_the_start_of_the_file(tmp_path):
    spans = record(tmp_path / "a.wav")
    clips = cut(tmp_path / "a.wav", offset=spans[3][0] - 0.3)
    assert [held(clip, spans) for clip in clips] == [[n] for n in range(3, 8)]


def test_speech_without_pauses_is_still_cut_to_length_and_none_is_lost(tmp_path):
    spans = record(tmp_path / "a.wav", SPEECH * 3, gap=0)
    clips = cut(tmp_path / "a.wav", settings={"longest": 6})
    assert max(clip.audio.duration for clip in clips) <= 6.001
    for one, following in itertools.pairwise(clips):
        assert -0.002 < following.audio.offset - one.audio.offset - one.audio.duration < 0.2
    assert sum(clip.audio.duration for clip in clips) > spans[-1][1] - 0.5


def test_a_quiet_talker_is_kept_and_a_long_gap_is_accounted_for(tmp_path):
    quiet = SPEECH[1] * (10 ** (-50 / 20) / SPEECH[1].std())
    noise = np.random.default_rng(0).normal(0, 0.02, 8 * RATE).astype(np.float32)
    spans = record(tmp_path / "a.wav", [SPEECH[0], quiet, noise, SPEECH[2]])
    clips = cut(tmp_path / "a.wav")
    assert [held(clip, spans) for clip in clips] == [[0], [1], [2], [3]]
    assert [clip.problem and clip.problem[:9] for clip in clips] == [None, None, "no_speech", None]


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for repeats in (5, 20):
        record(tmp_path / "a.wav", SPEECH * repeats)
        tracemalloc.start()
        assert len(cut(tmp_path / "a.wav")) == 8 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_silent_missing_and_damaged_recordings_have_reasons(tmp_path):
    record(tmp_path / "silent.wav", [np.zeros(20 * RATE, np.float32)])
    assert [clip.problem[:9] for clip in cut(tmp_path / "silent.wav", text=None)] == ["no_speech"]
    assert [clip.id for clip in cut(tmp_path / "missing.wav") if clip.problem] == ["show"]
    record(tmp_path / "a.flac", SPEECH * 2)
    content = (tmp_path / "a.flac").read_bytes()
    (tmp_path / "a.flac").write_bytes(content[: len(content) * 3 // 4])
    *whole, last = cut(tmp_path / "a.flac")
    assert len(whole) >= 6 and not any(clip.problem for clip in whole)
    assert "truncated" in last.problem


def test_a_short_recording_stays_whole_and_takes_the_text_of_its_captions(tmp_path):
    spans = record(tmp_path / "a.wav", SPEECH[:2])
    captions = write_srt(tmp_path / "a.srt", zip(spans, TEXTS, strict=False))
    [clip] = cut(tmp_path / "a.wav", captions=captions)
    assert (clip.id, clip.audio.duration, clip.text) == ("show", None, " ".join(TEXTS[:2]))
    assert not needs_cutting(clip, 59, SegmentSettings())
    assert needs_cutting(clip, 61, SegmentSettings())
    assert not needs_cutting(clip, 6000, SegmentSettings(above=None))


def test_caption_times_cut_at_sentence_ends_without_the_recogniser(tmp_path):
    spans = record(tmp_path / "a.wav")
    cues = [((a + 0.25, b + 0.6), text) for (a, b), text in zip(spans, TEXTS, strict=True)]
    (start, end), words = spans[0], TEXTS[0].split()
    cues[0:1] = [((start, 1.4), " ".join(words[:5])), ((1.4, end), " ".join(words[5:]))]
    del cues[4]  # The fourth sentence has no cue.
    cues[5] = (cues[5][0], TEXTS[5][:-1] + " and on" * 50 + ".")
    clips = cut(tmp_path / "a.wav", captions=write_srt(tmp_path / "a.srt", cues))
    assert kept(clips, spans) == [([n], TEXTS[n]) for n in (0, 1, 2, 4, 6, 7)]
    dropped = [clip for clip in clips if clip.problem]
    assert [(held(c, spans), c.problem[:13]) for c in dropped] == [
        ([3], "text_mismatch"),
        ([5], "text_mismatch"),
    ]


def test_checked_captions_survive_wrong_times_and_name_the_speakers(tmp_path, recogniser):
    spans = record(tmp_path / "a.wav", SPEECH[:5])
    texts = [f"<v {'AB'[n % 2]}>{text}" for n, text in enumerate(TEXTS)]
    late = [(start + 2.5, end + 2.5) for start, end in spans]
    captions = write_srt(tmp_path / "a.srt", zip(late, texts, strict=False))
    clips = cut(tmp_path / "a.wav", lambda: recogniser, captions=captions)
    assert kept(clips, spans) == [([n], TEXTS[n]) for n in range(5)]
    assert [clip.speaker for clip in clips] == list("ABABA")


def test_text_and_audio_never_part(tmp_path, recogniser):
    spans = record(tmp_path / "a.wav", gap=0.3)
    text = ["Produced by volunteers. All rights reserved.", *TEXTS]
    text[3] = "Our train leaves at 9, so we should meet in the main hall."
    text[5] = "Nobody ever said this sentence out loud at all."
    clips = cut(tmp_path / "a.wav", lambda: recogniser, text=" ".join(text), language="en")
    assert kept(clips, spans) == [([n], text[n + 1]) for n in range(8) if n != 4]
    assert [held(clip, spans) for clip in clips if clip.problem] == [[4]]


def test_text_in_a_language_that_the_recogniser_lacks_is_not_cut(tmp_path, recogniser):
    record(tmp_path / "a.wav")
    [clip] = cut(tmp_path / "a.wav", lambda: recogniser, text="Me din de Kofi.", language="tw")
    assert (clip.id, clip.text, clip.problem) == ("show", "Me din de Kofi.", None)


def test_missing_text_is_filled_in_and_never_invented(recogniser):
    noise = np.random.default_rng(0).normal(0, 0.05, 3 * RATE).astype(np.float32)
    audio = [SPEECH[1], SPEECH[5], SPEECH[6], noise, noise * 0, SPEECH[0]]
    labels = [{}, {"text": TEXTS[5]}, {"text": TEXTS[0]}, {}, {}, {"language": "tw"}]
    made, right, wrong, *refused = clips = [
        AudioClip(str(n), AudioRef(str(n)), "", waveform=audio[n], sample_rate=RATE, **label)
        for n, label in enumerate(labels)
    ]
    settings = CleanSettings(transcribe=True, filters={"max_mismatch": 0.3})
    Hear(settings).run(clips, {RECOGNISER: recogniser})
    assert (made.text, made.heard) == (TEXTS[1], TEXTS[1])
    assert (made.language, made.columns["text_origin"]) == ("en", "machine")
    assert (wrong.text, wrong.columns["text_origin"]) == (TEXTS[0], "source")
    assert right.mismatch < 0.1 < 0.5 < wrong.mismatch
    assert all(one.problem.startswith("not_transcribed") and not one.text for one in refused)
