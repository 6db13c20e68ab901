"""Only what is said reaches a clip's text."""

import pytest

from flows.cleaning.segmentation.captions import read_captions
from flows.cleaning.segmentation.spoken import MISSING_WORD, UNWRITTEN
from tests.flows.cleaning.segmentation.test_segmenter import (
    SPEECH,
    TEXTS,
    cut,
    held,
    kept,
    record,
    write_srt,
)


def said(tmp_path, caption, timing="00:00:01,000 --> 00:00:02,000"):
    (tmp_path / "a.srt").write_text(f"1\n{timing}\n{caption}\n", encoding="utf-8")
    (cue,) = read_captions(str(tmp_path / "a.srt"))
    return cue.text


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("\uff08山本\uff09この本は面白い。", "この本は面白い。"),
        ("【拍手】明日です。", "明日です。"),
        ("漢字\uff08かんじ\uff09を書く。", "漢字を書く。"),
        ("(laughs) I am sure.", "I am sure."),
        ("*sighs* I am sure.", "I am sure."),
        ("I am sure. (Gelächter)", "I am sure."),
        ("I am (coughs) sure.", "I am sure."),
        ("[door\nslams] Who is it?", "Who is it?"),
        ("- (MAN) Hello.\n\u2013 [softly] Hi.", "Hello.\nHi."),
        ("\u202b- هل ذهبت؟\u202c", "هل ذهبت؟"),
        ("&rlm;- שלום&lrm;", "שלום"),
        ("\u2067نعم\u2069\u061c", "نعم"),
        ("I *really* mean **that**.", "I really mean that."),
    ],
)
def test_labels_and_marks_go(tmp_path, caption, words):
    assert said(tmp_path, caption) == words


@pytest.mark.parametrize(
    "caption",
    ["He (my brother) left.", "Ask NATO\n(or the UN) first.", "-5 is 2*3 less.", "می\u200cروم"],
)
def test_speech_stays(tmp_path, caption):
    assert said(tmp_path, caption) == caption


def test_a_direction_mark_before_the_times_hides_no_cue(tmp_path):
    assert said(tmp_path, "שלום", "\u200e00:00:01,000 --> 00:00:02,000") == "שלום"


@pytest.mark.parametrize(
    "gap",
    ["[&nbsp;__&nbsp;]", "f***", "sh*t", "****", "[BLEEP]", "(inaudible)", "[inaudible 0:12]"],
)
def test_a_word_that_is_left_out_leaves_a_mark(tmp_path, gap):
    assert said(tmp_path, f"We can {gap} them.") == f"We can {UNWRITTEN} them."


def test_a_short_recording_with_a_word_left_out_is_dropped(tmp_path):
    spans = record(tmp_path / "a.wav", SPEECH[:1])
    captions = write_srt(tmp_path / "a.srt", [(spans[0], "We can [ __ ] them.")])
    assert [clip.problem for clip in cut(tmp_path / "a.wav", captions=captions)] == [MISSING_WORD]


@pytest.mark.parametrize("place", [0, 3, -1])
def test_only_the_clip_with_the_word_left_out_is_dropped(tmp_path, place):
    spans, texts = record(tmp_path / "a.wav"), list(TEXTS)
    words = texts[2][:-1].split()
    words[place] = "[ __ ]"
    texts[2] = " ".join(words) + "."
    captions = write_srt(tmp_path / "a.srt", zip(spans, texts, strict=False))
    clips = cut(tmp_path / "a.wav", captions=captions)
    assert kept(clips, spans) == [([n], TEXTS[n]) for n in range(len(spans)) if n != 2]
    assert [(held(c, spans), c.problem) for c in clips if c.problem] == [([2], MISSING_WORD)]


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        (["NOTE THE TIME", "\u3000", "Yes"], [(None, "NOTE THE TIME"), (None, "Yes")]),
        (
            ["Welcome.", "Anna: Hi.", "Bob: Hello.", "Anna: Well."],
            [(None, "Welcome."), ("Anna", "Hi."), ("Bob", "Hello."), ("Anna", "Well.")],
        ),
    ],
)
def test_odd_cues_keep_their_words_and_lose_their_names(tmp_path, payloads, expected):
    cues = (f"00:0{n}.000 --> 00:0{n}.900\n{text}" for n, text in enumerate(payloads))
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n" + "\n\n".join(cues), encoding="utf-8")
    assert [(cue.speaker, cue.text) for cue in read_captions(f"{tmp_path}/a.vtt")] == expected
