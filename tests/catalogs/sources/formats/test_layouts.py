import os
from collections import Counter

import numpy as np
import pytest

from catalogs.audio.decode import read_audio
from catalogs.sources.listing import SourceError
from catalogs.sources.recognise import open_source
from tests.support.corpora import facts, jsonl, listed, noise, write_tree
from tests.support.shared_data import shared


def test_a_folder_with_transcripts_beside_the_audio(tmp_path):
    files = {
        **dict.fromkeys(
            ["one/a.wav", "two/a.wav", "test/語 1.WAV", "talk.v2.mp3", "talk.wav", "p.wav"]
        ),
        **dict.fromkeys(["one/._a.wav", ".cache/x.wav", "__MACOSX/a.wav", "notes.pdf"]),
        "one/a.txt": "\ufeffFirst line\r\nSecond line\r\n",
        "two/a.lab": "NA",
        "test/語 1.TXT": "Upper case",
        "talk.v2.en-orig.vtt": "WEBVTT",
        "p.lab": "0 1200 sil\n1200 2400 a\n",
    }
    clips = listed(write_tree(tmp_path, files))
    assert facts(clips, "text", "captions", "split") == {
        "one/a": ("First line\nSecond line", None, "train"),
        "two/a": ("NA", None, "train"),
        "test/語 1": ("Upper case", None, "test"),
        "talk.v2": (None, f"{tmp_path}/talk.v2.en-orig.vtt", "train"),
        "talk": (None, None, "train"),
        "p": (None, None, "train"),
    }
    assert facts(listed(tmp_path / "two/a.wav"), "text") == {"a": "NA"}
    assert facts(listed(tmp_path, columns={"speaker": "folder"}), "speaker")["two/a"] == "two"


def test_odd_names_and_links_in_a_folder(tmp_path):
    write_tree(tmp_path, {os.fsdecode(b"in/caf\xe9.wav"): None, "in/B.wav": None, "in/b.wav": None})
    write_tree(tmp_path, {"in/b.txt": "Only mine", "out/.work/x": "", "out/old.wav": None})
    (tmp_path / "in/loop").symlink_to(tmp_path)
    clips = listed(tmp_path)
    assert facts(clips, "text") == {"in/caf\\xe9": None, "in/B": None, "in/b": "Only mine"}
    assert all(len(read_audio(clip.audio)[0]) for clip in clips)


def test_a_transcript_in_another_encoding_drops_only_its_clip(tmp_path):
    write_tree(tmp_path, {"a.wav": None, "a.txt": "café".encode("cp1252"), "b.wav": None})
    assert [bool(clip.problem) for clip in listed(tmp_path)] == [True, False]
    assert listed(tmp_path, encoding="cp1252")[0].text == "café"


def test_metadata_speaks_for_its_folder_and_a_stray_table_does_not(tmp_path):
    table = "file_name,text\na.wav,Hi\n"
    write_tree(tmp_path, dict.fromkeys(["train/a.wav", "train/unlisted.wav", "x/a.wav", "x/b.wav"]))
    write_tree(
        tmp_path, {"train/metadata.csv": table, "x/notes.csv": table, "x/prices.csv": "a,b\n1,2"}
    )
    assert facts(listed(tmp_path), "text") == {"train/a": "Hi", "x/a": "Hi", "x/b": None}
    assert len(listed(tmp_path, layout="folder")) == 4


def test_a_list_of_everything_does_not_double_the_splits(tmp_path):
    a, b, c = ({"audio_filepath": f"wavs/{name}.wav"} for name in "abc")
    files = {"all.jsonl": jsonl(a, b, c), "train.jsonl": jsonl(a), "dev.jsonl": jsonl(b)}
    clips = listed(write_tree(tmp_path, files | {"wavs/a.wav": None}))
    assert facts(clips, "split") == {"wavs/a": "train", "wavs/b": "dev", "wavs/c": "train"}


def test_kaldi_with_segments(tmp_path):
    audio = noise(2)
    files = {
        "audio/my talk.wav": audio,
        "data/dev/wav.scp": f"r1  audio/my talk.wav\r\nr2 touch {tmp_path}/ran |\n",
        "data/dev/segments": "u1 r1 0.5 1.25\nu2\tr1\t1.5\t-1\nu3 r2 0 1\nu4 r9 0 1\nu5 r1 2 1\n",
        "data/dev/text": "\ufeffu2 SECOND  ONE\nu1 FIRST\nu6 LOST\n",
        "data/dev/utt2spk": "u1 007\nu2 008\n",
    }
    write_tree(tmp_path, files)
    for place in (tmp_path, tmp_path / "data/dev", tmp_path / "data/dev/wav.scp"):
        first, second, *others = listed(place)
        assert facts([first, second], "text", "speaker", "split") == {
            "u1": ("FIRST", "007", "dev"),
            "u2": ("SECOND  ONE", "008", "dev"),
        }
        assert np.array_equal(read_audio(first.audio)[0], audio[8_000:20_000])
        assert np.array_equal(read_audio(second.audio)[0], audio[24_000:])
        assert facts(others, "problem") == {
            "u3": "audio is a shell command, which is never run",
            "u4": "recording is not in wav.scp",
            "u5": "offset, end or duration is no number of seconds",
            "u6": "text without audio",
        }
    assert not (tmp_path / "ran").exists()


def test_kaldi_does_not_guess_between_two_texts(tmp_path):
    (clip,) = listed(write_tree(tmp_path, {"wav.scp": "u a.wav\n", "text": "u YES\nu NO\n"}))
    assert clip.problem == "id has two different lines in text"


def test_common_voice_lists_each_clip_once(tmp_path):
    def table(*names):
        rows = (f'007\t{name}.mp3\t"Say {name}\tsv-SE\n' for name in names)
        return "client_id\tpath\tsentence\tlocale\n" + "".join(rows)

    tables = {
        "train": "ab",
        "dev": "",
        "test": "c",
        "validated": "abcd",
        "other": "e",
        "invalidated": "f",
    }
    files = {f"cv/sv-SE/{name}.tsv": table(*rows) for name, rows in tables.items()}
    files |= {
        "cv/sv-SE/clips/a.mp3": None,
        "cv/sv-SE/clip_durations.tsv": "clip\tms\na.mp3\t1500\n",
    }
    clips = listed(write_tree(tmp_path, files))
    splits = ["train", "train", "test", "validated", "other", "invalidated"]
    assert facts(clips, "split") == dict(zip("abcdef", splits, strict=True))
    assert [clip.id for clip in clips if clip.problem] == ["f"]
    assert facts(clips, "text", "speaker", "language", "stated_duration")["a"] == (
        '"Say a',
        "007",
        "sv",
        1.5,
    )
    assert all(clip.source == f"cv/sv-SE/clips/{clip.id}.mp3" for clip in clips)
    assert len(listed(tmp_path, split="validated")) == 4
    assert facts(listed(tmp_path, split="invalidated"), "problem") == {"f": None}
    for place in (tmp_path, tmp_path / "cv/sv-SE/train.tsv"):
        assert open_source(place).provenance.rehosting_forbidden


@pytest.mark.parametrize(
    ("files", "said", "expected"),
    [
        (
            {
                "dev-clean/19/198/19-198-0.flac": None,
                "dev-clean/19/198/19-198.trans.txt": "19-198-0 A B",
            },
            "LibriSpeech",
            {"19-198-0": ("A B", "19", "en", "dev_clean")},
        ),
        (
            {
                "train-other-500/19/198/19_198_0_1.wav": None,
                "train-other-500/19/198/19_198_0_1.normalized.txt": "Mister Lee",
                "train-other-500/19/198/19_198_0_1.original.txt": "Mr. Lee",
                "train-other-500/19/198/19_198_0_2.wav": None,
                "train-other-500/19/198/19_198.trans.tsv": '19_198_0_2\t"2\t"Two\n',
            },
            "LibriTTS",
            {
                "19_198_0_1": ("Mister Lee", "19", "en", "train_other_500"),
                "19_198_0_2": ('"Two', "19", "en", "train_other_500"),
            },
        ),
        (
            {
                "mls_dutch_opus/test/audio/7/8/7_8_1.opus": None,
                "mls_dutch_opus/test/transcripts.txt": "7_8_1\tja\n",
            },
            "Multilingual LibriSpeech",
            {"7_8_1": ("ja", "7", "nl", "test")},
        ),
        (
            {
                "wav48_silence_trimmed/p1/p1_001_mic1.flac": None,
                "wav48_silence_trimmed/p1/p1_001_mic2.flac": None,
                "wav48_silence_trimmed/p2/p2_001_mic2.flac": None,
                "txt/p1/p1_001.txt": "Please call Stella.\n",
            },
            "VCTK",
            {
                "p1_001": ("Please call Stella.", "p1", "en", "train"),
                "p2_001": (None, "p2", "en", "train"),
            },
        ),
        (
            {
                "wavs/LJ001-0001.wav": None,
                "metadata.csv": "LJ001-0001|In 1813 he left|In eighteen thirteen he left\n",
            },
            "LJSpeech",
            {"LJ001-0001": ("In 1813 he left", "ljspeech", "en", "train")},
        ),
    ],
)
def test_read_speech_trees(tmp_path, files, said, expected):
    clips = listed(write_tree(tmp_path, files))
    assert said in open_source(tmp_path).description
    assert facts(clips, "text", "speaker", "language", "split") == expected
    assert all(
        clip.audio.path == f"{tmp_path}/{clip.source}" and clip.source in files for clip in clips
    )


def test_what_is_no_corpus_says_so(tmp_path):
    write_tree(tmp_path, {"x/loader.py": "raise SystemExit", "x/list.xlsx": "PK", "x/a.jsonl": ""})
    for name, message in [
        ("x", "Found no audio files or manifest"),
        ("x/loader.py", "no code is run"),
        ("x/list.xlsx", "cannot be opened as a spreadsheet"),
        ("x/a.jsonl", "lists no clips"),
        ("y", "does not exist"),
    ]:
        with pytest.raises(SourceError, match=message):
            listed(tmp_path / name)


@pytest.mark.parametrize(
    ("layout", "present", "id", "text", "speaker"),
    [
        (
            "common_voice",
            52,
            "common_voice_tw_35280429",
            "Ná m'ani nnye basabasayɛ ho.",
            "speaker030",
        ),
        ("kaldi", 9, "010300003", "THE RESULT WAS AN UPSET", "1030"),
        (
            "lhotse",
            5,
            "ES2011a.Headset-0-40s-46s-0-4",
            "YOU CAN CALL ME ABBIE",
            "ES2011a.Headset-2",
        ),
        ("librispeech", 9, "19-198-0000", "NORTHANGER ABBEY", "19"),
        ("ljspeech", 8, "LJ001-0002", "in being comparatively modern.", "ljspeech"),
        ("vctk", 2, "p317_166", "That is a lot of writing.", "p317"),
    ],
)
def test_real_corpora(layout, present, id, text, speaker):
    root = shared(f"data/corpora/{layout}")
    clips = listed(root)
    assert facts(clips, "text", "speaker")[id] == (text, speaker)
    uses = Counter(
        clip.audio.path for clip in clips if (root / clip.source.partition("#")[0]).exists()
    )
    assert uses.total() == present
    assert set(uses) == {
        str(p) for p in root.rglob("*") if p.suffix.lower() in (".wav", ".flac", ".mp3")
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("lines.csv", "path,text\na.wav,café\n".encode("cp1252"), "source.encoding"),
        ("lines.tsv", "path\ttext\na.wav\tcafé\n".encode("utf-16"), "source.encoding"),
        ("validated.tsv", "client_id\tpath\tsentence\n7\ta.wav\té".encode("cp1252"), "encoding"),
        ("lines.csv", "opname,zin,spreker\na.wav,Hoi,ann\n", "source.columns.audio"),
        ("manifest.json", '[{"path": "a.wav", "text": "Hi"},]', "not valid JSON"),
        ("dev_set.json", '// Draft\n[{"audio_filepath": "a.wav"}]', "not valid JSON"),
    ],
)
def test_a_list_that_cannot_be_read_is_not_passed_over(tmp_path, name, content, cause):
    others = {"config.json": '{\n"prompt": "a.wav"\n}', "clip_durations.tsv": "a\tb\n1\t2"}
    assert len(listed(write_tree(tmp_path, {"a.wav": None} | others))) == 1
    with pytest.raises(SourceError, match=f"(?s){name}.*{cause}"):
        listed(write_tree(tmp_path, {name: content}))
    assert len(listed(tmp_path, layout="folder")) == 1
