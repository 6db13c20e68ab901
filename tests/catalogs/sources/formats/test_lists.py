"""Lists and spreadsheets among the audio are read, or stop the run. None is passed over."""

import io
import json
import re
import shlex

import pytest
import xlsxwriter

from catalogs.sources.listing import SourceError
from tests.support.corpora import facts, listed, write_tree

TEXT = "Please call Stella."


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def test_a_speaker_merged_over_rows_is_that_of_each(tmp_path):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(
            [("file", "text", "speaker"), ("a.wav", TEXT), ("b.wav", TEXT)]
        ):
            sheet.write_row(number + 1, 1, row)
        sheet.merge_range(2, 3, 3, 3, "anna")
    files = {"a.wav": None, "b.wav": None, "metadata.xlsx": buffer.getvalue()}
    assert [clip.speaker for clip in listed(write_tree(tmp_path, files))] == ["anna", "anna"]


def test_several_trainers_lists_in_one_folder(tmp_path):
    files = dict.fromkeys(f"wavs/a{n}.wav" for n in range(5)) | {
        "voice.list": f"wavs/a0.wav|anna|EN|{TEXT}\nwavs/gone.wav|anna|EN|{TEXT}\n",
        "Data/val_list.txt": f"a1.wav|{TEXT}|0\n",
        "filelists/test.txt": f"wavs/a2.wav|{TEXT}\nwavs/a3.wav|{TEXT}\n",
        "filelists/test.txt.cleaned": "wavs/a2.wav|pliz kol\n",
        "filelists/all.txt": f"wavs/a2.wav|{TEXT}\n",
        "wavs/a3.txt": "Its own.",
    }
    assert facts(listed(write_tree(tmp_path, files)), "text", "speaker", "split") == {
        "wavs/a0": (TEXT, "anna", "train"),
        "wavs/a1": (TEXT, "0", "val"),
        "wavs/a2": (TEXT, None, "test"),
        "wavs/a3": ("Its own.", None, "train"),
        "wavs/a4": (None, None, "train"),
        "wavs/gone": (TEXT, "anna", "train"),
    }


@pytest.mark.parametrize(
    ("audio", "name", "line"),
    [
        ("slt/wav/a1.wav", "slt/etc/txt.done.data", '( a1 "He said \\"no\\": twice." )'),
        ("jvs1/wav24kHz16bit/a1.wav", "jvs1/transcripts_utf8.txt", 'a1:He said "no": twice.'),
        ("data/a1/a1f.flac", "utt_spk_text.tsv", 'a1f\t77\tHe said "no": twice.'),
        ("kss/1/1_0.wav", "transcript.txt", '1/1_0.wav|He said "no": twice.'),
        ("v/p1/a.wav", "filelists/x.txt", 'DUMMY2/p1/a.wav|3|He said "no": twice.'),
        ("takes/a.flac", "lines.txt", 'file\ttext\na.wav\tHe said "no": twice.'),
    ],
)
def test_a_list_finds_its_audio_where_its_corpus_keeps_it(tmp_path, audio, name, line):
    clips = listed(write_tree(tmp_path, {audio: None, name: line}))
    assert [(clip.source, clip.text) for clip in clips] == [(audio, 'He said "no": twice.')]


def test_a_list_whose_audio_is_away_takes_no_namesake(tmp_path):
    for path in ("train/001.wav", "001.wav"):
        files = {"test/001.wav": None, "train.txt": f"{path}|{TEXT}"}
        with pytest.raises(SourceError, match=r"source\.audio_root"):
            listed(write_tree(tmp_path, files))


def test_audio_root_finds_the_audio_of_a_list_from_elsewhere(tmp_path):
    files = {"takes/a.wav": None, "voice.list": f"output/slicer_opt/a.wav|ann|ZH|{TEXT}"}
    with pytest.raises(SourceError, match=r"source\.audio_root"):
        listed(write_tree(tmp_path, files))
    assert facts(listed(tmp_path, audio_root=f"{tmp_path}/takes"), "text") == {"takes/a": TEXT}


def test_lists_that_disagree_stop(tmp_path):
    files = {"a.wav": None, "text.txt": f"a.wav|{TEXT}", "phonemes.txt": "a.wav|pliz kol"}
    with pytest.raises(SourceError, match=r"phonemes\.txt and text\.txt give a\.wav different"):
        listed(write_tree(tmp_path, files))
    assert facts(listed(tmp_path, ignore="phon*"), "text") == {"a": TEXT}


def test_a_list_does_not_double_the_clips_of_a_table(tmp_path):
    files = {"lj/wavs/a.wav": None, "lj/metadata.csv": "a|Mine.", "b.wav": None}
    files |= {"train.txt": "lj/wavs/a.wav|Other.", "more/x.csv": "file\n../lj/wavs/a.wav"}
    assert facts(listed(write_tree(tmp_path, files)), "text") == {"lj/a": "Mine.", "b": None}


def test_a_workbook(tmp_path):
    book = workbook(
        notes=[["Recorded in May"]],
        train=[["Session one"], [], ["File", "Text", "Speaker"], [1, 'Two\nlines, "é"', "007"]],
        test=[["file", "start", "end", "text"], ["2.wav", 0.025, 0.075, 42]],
    )
    write_tree(tmp_path, {"1.wav": None, "2.wav": None, "script.xlsx": book, "~$script.xlsx": "x"})
    for place in (tmp_path, tmp_path / "script.xlsx"):
        assert facts(listed(place), "source", "text", "speaker", "split") == {
            "1": ("1.wav", 'Two\nlines, "é"', "007", "train"),
            "2": ("2.wav#t=0.025,0.075", "42", None, "test"),
        }


@pytest.mark.parametrize("row", [["a.wav", TEXT], [f"a|{TEXT}"]])
def test_a_workbook_without_a_header(tmp_path, row):
    write_tree(tmp_path, {"a.wav": None, "x.xlsx": workbook(one=[row])})
    assert facts(listed(tmp_path), "text") == {"a": TEXT}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.xlsx", b"PK\3\4"),
        ("script.xlsx", workbook(one=[["Aufnahme", "Satz", "Wer"], ["take1.wav", TEXT, "ann"]])),
        ("prompts.txt", f"take1 {TEXT}\n"),
        ("text", f"take1 {TEXT}\n"),
        ("train.txt", f"wavs/take1.wav|{TEXT}|happy\n"),
        ("train.txt", f"wavs/take1.wav|{TEXT}é\n".encode("cp1252")),
        ("train.txt", f"wavs/take1.wav|{TEXT}\n".encode("utf-16")),
        ("texts.json", json.dumps({"take1.wav": TEXT})),
        ("data.json", json.dumps({"clips": [{"file": "take1.wav", "text": "Hi"}]}, indent=1)),
        ("prompts.xml", f'<script>\n<fileid id="take1">{TEXT}</fileid>\n</script>'),
        ("etc/all.transcription", "<s> please call stella </s> (take1)\n"),
        ("wavs/take1.eaf", "<ANNOTATION_DOCUMENT/>"),
        ("wavs/take1_transcript.txt", TEXT),
        ("wavs/take1.en.txt", TEXT),
        ("elsewhere/take1.txt", TEXT),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_file_that_names_a_clip_without_text_stops_the_run(tmp_path, name, content):
    write_tree(tmp_path, {"wavs/take1.wav": None, name: content})
    with pytest.raises(SourceError, match=re.escape(name)) as stop:
        listed(tmp_path)
    setting = shlex.split(str(stop.value).rpartition("--set ")[2])[0]
    assert facts(listed(tmp_path, ignore=setting.removeprefix("source.ignore=")), "text") == {
        "wavs/take1": None
    }
    write_tree(tmp_path, {"wavs/take1.txt": "Its own."})
    assert facts(listed(tmp_path), "text") == {"wavs/take1": "Its own."}


def test_fields_let_any_list_in_a_folder_be_read(tmp_path):
    write_tree(tmp_path, {"wavs/take1.wav": None, "prompts.txt": f"take1  {TEXT}\n"})
    assert facts(listed(tmp_path, fields="file,text"), "text") == {"wavs/take1": TEXT}


def test_files_that_hold_no_transcripts_stop_nothing(tmp_path):
    files = {
        "take1.wav": None,
        "take1.info.json": '{"title": "A talk", "text": "Of take1.wav"}',
        "take1.txt": "",
        "README.txt": "take1.wav is the first take.",
        "sums.txt": f"{'0a' * 16}  take1.wav\n",
        "testing.txt": "take1.wav\n",
        "lengths.txt": "take1.wav|2.5\n",
        "other/take1.wav": None,
        "other/take1.txt": "Another.",
    }
    assert facts(listed(write_tree(tmp_path, files)), "text") == {
        "take1": None,
        "other/take1": "Another.",
    }


def test_a_table_without_texts_takes_them_from_beside_the_audio_or_stops(tmp_path):
    write_tree(tmp_path, {"take1.wav": None, "metadata.csv": "file,speaker\ntake1.wav,ann\n"})
    assert facts(listed(tmp_path), "text") == {"take1": None}
    with pytest.raises(SourceError, match=r"lines\.txt names it"):
        listed(write_tree(tmp_path, {"lines.txt": f"take1|{TEXT}"}))
    write_tree(tmp_path, {"take1.txt": TEXT})
    assert facts(listed(tmp_path), "text", "speaker") == {"take1": (TEXT, "ann")}


def test_a_table_is_found_among_thousands_of_json_files(tmp_path):
    files = {f"c{n}{suffix}": "{}" for n in range(4200) for suffix in (".wav", ".json")}
    table = "file,text\n" + "".join(f"c{n}.wav,Text\n" for n in range(4200))
    clips = listed(write_tree(tmp_path, files | {"transcripts.csv": table}))
    assert [clip.text for clip in clips] == ["Text"] * 4200


def test_tables_of_splits_and_speakers_do_not_hide_the_table_of_texts(tmp_path):
    files = dict.fromkeys(["a.wav", "b.wav"]) | {
        "test.csv": "file,speaker,language\na.wav,ann,nl\nb.wav,bob,de\n",
        "transcripts.csv": f"file,text\na.wav,{TEXT}\n",
    }
    assert facts(listed(write_tree(tmp_path, files)), "text", "speaker", "language", "split") == {
        "a": (TEXT, "ann", "nl", "test"),
        "b": (None, "bob", "de", "test"),
    }


def test_tables_that_disagree_stop(tmp_path):
    files = {"a.wav": None, "de.csv": "file,text\na.wav,Ja", "en.csv": "file,text\na.wav,Yes"}
    with pytest.raises(SourceError, match=r"de\.csv and en\.csv give a\.wav different texts"):
        listed(write_tree(tmp_path, files))
    assert facts(listed(tmp_path, ignore="de.csv"), "text") == {"a": "Yes"}
