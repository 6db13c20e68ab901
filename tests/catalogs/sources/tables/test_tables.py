import csv
import gzip
import io
import json
import random

import numpy as np
import pytest

from catalogs.audio.decode import read_audio
from catalogs.sources.listing import SourceError
from catalogs.sources.recognise import open_source
from tests.support.corpora import facts, jsonl, listed, noise, write_tree

CLEAN = "file_name,text,speaker\nx/a.wav,NA,007\nx/b.wav,null,008\nx/c.wav,007,NA\n"
EXPECTED = {"x/a": ("NA", "007"), "x/b": ("null", "008"), "x/c": ("007", "NA")}


def table(tmp_path, name, content, **settings):
    return listed(write_tree(tmp_path, {name: content}) / name, **settings)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "Audio, text and more,,\n\n" + CLEAN,
        CLEAN.replace("file_name,text,speaker", "File Name,TRANSCRIPT,Speaker-ID"),
        CLEAN.replace("x/", ".\\x\\"),
        CLEAN.replace("x/b", "\ufefffile_name,text,speaker\nx/b"),
        "speaker,text,path\n007,NA,x/a.wav\n008,null,x/b.wav\nNA,007,x/c.wav",
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    clips = table(tmp_path, "metadata.csv", content)
    assert facts(clips, "text", "speaker") == EXPECTED
    assert (clips[0].audio.path, clips[0].columns) == (f"{tmp_path}/x/a.wav", {})


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_quote_that_never_closes_takes_no_other_row(tmp_path, delimiter):
    texts = ['"Hello there', "Plain", 'Goodbye"', '"Yes" he said']
    rows = [("path", "sentence"), *((f"{i}.mp3", text) for i, text in enumerate(texts))]
    clips = table(tmp_path, "a.tsv", "\n".join(map(delimiter.join, rows)))
    assert [clip.text for clip in clips] == texts


@pytest.mark.parametrize("seed", range(40))
def test_any_text_survives_any_way_of_writing_it(tmp_path, seed):
    choose = random.Random(seed)
    kind = ["jsonl", ",", ";", "\t"][seed % 4]
    pieces = [*"ab é語,;|'\"\\#{}\u2028\x85", "NA", "=SUM(", "<script>", *"\n\t" * (kind != "\t")]
    texts = ["x" + "".join(choose.choices(pieces, k=choose.randrange(9))) + "y" for _ in range(25)]
    rows = [{"path": f"a {i}.wav", "text": t, "spk": f"{i:03}"} for i, t in enumerate(texts)]
    content = io.StringIO()
    if kind == "jsonl":
        content.write(jsonl(*rows))
    else:
        quoting = choose.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        columns = choose.sample(list(rows[0]), 3)
        writer = csv.DictWriter(content, columns, delimiter=kind, quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
    name = "a.jsonl" if kind == "jsonl" else "a.csv"
    clips = table(tmp_path, name, choose.choice(["", "\ufeff"]) + content.getvalue())
    assert facts(clips, "text", "speaker") == {r["path"][:-4]: (r["text"], r["spk"]) for r in rows}


def test_a_bad_line_costs_only_its_own_clip(tmp_path):
    good = jsonl({"audio_filepath": "a.wav"})
    bad = [
        '{"audio_filepath": "b',
        "[1]",
        '{"text": "no audio"}',
        json.dumps({"text": "x" * 3_000_000}),
    ]
    bad += ['{"audio_filepath": "c.wav", "offset": "soon"}', '{"audio_filepath": "cat a.wav |"}']
    clips = table(tmp_path, "a.jsonl", good + "\n".join(bad) + "\n" + good.replace("a.w", "z.w"))
    assert [clip.problem for clip in clips] == [
        None,
        "line is no JSON object",
        "line is no JSON object",
        "no audio path",
        "manifest line longer than 1 MB",
        "offset, end or duration is no number of seconds",
        "audio is a shell command, which is never run",
        None,
    ]
    assert clips[1].source == "a.jsonl#line=2"


def test_an_unquoted_comma_does_not_shorten_the_text(tmp_path):
    (clip,) = table(tmp_path, "a.csv", "path,text\na.wav,Well, no\n")
    assert clip.problem == "row has more cells than the table has columns"


def test_offsets_and_channels_are_honoured(tmp_path):
    audio = noise(3, channels=2)
    rows = [
        {"audio_filepath": "a.wav", "duration": 1, "channel": 0},
        {"audio_filepath": "a.wav", "offset": 1.5, "duration": 0.5, "channel": 1},
        {"audio_filepath": "a.wav", "offset": 2.5, "channel_selector": 1},
    ]
    clips = listed(write_tree(tmp_path, {"a.wav": audio, "manifest.jsonl": jsonl(*rows)}))
    expected = [audio[:16_000, 0], audio[24_000:32_000, 1], audio[40_000:, 1]]
    for clip, samples in zip(clips, expected, strict=True):
        assert np.array_equal(read_audio(clip.audio)[0], samples)
    assert clips[1].source == "a.wav#t=1.5,2&channel=1"


def test_a_duration_alone_is_only_a_claim(tmp_path):
    (clip,) = table(tmp_path, "a.jsonl", jsonl({"audio_filepath": "a.wav", "duration": 1.5}))
    assert (clip.audio.duration, clip.stated_duration) == (None, 1.5)


def test_times_as_a_spreadsheet_writes_them(tmp_path):
    clips = table(
        tmp_path, "a.csv", "file;start;end\na.wav;1,250;2,5\nb.wav;0:01.25;00:00:02,500\n"
    )
    assert [(c.audio.offset, c.audio.duration) for c in clips] == [(1.25, 1.25)] * 2
    assert table(tmp_path, "b.csv", 'file,offset\na.wav,"1,250"\n')[0].problem


@pytest.mark.parametrize("number", ["1,250.5", "1.250,5", "1\u00a0250,5", "\uff11250.5", "20:50.5"])
def test_numbers_that_can_mean_only_one_thing(tmp_path, number):
    assert table(tmp_path, "a.tsv", f"file\toffset\na.wav\t{number}\n")[0].audio.offset == 1250.5


def test_a_segment_that_lost_its_offset_is_not_given_the_whole_file(tmp_path):
    clips = table(tmp_path, "a.csv", "file,offset,duration\na.wav,5,2\na.wav,,2\nb.wav,,2\n")
    assert [bool(clip.problem) for clip in clips] == [False, True, False]


def test_a_spreadsheet_quotes_breaks_in_a_tsv_cell(tmp_path):
    content = 'path\ttext\tspk\na.wav\t"One\nTwo"\tann\nb.wav\t"A\tB"\tbob\nc.wav\t"Hi"\tcy\n'
    assert facts(table(tmp_path, "a.tsv", content), "text", "speaker") == {
        "a": ("One\nTwo", "ann"),
        "b": ("A\tB", "bob"),
        "c": ('"Hi"', "cy"),
    }


@pytest.mark.parametrize("content", ['"a|Say ""no"""\nb|Yes\n', "a|One, two, three\nb|Yes,,\n"])
def test_pipes_that_a_spreadsheet_saved_as_commas_are_refused(tmp_path, content):
    with pytest.raises(SourceError, match="a spreadsheet has saved it"):
        table(tmp_path, "metadata.csv", content)


def test_a_role_can_be_set_by_hand(tmp_path):
    content = "take,text,words,who\na.wav,wrong,right,me\n"
    with pytest.raises(SourceError, match=r"source\.columns\.audio"):
        table(tmp_path, "a.csv", content)
    columns = {"audio": "take", "text": "Words", "speaker": "who"}
    (clip,) = table(tmp_path, "a.csv", content, columns=columns)
    assert (clip.text, clip.speaker, clip.columns) == ("right", "me", {"text": "wrong"})
    with pytest.raises(SourceError, match=r"no column 'wrds' for the text\. It has: take, text"):
        table(tmp_path, "a.csv", content, columns=columns | {"text": "wrds"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_named(tmp_path, encoding):
    content = "path,text\na.wav,café\n".encode(encoding)
    with pytest.raises(SourceError, match=r"not utf-8 text.*source\.encoding"):
        table(tmp_path, "a.csv", content)
    assert table(tmp_path, "a.csv", content, encoding=encoding)[0].text == "café"


def test_a_record_is_not_stored_as_a_text(tmp_path):
    rows = [{"path": "a.wav", "text": text} for text in ({"en": "Hi"}, [4, 7], ["Hi", "you"])]
    clips = table(tmp_path, "a.jsonl", jsonl(*rows))
    assert [(c.text, bool(c.problem)) for c in clips] == [(None, True)] * 2 + [("Hi you", False)]


def test_json_arrays_and_gzip(tmp_path):
    row = {"audio_filepath": "a.wav", "text": "Hi", "speaker": 7.0, "age": 30}
    for name, content in [
        ("a.json", json.dumps([row], indent=2)),
        ("a.jsonl.gz", gzip.compress(jsonl(row).encode())),
    ]:
        (clip,) = table(tmp_path, name, content)
        assert (clip.text, clip.speaker, clip.columns) == ("Hi", "7", {"age": 30})


@pytest.mark.parametrize(
    ("content", "speaker"),
    [
        ('a|"Dr. Lee, he said|"Doctor Lee, he said\nb|Two|Two\n', None),
        ('a|"Dr. Lee, he said\nb|Two\n', None),
        ('a.wav|ann|"Dr. Lee, he said\nb.wav|ann|Two\n', "ann"),
        ('a|"Dr. Lee, he said|0\nb|Two|0\n', "0"),
        ('id|text\na|"Dr. Lee, he said\nb|Two\n', None),
    ],
)
def test_the_tables_that_tts_trainers_read(tmp_path, content, speaker):
    clips = listed(write_tree(tmp_path, {"metadata.csv": content, "wavs/a.wav": None}))
    assert facts(clips, "text", "speaker", "source") == {
        "a": ('"Dr. Lee, he said', speaker, "wavs/a.wav"),
        "b": ("Two", speaker, "wavs/b.wav"),
    }


def test_no_local_path_reaches_an_id_or_a_source(tmp_path):
    paths = [f"{tmp_path}/in/a.wav", "/home/ann/b.wav", "C:\\Users\\ann\\c.wav", "../wav/d.wav"]
    clips = table(tmp_path, "a.jsonl", jsonl(*({"audio_filepath": path} for path in paths)))
    assert [clip.id for clip in clips] == ["in/a", "b", "c", "wav/d"]
    assert not any("ann" in clip.source or str(tmp_path) in clip.source for clip in clips)


def test_audio_root_finds_a_corpus_that_has_moved(tmp_path):
    write_tree(tmp_path, {"disk/ann/a.wav": None})
    rows = jsonl({"audio_filepath": "/old/place/ann/a.wav"}, {"audio_filepath": "ann/a.wav"})
    clips = table(tmp_path, "lists/a.jsonl", rows, audio_root=str(tmp_path / "disk"))
    assert {clip.audio.path for clip in clips} == {f"{tmp_path}/disk/ann/a.wav"}


def test_what_was_recognised_is_said(tmp_path):
    write_tree(tmp_path, {"a.tsv": "path\tmood\tclient_id\na.wav\tGlad\t1\n"})
    said = open_source(tmp_path / "a.tsv").description
    assert said == "TSV table (no text column, speaker from 'client_id')"


def test_paths_in_another_letter_case_or_accent_form(tmp_path):
    write_tree(tmp_path, dict.fromkeys(["clips/a.WAV", "clips/cafe\u0301.wav", "b.WAV", "B.wav"]))
    clips = table(tmp_path, "a.csv", "path\nClips\\A.wav\nclips/caf\u00e9.wav\nb.wav\n")
    assert [clip.audio.path.removeprefix(f"{tmp_path}/") for clip in clips] == [
        "clips/a.WAV",
        "clips/cafe\u0301.wav",
        "b.wav",  # Either of two files could be meant.
    ]


@pytest.mark.parametrize("line", [0, 2])
@pytest.mark.parametrize("text", ["It handles video, audio, and more.", "Audio.", None])
def test_no_row_of_a_list_without_a_header_is_lost(tmp_path, line, text):
    texts = ["Hello there.", "Good day.", "Fine.", "Bye."]
    texts[line] = text
    content = "".join(f"{number}|{said or ''}\n" for number, said in enumerate(texts))
    assert [clip.text for clip in table(tmp_path, "metadata.csv", content)] == texts
