import io
import random
import re
import tracemalloc

import pytest

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.clip import AudioRef, Clip
from catalogs.sources.ids import with_unique_ids
from catalogs.sources.languages import to_bcp47
from catalogs.sources.listing import SourceError
from catalogs.sources.recognise import open_source
from configs.errors import SpeechwashError
from tests.support.corpora import facts, jsonl, listed, write_tree


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("nl", ["nl", "NL", "nl_nl", "nld", "dut", "dutch", " Dutch "]),
        ("nl-BE", ["nl_be", "Flemish"]),
        ("no", ["no", "Norwegian"]),
        ("nb", ["Norwegian Bokm\u00e5l", "Norwegian Bokma\u030al", "\uff4e\uff42"]),
        ("tw", ["tw", "Twi"]),
        ("zh", ["cmn_hans_cn", "zh-CN", "Mandarin Chinese"]),
        ("zh-TW", ["zh-TW", "zh_Hant_TW"]),
        ("es-419", ["es_419"]),
        ("sr-Latn", ["sr-latn"]),
        ("ru", ["Русский", "РУССКИЙ", "俄语"]),
        ("zh", ["中文", "普通话", "中文 (简体)"]),
        ("hi", ["हिन्दी", "हिंदी"]),
        ("de", ["Deutsch", "allemand"]),
        ("es", ["Español", "espanol"]),
        ("vi", ["Tiếng Việt"]),
        ("und", [None, "", "und", "../.."]),
        ("und-x-secrets", ["../../secrets"]),
    ],
)
def test_one_code_for_a_language(code, spellings):
    assert {to_bcp47(spelling) for spelling in [*spellings, code]} == {code}


@pytest.fixture
def manifest(tmp_path):
    labels = [("dutch", "train-clean-100"), ("nl_be", "all"), ("it", "test"), (None, None)]
    rows = [
        {"audio_filepath": f"{index}.wav", "language": language, "split": split}
        for index, (language, split) in enumerate(labels)
    ]
    return write_tree(tmp_path, {"a.jsonl": jsonl(*rows)}) / "a.jsonl"


def test_labels_are_fit_for_datasets(manifest):
    assert list(facts(listed(manifest), "language", "split").values()) == [
        ("nl", "train_clean_100"),
        ("nl-BE", "all_clips"),
        ("it", "test"),
        ("und", "train"),
    ]


def test_language_and_split_choose_among_labels_and_fill_in_gaps(manifest):
    assert facts(listed(manifest, language="nl"), "language") == {
        "0": "nl",
        "1": "nl-BE",
        "3": "nl",
    }
    assert facts(listed(manifest, language="nl-NL,it"), "language") == {
        "0": "nl",
        "2": "it",
        "3": "und",
    }
    assert facts(listed(manifest, split="test"), "split") == {"2": "test", "3": "test"}
    assert len(listed(manifest, limit=2)) == 2


@pytest.mark.parametrize(
    "label", ["Русский", "中文", "한국어", "ქართული", "Неведомый", "Klingonese"]
)
def test_a_stated_language_is_never_replaced(tmp_path, label):
    write_tree(tmp_path, {"a.csv": f"file,language\na.wav,\nb.wav,{label}\n"})
    assert facts(listed(tmp_path / "a.csv", language="en"), "language") == {"a": "en"}


def test_links_that_lead_nowhere_cost_only_their_own_clip(tmp_path):
    write_tree(tmp_path, {"a.wav": None})
    links = {"self.wav": "self.wav", "x": "y", "y": "x", "list.csv": "list.csv", "gone.txt": "no"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    with pytest.raises(SourceError, match=r"list\.csv is a link that leads back to itself"):
        listed(tmp_path)
    good, broken = listed(tmp_path, ignore="list.csv")
    assert len(read_audio(good.audio)[0])
    with pytest.raises(UnreadableAudio):
        read_audio(broken.audio)


def test_a_choice_that_leaves_nothing_names_what_there_is(manifest):
    with pytest.raises(SourceError, match=r"matches --split dev,eval\. It has: it/test, "):
        listed(manifest, split="dev,eval")
    with pytest.raises(SourceError, match="'dutsch' is no language"):
        listed(manifest, language="dutsch")


@pytest.mark.parametrize("seed", range(30))
def test_an_id_never_changes_as_the_corpus_grows_and_is_reordered(seed):
    choose = random.Random(seed)
    everything = [Clip(choose.choice("abcde"), AudioRef(""), f"{n}.wav") for n in range(30)]
    ledger = {}
    for size in range(5, 31, 5):
        present = choose.sample(everything[:size], size)
        ids = {clip.id: clip.source for clip in with_unique_ids(present, ledger.get)}
        assert len(ids) == size
        assert ids.items() >= ledger.items()
        ledger = ids


def test_a_clip_that_moved_keeps_its_own_id():
    moved = [Clip("a", AudioRef(""), "new.wav")]
    assert [clip.id for clip in with_unique_ids(moved, {"a": "old.wav"}.get)] == ["a"]


def test_a_suffix_does_not_depend_on_the_row_number(tmp_path):
    rows = [{"audio_filepath": "a.wav", "offset": n, "duration": 1} for n in (0, 1, 2, 2, 2)]
    write_tree(tmp_path, {"a.jsonl": jsonl(*rows), "b.jsonl": jsonl(rows[0], rows[2])})
    all_rows, fewer = (facts(listed(tmp_path / name), "source") for name in ("a.jsonl", "b.jsonl"))
    assert len(all_rows) == 5
    assert fewer.items() <= all_rows.items()


def test_listing_holds_no_clips(tmp_path):
    rows = ({"audio_filepath": f"{n}.wav", "text": "word " * 40} for n in range(10_000))
    source = open_source(write_tree(tmp_path, {"a.jsonl": jsonl(*rows)}) / "a.jsonl")
    tracemalloc.start()
    count = sum(1 for _ in source.clips())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 300_000


def test_a_corpus_is_named_after_its_folder_but_not_after_its_user(tmp_path, monkeypatch):
    manifest = write_tree(tmp_path / "ann", {"metadata.csv": "path\na.wav"}) / "metadata.csv"
    assert open_source(manifest).provenance.name == "ann"
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    assert open_source(manifest).provenance.name == "metadata.csv"


def test_a_link_to_the_corpus_gives_the_same_clips(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    link.symlink_to(real)
    for written in (real, link):
        files = {"wavs/a.wav": None, "all.csv": "path\nwavs/a.wav\n"}
        write_tree(real, files | {"test.jsonl": jsonl({"path": f"{written}/wavs/a.wav"})})
        for source in (real, link):
            assert facts(listed(source), "split") == {"wavs/a": "test"}


def test_a_list_that_is_named_alone_keeps_its_split(tmp_path):
    write_tree(tmp_path, {"a.wav": None, "test.jsonl": jsonl({"path": "a.wav"})})
    assert facts(listed(tmp_path / "test.jsonl"), "split") == {"a": "test"}


@pytest.mark.parametrize("query", ["", "?token=s3cret/s3cret.x"])
def test_a_urls_secrets_reach_no_name(monkeypatch, query):
    site = "https://me:s3cret@host.invalid"
    manifest = jsonl({"path": f"a.wav{query}"}, {"path": f"{site}/b.wav{query}"}).encode()
    monkeypatch.setattr("catalogs.sources.listing.open_file", lambda _: io.BytesIO(manifest))
    source = open_source(f"{site}/manifest.jsonl{query}")
    clips = list(source.clips())
    assert source.provenance.name.rpartition("-")[0] == "host.invalid"
    assert facts(clips, "source") == {"a": "a.wav", "b": "b.wav"}
    assert clips[0].audio.path == f"{site}/a.wav{query}"


@pytest.mark.parametrize("url", ["nosuch://b/manifest.jsonl", "nosuch://b/shards"])
def test_an_unknown_protocol_is_named(url):
    with pytest.raises(SpeechwashError, match="Protocol not known: nosuch"):
        open_source(url)


@pytest.mark.parametrize(("tested", "other"), [("a", "link"), ("link", "a")])
def test_a_link_to_one_file_does_not_double_its_clip(tmp_path, tested, other):
    write_tree(tmp_path, {"a.wav": None, "b.wav": None, "test.csv": f"path\n{tested}.wav\n"})
    (tmp_path / "link.wav").symlink_to("a.wav")
    assert facts(listed(tmp_path), "split") == {tested: "test", "b": "train"}
    write_tree(tmp_path, {"all.csv": f"path\n{other}.wav\nb.wav\n"})
    assert facts(listed(tmp_path), "split") == {tested: "test", "b": "train"}


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("https://anna:s3cret@host.invalid/a.wav", "https://host.invalid/a.wav"),
        ("s3://anna:s3/cret@b/a.wav", "s3://b/a.wav"),
        ("s3://b/a.wav?X-Amz-Credential=anna&X-Amz-Signature=s3cret", "s3://b/a.wav"),
        ("https://h.invalid/a?sig=s3cret&v=7#access_token=s3cret", "https://h.invalid/a?v=7"),
        (f"See https://h.invalid/a?t={'s3cret' * 4} too", "See https://h.invalid/a too"),
        ("/home/anna/my corpus/a.wav", "HASH/a.wav"),
        ("/gpu7/anna/feats.ark:12", "HASH/feats.ark:12"),
        ("/home/anna", "HASH"),
        ("C:\\Users\\anna\\a.wav", "HASH/a.wav"),
        ("\\\\nas\\anna\\a.wav", "HASH/a.wav"),
        ("file:///anna/a.wav", "HASH/a.wav"),
        ("sox /Users/anna/a.wav -r 8000", "sox HASH/a.wav -r 8000"),
        ('{"from": "/mnt/anna/a.wav"}', '{"from": "HASH/a.wav"}'),
        ("https://www.youtube.com/watch?v=abcdefghijk&t=3#x", None),
        ("https://host.invalid:80/data/@anna/a.wav", None),
        ("/m/09x0r", None),
        ("/ðə/ /kat/", None),
        ("and/or 1/2, a@b.invalid", None),
    ],
)
def test_labels_hold_no_secret_and_no_local_path(tmp_path, written, stored):
    row = dict.fromkeys(("id", "speaker", "origin", "text"), written)
    row |= {"path": "a.wav", "more": [{"origin": written}]}
    (clip,) = listed(write_tree(tmp_path, {"manifest.jsonl": jsonl(row)}))
    labels = clip.id, clip.speaker, clip.columns["origin"], clip.columns["more"][0]["origin"]
    assert {re.sub("[0-9a-f]{8}", "HASH", label) for label in labels} == {stored or written}
    assert clip.text == written


def test_an_empty_url_is_named_without_its_password(tmp_path):
    with pytest.raises(SourceError, match=r"^memory://host/.* holds no"):
        open_source(f"memory://me:s3cret@host{tmp_path}")


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train_dev", "train_dev"),
        ("Train-Val", "train_val"),
        ("test-clean", "test_clean"),
        ("testing", "test"),
        ("test_set", "test"),
        ("train_nodev", "train"),
        ("train_test_split", "train"),
    ],
)
def test_lists_and_folders_of_one_name_have_one_split(tmp_path, name, split):
    files = {
        f"list/{name}.jsonl": jsonl({"audio_filepath": "a.wav"}),
        f"kaldi/{name}/wav.scp": "a a.wav",
        f"bare/nl/{name}/a.wav": None,
    }
    write_tree(tmp_path, files)
    for place in ("list", f"list/{name}.jsonl", "kaldi", "bare"):
        assert [clip.split for clip in listed(tmp_path / place)] == [split]
