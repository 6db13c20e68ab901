"""What a source says of its terms, and of the folders around it."""

import pytest

from catalogs.sources.recognise import open_source
from catalogs.store.disclosure import without_outside_folders
from tests.support.corpora import facts, jsonl, listed, write_tree

OUTSIDE = "home/anna/acme/a.wav"


def manifest(tmp_path, *rows):
    return write_tree(tmp_path, {OUTSIDE: None, "s/list.jsonl": jsonl(*rows)}) / "s/list.jsonl"


@pytest.mark.parametrize(
    "row",
    [
        {"path": f"../{OUTSIDE}"},
        {"path": f"..\\{OUTSIDE}".replace("/", "\\")},
        {"path": f"./x/../../{OUTSIDE}", "offset": 0.01, "duration": 0.05},
        {"path": OUTSIDE},  # Found from a parent folder.
        {"path": "~/anna/acme/a.wav"},
        {"path": f"../{OUTSIDE}", "id": f"../{OUTSIDE}"},
    ],
)
def test_no_folder_outside_the_corpus_is_named(tmp_path, monkeypatch, row):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (clip,) = listed(manifest(tmp_path, row))
    assert clip.audio.path == f"{tmp_path}/{OUTSIDE}"
    assert not any(name in clip.id + clip.source for name in ("home", "anna", "acme"))
    assert without_outside_folders(clip.id, clip.source) == (clip.id, clip.source)


def test_an_output_that_holds_such_names_keeps_them_and_grows_without_them(tmp_path):
    rows = [{"path": f"../{OUTSIDE}"}, {"path": "../home/anna/acme/b.wav"}]
    held = {"home/anna/acme/a": f"../{OUTSIDE}"}
    source = open_source(manifest(tmp_path, *rows))
    old, new = source.clips(held.get)
    assert {old.id: old.source} == held
    assert "anna" not in new.id + new.source
    fresh = next(source.clips())
    assert without_outside_folders(old.id, old.source) == (fresh.id, fresh.source)


@pytest.mark.parametrize(
    ("table", "names", "licence", "forbidden"),
    [
        ("train", ["call7.wav"], None, False),
        ("train", ["common_voice_nl_23.mp3"], "cc0-1.0", True),
        ("train", ["common_voice_nl_23.mp3"] * 300 + ["call7.wav"], None, True),
        ("validated", ["renamed.mp3"], None, True),
    ],
)
def test_only_mozillas_own_files_are_called_cc0(tmp_path, table, names, licence, forbidden):
    content = "client_id\tpath\tsentence\n" + "".join(f"7\t{name}\tHi\n" for name in names)
    write_tree(tmp_path, {f"{table}.tsv": content, f"clips/{names[0]}": None})
    for place in (tmp_path, tmp_path / f"{table}.tsv"):
        terms = open_source(place).provenance
        assert (terms.licence, terms.rehosting_forbidden) == (licence, forbidden)


def test_common_voice_spontaneous_speech(tmp_path):
    name = "spontaneous-speech-tob-{}.mp3".format
    header = (
        "client_id\taudio_id\taudio_file\tduration_ms\tprompt\ttranscription\tlanguage\tsplit\n"
    )
    rows = [(1, '"Well [noise] no', "train"), (2, "Mine", "test"), (3, "", ""), (4, "Ann", "dev")]
    files = dict.fromkeys(f"sps/audios/{name(n)}" for n in range(1, 7)) | {
        "sps/ss-corpus-tob.tsv": header
        + "".join(f"c\t{n}\t{name(n)}\t100\tWhy?\t{t}\tToba Qom\t{s}\n" for n, t, s in rows),
        "sps/ss-reported-audios-tob.tsv": "client_id\taudio_id\taudio_file\treason\tcomment\n"
        + "".join(f"r\t{n}\t{name(n)}\tother\tShe gives her address.\n" for n in (4, 5)),
    }
    write_tree(tmp_path, files)
    for place in (tmp_path, tmp_path / "sps/ss-corpus-tob.tsv"):
        clips, terms = listed(place), open_source(place).provenance
        assert (terms.licence, terms.rehosting_forbidden) == ("cc0-1.0", True)
        assert [(c.text, c.speaker, c.language, c.split) for c in clips if not c.problem] == [
            (text or None, "c", "tob", split or "unassigned") for _, text, split in rows[:3]
        ]
        reported = facts([c for c in clips if c.problem], "text", "speaker", "columns")
        assert list(reported.values()) == [(None, None, {})] * 2
    assert open_source(tmp_path / "sps/audios").provenance.rehosting_forbidden
