"""Files that share a recording's name."""

import json

import pytest
from praatio import textgrid

from catalogs.sources.listing import SourceError
from tests.support.corpora import facts, listed, noise, write_tree

SPANS = [(0.5, 1.5, "One, two."), (2.0, 1.0, "Three.")]


def read(tmp_path, name, content, **settings):
    return listed(write_tree(tmp_path, {"a.wav": noise(3), name: content}), **settings)


def spans(clips):
    assert not any(clip.problem for clip in clips)
    return [(clip.audio.offset, clip.audio.duration, clip.text) for clip in clips]


def grid(tmp_path, tiers, form="long_textgrid"):
    made = textgrid.Textgrid()
    for name, intervals in tiers.items():
        made.addTier(textgrid.IntervalTier(name, intervals, 0, 3))
    made.save(str(tmp_path / ".grid"), form, includeBlankSpaces=True)
    return (tmp_path / ".grid").read_text(encoding="utf-8")


SEGMENTS = [
    {"start": 0.5, "end": 2, "text": " One, two."},
    {"start": 2, "end": 3, "text": "Three."},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "0.500000\t2.000000\tOne, two.\n2.000000\t3.000000\tThree.\n"),
        ("a.txt", "0,500000\t2,000000\tOne, two.\r\n\\\t-1.0\t99.0\r\n2,000000\t3,000000\tThree."),
        ("a.txt", "Start\tEnd\tLabel\n0.5\t2\tOne, two.\n2\t3\tThree."),
        ("a.txt", "0.5 2.0 One, two.\n2.0 3.0 Three."),
        ("a.txt", "[00:00.500 --> 00:02.000]  One, two.\n[00:02.000 --> 00:03.000]  Three."),
        ("a.TXT", "8000 32000 One, two.\n32000 48000 Three.\n"),
        ("a.txt", "8000\t32000\tOne, two.\n32000\t48000\tThree.\n"),
        ("a.txt", '"0.5"\t"2"\t"One, two."\n"2"\t"3"\t"Three."'),
        ("a.txt", "5.0E-01\t2\tOne, two.\n2.0E+00\t3\tThree."),
        ("a.lab", "0.5\t2.0\tOne, two.\n2.0\t3.0\tThree."),
        ("a.csv", 'file,start,end,text\na.wav,0.5,2,"One, two."\na.wav,2,3,Three.'),
        ("a.csv", "Onset;Offset;Transcript\n0,5;2;One, two.\n2;3;Three."),
        ("a.csv", '0.5,2.0,"One, two."\n2.0,3.0,Three.'),
        ("a.tsv", "start\tend\ttext\n500\t2000\tOne, two.\n2000\t3000\tThree."),
        ("a.json", json.dumps({"segments": SEGMENTS})),
        ("a.json", json.dumps(SEGMENTS)),
    ],
)
def test_timed_text_cuts_the_recording(tmp_path, name, content):
    clips = read(tmp_path, name, content)
    assert spans(clips) == SPANS
    assert [clip.id for clip in clips] == ["a_00000500", "a_00002000"]


def test_timit(tmp_path):
    files = {"TEST/DR1/FAKS0/SA1.WAV": noise(3), "TEST/DR1/FAKS0/SA1.TXT": "0 47900 She had it.\n"}
    (clip,) = listed(write_tree(tmp_path, files | {"TEST/DR1/FAKS0/SA1.PHN": "0 9640 h#\n"}))
    assert (clip.id, clip.speaker, clip.split) == ("TEST/DR1/FAKS0/SA1", "FAKS0", "test")
    assert spans([clip]) == [(0, None, "She had it.")]


@pytest.mark.parametrize(
    "text", ["1990 2000 were good years.", "1 2 3 testing", "10:30 is too late.", "1,5 2,5 Liter"]
)
def test_numbers_that_are_spoken_stay(tmp_path, text):
    assert spans(read(tmp_path, "a.txt", text)) == [(0, None, text)]


@pytest.mark.parametrize(
    "content",
    [
        "[00:00:01] One, two.\n[00:00:02] Three.",
        "0:00\nOne, two.\n0:02\nThree.",
        "0.5\t2.0\tOne.\n2.0\tx\tTwo.\n2.5\t3.0\tThree.",
        "n/a\t1.0\tOne.\n1.0\t2.0\tTwo.\n2.5\t3.0\tThree.",
        "1.000000\t1.000000\tA point",
    ],
)
def test_times_that_give_no_span_never_become_text(tmp_path, content):
    assert [bool(clip.problem) for clip in read(tmp_path, "a.txt", content)] == [True]


def test_numbers_that_may_be_samples_or_milliseconds_cut_nothing(tmp_path):
    (clip,) = listed(write_tree(tmp_path, {"a.wav": noise(5), "a.txt": "0 4800 Hello there."}))
    assert clip.problem == "transcript has times that are not understood"


def test_captions_saved_as_txt_are_captions(tmp_path):
    (clip,) = read(tmp_path, "a.txt", "1\n00:00:01,000 --> 00:00:02,000\nHi.\n")
    assert (clip.text, clip.captions) == (None, f"{tmp_path}/a.txt")


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_textgrid_of_two_speakers(tmp_path, form, saved):
    tiers = {"anna": [(0.5, 2, 'Ça, "oui".')], "bob": [(2, 3, "Non.")], "notes": [(0, 3, "Loud")]}
    content = grid(tmp_path, tiers, form).strip().replace("\n", saved[1]).encode(saved[0])
    clips = read(tmp_path, "a.TextGrid", content)
    assert spans(clips) == [(0.5, 1.5, 'Ça, "oui".'), (2, 1, "Non.")]
    assert [clip.speaker for clip in clips] == ["anna", "bob"]


def test_an_aligners_words_are_joined(tmp_path):
    words = [(0, 0.5, "sil"), (0.5, 1, "call"), (1.2, 2, "stella")]
    content = grid(tmp_path, {"words": words, "phones": [(0.5, 1, "K")]})
    (clip,) = read(tmp_path, "a.TextGrid", content)
    assert (clip.audio.duration, clip.text, clip.speaker) == (None, "call stella", None)
    content = grid(tmp_path, {"words": [*words, (2, 3, "<unk>")]})
    assert "lacks a word" in read(tmp_path, "a.TextGrid", content)[0].problem
    content = grid(tmp_path, {"ann - words": words, "bob - words": [(2.2, 3, "no")]})
    clips = read(tmp_path, "a.TextGrid", content)
    assert [(c.speaker, c.text) for c in clips] == [("ann", "call stella"), ("bob", "no")]


def test_tiers_with_the_same_intervals_are_no_speakers(tmp_path):
    content = grid(tmp_path, {"Dutch": [(0, 2, "Ja hoor.")], "English": [(0, 2, "Oh yes.")]})
    with pytest.raises(SourceError, match=r"Oh yes(.|\n)*--set source\.columns\.text=Dutch"):
        read(tmp_path, "a.TextGrid", content)
    (clip,) = listed(tmp_path, columns={"text": "Dutch"})
    assert (clip.text, clip.speaker) == ("Ja hoor.", None)


def test_overlap_and_damage_in_a_textgrid_drop_clips(tmp_path):
    content = grid(tmp_path, {"ann": [(0, 1.5, "A."), (2.5, 3, "C.")], "bob": [(1, 2, "B.")]})
    assert [bool(c.problem) for c in read(tmp_path, "a.TextGrid", content)] == [True, True, False]
    for cut in (content[: content.rindex("intervals [")], "Words."):
        assert "damaged" in read(tmp_path, "a.TextGrid", cut)[0].problem


def test_a_json_beside_each_clip(tmp_path):
    row = {"id": "x", "Text": " Hoi. ", "speaker": 7, "language": "Dutch", "mos": 3.5, "start": 9}
    (clip,) = read(tmp_path, "a.json", json.dumps(row))
    assert facts([clip], "text", "speaker", "language") == {"a": ("Hoi.", "7", "nl")}
    assert (clip.columns, clip.audio.offset) == ({"mos": 3.5, "start": 9}, 0)
    assert read(tmp_path, "a.json", '{"text": "Hoi')[0].problem
    assert spans(read(tmp_path, "a.json", '{"gain": 3}')) == [(0, None, None)]
    with pytest.raises(SourceError, match=r"--set source\.columns\.text=asr_text"):
        read(tmp_path, "a.json", '{"asr_text": "Hoi."}')
    assert listed(tmp_path, columns={"text": "asr_text"})[0].text == "Hoi."


def test_a_table_of_measurements_is_no_transcript(tmp_path):
    assert spans(read(tmp_path, "a.csv", "time,pitch\n0.01,220\n")) == [(0, None, None)]


def test_transcripts_in_a_tree_beside_the_audio(tmp_path):
    files = dict.fromkeys(["audio/ann/1.wav", "audio/bob/1.wav"]) | {"Texts/ann/1.txt": "Mine."}
    clips = listed(write_tree(tmp_path, files))
    assert facts(clips, "text") == {"audio/ann/1": "Mine.", "audio/bob/1": None}


def captioned(tmp_path, tags, **settings):
    files = {f"a{tag}.vtt": "WEBVTT" for tag in tags}
    return listed(write_tree(tmp_path, files | {"a.wav": None}), **settings)[0]


@pytest.mark.parametrize(
    ("tags", "language", "chosen"),
    [
        ([".de", ".en"], "en", ".en"),
        ([".de", ".en-orig"], "en", ".en-orig"),
        ([".de", ".en-orig"], None, ".en-orig"),
        ([".ger", ".eng"], "English", ".eng"),
        ([".German", ".English"], "en", ".English"),
        ([".de", ".en_US", ".en.forced"], "en", ".en_US"),
        ([".en", ".zh-Hans"], "zh", ".zh-Hans"),
        ([".de", ".fr"], "fr,it", ".fr"),
        ([".ar"], None, ".ar"),
        (["", ".de"], "en", ""),
        (["", ".de"], "de", ".de"),
        ([".de-orig", ".en-orig"], "en", ".en-orig"),
    ],
)
def test_captions_are_those_of_the_speech(tmp_path, tags, language, chosen):
    assert captioned(tmp_path, tags, language=language).captions == f"{tmp_path}/a{chosen}.vtt"


@pytest.mark.parametrize(
    ("tags", "language", "message"),
    [
        ([".de", ".en"], None, "--language de"),
        ([".de-orig", ".en-orig"], None, "--language de"),
        ([".de"], "en", r"source\.ignore=\*\.de\.vtt"),
        ([".de-orig", ".en"], "en", "It has: de/train"),
    ],
)
def test_a_translation_is_never_taken_for_the_speech(tmp_path, tags, language, message):
    with pytest.raises(SourceError, match=message):
        captioned(tmp_path, tags, language=language)


@pytest.mark.parametrize(("tags", "asked"), [([".fr-orig", ".en"], None), ([".fr"], "fr,it")])
def test_the_captions_that_are_spoken_give_the_language(tmp_path, tags, asked):
    assert captioned(tmp_path, tags, language=asked).language == "fr"
