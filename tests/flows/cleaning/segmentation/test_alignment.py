"""Following a text through what was heard, and reading captions. No audio is needed."""

import itertools
import random
import string

import pytest

from configs.shaping import SegmentSettings
from flows.cleaning.segmentation.alignment import matching
from flows.cleaning.segmentation.alignment.script import Edge, Script
from flows.cleaning.segmentation.alignment.spans import Alignment
from flows.cleaning.segmentation.alignment.times import timed_edges
from flows.cleaning.segmentation.captions import CaptionsError, Cue, read_captions
from flows.cleaning.segmentation.grouping import Mark, group
from flows.cleaning.segmentation.phrases import Phrase


def sentences(count, seed=0):
    chance = random.Random(seed)
    words = ["".join(chance.choices(string.ascii_lowercase, k=2 + n % 6)) for n in range(500)]
    return [" ".join(chance.choices(words, k=10)).capitalize() + "." for _ in range(count)]


def misheard(text, chance=random.Random(1)):  # noqa: B008
    return "".join(
        "e" if letter.isalpha() and chance.random() < 0.08 else letter for letter in text
    )


def follow(text, heard, language="en"):
    """The text of each clip that is kept, by its first phrase. A phrase lasts three seconds."""
    phrases = [Phrase(3.5 * n, 3.5 * n + 3) for n in range(len(heard))]
    alignment, found = Alignment(text, [], phrases, heard, language), {}
    for run in group(alignment.spans(), SegmentSettings()):
        if not run[0].problem:
            words, _, problem = alignment.label(run, 0.3)
            if not problem:
                found[round(run[0].start / 3.5)] = words
    return found


def test_either_side_may_hold_what_the_other_lacks():
    book, chatter = sentences(400), sentences(30, seed=1)
    # A teaser from further on, an introduction, a skipped chapter, a retake and a farewell.
    read = (
        book[300:303] + chatter[:20] + book[50:100] + book[200:220] + book[217:230] + chatter[20:]
    )
    found = follow(" ".join(book), [misheard(sentence) for sentence in read])
    assert all(text == " ".join(read[n : n + text.count(".")]) for n, text in found.items())
    assert len(found) >= 0.95 * (len(read) - len(chatter))


def test_a_text_that_repeats_itself_is_followed():
    book = sentences(3) * 40
    assert list(follow(" ".join(book), book).values()) == book


def test_another_recordings_text_gives_nothing():
    assert follow(" ".join(sentences(100)), sentences(100, seed=1)) == {}
    assert follow("... !", sentences(3)) == follow(sentences(1)[0], ["", ""]) == {}


@pytest.mark.parametrize("new", [[], ["several", "other", "words"], ["here", "are", "six"] * 2])
def test_a_few_wrong_words_drop_even_a_long_sentence(new):
    before, *parts, after = sentences(6)
    words = " ".join(part.lower()[:-1] for part in parts).split()
    written = " ".join([*words[:20], *new, *words[23:]]).capitalize() + "."
    found = follow(f"{before} {written} {after}", [before, " ".join(words), after])
    assert found == {0: before, 2: after}


def test_a_word_that_is_timed_across_a_pause_moves_no_text():
    text = "It was dark by the time that they came home. So they lit the lamps in every room."
    heard = ["It was dark by the time that they came home so", "they lit the lamps in every room"]
    assert follow(text, heard) == {0: text}


@pytest.mark.parametrize(
    ("language", "parts"),
    [
        (
            "ja",
            [
                "今日はとても良い天気ですね。",
                "「明日は雨が降るそうです。」",
                "傘を持って行きましょう。",
            ],
        ),
        ("hi", ["आज मौसम बहुत अच्छा है।", "कल बारिश होने की संभावना है।", "अपना छाता साथ ले जाना।"]),
        (
            "es",
            ["El Sr. García llegó muy tarde.", "¿Dónde estuvo toda la noche?", "Nadie lo sabe ya."],
        ),
        (
            "en",
            [
                '"Come in and sit," said Mr. Bell.',
                '"It costs 25 pounds—or more."',
                "(He was lying.)",
            ],
        ),
    ],
)
def test_sentences_keep_their_own_punctuation(language, parts):
    text = ("" if language == "ja" else " ").join(parts)
    heard = [part.replace("25", "twenty-five") for part in parts]
    assert list(follow(text, heard, language).values()) == parts


def test_french_spacing_keeps_marks_with_their_sentence():
    script = Script("Tu viens ?\n\u00ab Oui ! \u00bb\nBon.", "fr")
    texts = [script.text(range(*words)) for words in [(0, 2), (2, 3), (3, 4)]]
    assert texts == ["Tu viens ?", "\u00ab Oui ! \u00bb", "Bon."]


def test_a_wrapped_line_is_no_sentence_end():
    script = Script("CHAPTER ONE\r\nIt was a\r\nlong day. Then\r\n\r\nnothing", "en")
    assert script.marks[1:8] == [0, Mark.LINE, 0, 0, Mark.CLAUSE, 0, Mark.SENTENCE]
    assert script.text(range(2, 7)) == "It was a long day."


@pytest.mark.parametrize("matches", [True, False])
def test_the_work_is_linear_in_length(monkeypatch, matches):
    compared = []

    class Counting:
        def __getattr__(self, name, real=matching.Levenshtein):
            return lambda a, b: compared.append(len(a) * len(b)) or getattr(real, name)(a, b)

    monkeypatch.setattr(matching, "Levenshtein", Counting())
    work = []
    for count in (200, 2000):
        book = sentences(count)
        follow(" ".join(book), [misheard(s if matches else s[:20] + s[::-1]) for s in book])
        work.append(sum(compared))
        compared.clear()
    assert work[1] < 13 * work[0]


@pytest.mark.parametrize("lag", [0, 1.2, -0.7])
def test_cue_times_cut_only_where_a_pause_is_meant_however_late_they_all_are(lag):
    starts = list(itertools.accumulate(3 + n * 0.37 % 2 for n in range(13)))
    phrases = [Phrase(start, following - 0.4) for start, following in itertools.pairwise(starts)]
    starts[5] += 0.25  # This cue begins a word after the pause.
    cues = [Cue(a + lag, b - 0.3 + lag, "some words") for a, b in itertools.pairwise(starts)]
    edges = timed_edges(cues, range(0, 26, 2), phrases)
    assert edges == [None if n == 5 else Edge(2 * n, 2 * n) for n in range(13)]


CUES = [Cue(1.0, 2.5, "Fish & chips,\nplease."), Cue(3.0, 4.0, "1984"), Cue(61.0, 62.0, "a < b")]
SRT = """1
00:00:01,000 --> 00:00:02,500
{\\an8}<i>Fish & chips,</i>
please.

2
00:00:03,000 --> 00:00:04,000
1984

3
00:00:05,000 --> 00:00:09,000
[door slams]

4
00:01:01,000 --> 00:01:02,000 X1:40 X2:600
- a < b
"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

first
00:01.000 --> 00:02.500 align:start
Fish &amp; <c.loud>chips</c>,
<00:00:02.000>please.

NOTE not spoken

00:03.000 --> 00:04.000
1984

cue 3
00:01:01.000 --> 00:01:02.000
a &lt; b
"""


def read(tmp_path, content, encoding="utf-8"):
    (tmp_path / "captions").write_bytes(content.encode(encoding))
    return read_captions(str(tmp_path / "captions"), "utf-8")


@pytest.mark.parametrize("content", [SRT, VTT], ids=["srt", "vtt"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \n", "\r\r\n"])
def test_captions_as_people_save_them(tmp_path, content, ending):
    assert read(tmp_path, content.replace("\n", ending), "utf-8-sig") == CUES


def test_captions_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("flows.cleaning.segmentation.captions.LONGEST_TEXT", 100)
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello.\n\n" * 9)
    with pytest.raises(CaptionsError, match="longer than"):
        read_captions(str(tmp_path / "a.srt"))


def test_scrolling_captions_say_each_line_once(tmp_path):
    content = """WEBVTT

00:00.000 --> 00:02.000
\x20
one<00:00:01.000><c> two</c>

00:02.000 --> 00:02.010
one two

00:02.010 --> 00:04.000
one two
three four
"""
    assert [cue.text for cue in read(tmp_path, content)] == ["one two", "three four"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["Ann: Hi.", "Bo Li: Hey.", "Ann: So"],
            [("Ann", "Hi."), ("Bo Li", "Hey."), ("Ann", "So")],
        ),
        (["<v Ann>Hi.</v> <v.loud Bo>Hey."], [("Ann", "Hi."), ("Bo", "Hey.")]),
        (["Note: it rains.", "It does."], [(None, "Note: it rains."), (None, "It does.")]),
    ],
)
def test_speakers_in_captions(tmp_path, lines, expected):
    content = "\n".join(f"00:0{n}.000 --> 00:0{n}.900\n{line}\n" for n, line in enumerate(lines))
    assert [(cue.speaker, cue.text) for cue in read(tmp_path, content)] == expected


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (SRT.replace("03,000 -->", "03,000 to"), "utf-8", "line 7 is not like"),
        (SRT.replace("04,000", "02,000"), "utf-8", "line 7 ends before"),
        (SRT, "utf-16", "UTF-8"),
        ("Only words.", "utf-8", "no timed text"),
    ],
)
def test_broken_captions_name_the_cause(tmp_path, content, encoding, message):
    with pytest.raises(CaptionsError, match=message):
        read(tmp_path, content, encoding)
