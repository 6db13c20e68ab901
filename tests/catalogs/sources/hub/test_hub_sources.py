import io
import json
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from huggingface_hub import snapshot_download

from catalogs.audio.decode import read_audio
from catalogs.audio.storage import fingerprint
from catalogs.corpora.catalog import catalogs
from catalogs.hub import client
from catalogs.hub.client import HubError
from catalogs.hub.files import cache_folder, local_copy, release_downloads
from catalogs.pages.markdown import front_matter
from catalogs.publishing.publish import publish
from catalogs.publishing.release import dataset_release
from catalogs.sources.hub.matching import _language_of
from catalogs.sources.listing import SourceError
from catalogs.sources.recognise import open_source
from catalogs.store.reader import open_output
from configs.publishing import PublishSettings
from configs.sources import SourceSettings
from tests.support.outputs import cleaned_output


@pytest.fixture(autouse=True)
def quick_retries_and_no_leftovers(hub, monkeypatch):
    monkeypatch.setattr(client, "time", type("Clock", (), {"sleep": lambda seconds: None}))
    yield
    release_downloads()


def wav(samples):
    """Noise, known by its length."""
    file = io.BytesIO()
    noise = np.random.default_rng(samples).uniform(-0.5, 0.5, samples)
    soundfile.write(file, noise, 16000, format="WAV")
    return file.getvalue()


def parquet(lengths, row_group_size=None, **columns):
    audio = [{"bytes": wav(length), "path": f"/their/disk/{length}.wav"} for length in lengths]
    file = io.BytesIO()
    pq.write_table(pa.table({"audio": audio, **columns}), file, row_group_size=row_group_size)
    return file.getvalue()


def tar(members, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def card(configs, **more):
    entries = [
        {"config_name": name, "data_files": [{"split": s, "path": p} for s, p in splits.items()]}
        for name, splits in configs.items()
    ]
    return front_matter({"configs": entries, **more})


def clips(spec, **settings):
    return list(open_source(spec, SourceSettings(**settings)).clips())


def heard(found):
    return [(c.text, c.language, c.split, c.problem or len(read_audio(c.audio)[0])) for c in found]


def put_fleurs(hub, with_card=True):
    files, configs = {"fleurs.py": "raise SystemExit", "data/nl_nl/audio/train.tar.gz": "x"}, {}
    for n, code in enumerate(["nl_nl", "it_it", "cmn_hans_cn"], 1):
        configs[code] = {s: f"parquet-data/{code}/{s}-*" for s in ("train", "test")}
        for m, split in enumerate(configs[code]):
            files[f"parquet-data/{code}/{split}-00000-of-00001.parquet"] = parquet(
                [n * 1000 + m * 100, n * 1000 + m * 100 + 1],
                id=[7, 7],
                transcription=["zin", "zin"],
                raw_transcription=["Zin.", "Zin."],
                language=["Whatever", "Whatever"],
            )
    configs["all"] = {"train": "parquet-data/*/train-*"}
    return hub.put("google/fleurs", files | ({"README.md": card(configs)} if with_card else {}))


@pytest.mark.parametrize("with_card", [True, False])
def test_a_catalog_gives_several_languages_with_its_credit(hub, with_card):
    sha = put_fleurs(hub, with_card)
    source = open_source("fleurs", SourceSettings(language="Dutch,zh", split="train"))
    found = list(source.clips())
    assert heard(found) == [
        ("Zin.", language, "train", length)
        for language, length in [("nl", 1000), ("nl", 1001), ("zh", 3000), ("zh", 3001)]
    ]
    assert [clip.id for clip in found] == ["1000", "1001", "3000", "3001"]
    assert (source.provenance.revision, source.provenance.licence) == (sha, "cc-by-4.0")
    assert "Conneau" in source.provenance.citation
    assert not [p for p, _ in hub.requests("download") if "it_it" in p or "test" in p or ".py" in p]


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("fleurs", {}, "with --language: it, nl, zh"),
        ("fleurs", {"language": "nl,de"}, "no language 'de'. It has: it, nl, zh"),
        ("fleurs", {"language": "nl", "split": "dev"}, "no split dev. It has: test, train"),
        ("fluers", {}, "Did you mean fleurs"),
        ("hf:google/fleurs:nl", {}, "no config nl. It has: all, cmn_hans_cn"),
        ("hf:google/fleurs@v9", {}, "no such revision"),
        ("hf:google", {}, "as hf:OWNER/NAME"),
        ("hf:a/typo", {}, "no dataset a/typo, or it is private"),
        ("hf:a/gated", {}, "gated"),
        ("hf:a/scripted", {}, "no code of a dataset is ever run"),
        ("hf:a/empty", {}, "Found no Parquet"),
        ("hf:a/broken", {}, "README.md cannot be read"),
        ("hf:a/parts", {}, "hf:a/parts:NAME. There are: clean, other"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_way_out(hub, spec, settings, message):
    put_fleurs(hub)
    hub.put("a/gated", {"a.parquet": parquet([100])}, gated=True)
    hub.put("a/scripted", {"scripted.py": "x", "train.tsv": "path\na.mp3", "a.tar": tar({})})
    hub.put("a/empty", {"notes.txt": "x"})
    hub.put("a/broken", {"README.md": "---\nconfigs: [\n---\n"})
    hub.put("a/parts", {"README.md": card({"clean": {"train": "a"}, "other": {"train": "b"}})})
    with pytest.raises((SourceError, HubError), match=message):
        clips(spec, **settings)


def test_every_language_of_fleurs_is_known_by_its_config():
    from lhotse.recipes.fleurs import DEFAULT_LANGUAGES

    assert len({_language_of(code) for code in DEFAULT_LANGUAGES} - {None}) == 102
    assert not any(map(_language_of, ["data", "raw", "dev", "en_accented", "clean", "v1", "xl"]))
    assert all(catalog.licence and catalog.citation for catalog in catalogs().values())


def test_the_other_catalogs_avoid_their_traps(hub):
    one = parquet([100], transcript=["een"], speaker_id=[42])
    hub.put(
        "facebook/multilingual_librispeech",
        {
            "README.md": card({"dutch": {s: f"dutch/{s}-*" for s in ("1_hours", "train")}}),
            "dutch/1_hours-0.parquet": one,
            "dutch/train-0.parquet": one,
        },
    )
    assert [(c.split, c.speaker) for c in clips("mls", language="nl")] == [("train", "42")]
    assert [clip.split for clip in clips("mls", language="nl", split="1_hours")] == ["1_hours"]

    rows = parquet([100], raw_text=[""], normalized_text=["hi"], speaker_id=["None"], language=[0])
    configs = {name: {"train": f"{name}/*"} for name in ("en", "en_accented")}
    files = {"README.md": card(configs), "en/0.parquet": rows, "en_accented/0.parquet": rows}
    hub.put("facebook/voxpopuli", files)
    found = clips("voxpopuli", language="en")
    assert [(clip.text, clip.speaker, clip.language) for clip in found] == [("hi", None, "en")]

    splits = {"dev.clean": "data/dev.clean/*", "train.clean.100": "data/train.clean.100/*"}
    files = {p[:-1] + "0.parquet": parquet([100], text_normalized=["Hi."]) for p in splits.values()}
    configs = {"dev": {"dev.clean": "data/dev.clean/*"}, "all": splits}
    hub.put("mythicinfinity/libritts_r", files | {"README.md": card(configs)})
    assert heard(clips("libritts-r", split="train-clean-100")) == [
        ("Hi.", "en", "train_clean_100", 100)
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"no/test-00000-of-00001.parquet": parquet([100, 200], sentence=["007", "NA"])},
        *(
            {
                f"no/test/0.{suffix}": tar(
                    {
                        "a.wav": wav(100),
                        "a.txt": b"007",
                        "b.wav": wav(200),
                        "b.json": b'{"text":"NA"}',
                    },
                    mode,
                )
            }
            for suffix, mode in [("tar", "w"), ("tar.gz", "w:gz")]
        ),
        {
            "README.md": "---\nlanguage:\n- no\n---\n",
            "test/metadata.csv": "\ufefffile_name;transcription\r\nx\\a #1.wav;007\r\né.wav;NA\r\n",
            "test/x/a #1.wav": wav(100),
            "test/é.wav": wav(200),
        },
        {
            "no/test/metadata.csv": "a|007\nb|NA\n",
            "no/test/wavs/a.wav": wav(100),
            "no/test/wavs/b.wav": wav(200),
        },
        {
            "no/test/a.wav": wav(100),
            "no/test/a.txt": "007\n",
            "no/test/._a.wav": "x",
            "no/test/b[1].WAV": wav(200),
            "no/test/b[1].lab": "NA",
        },
    ],
    ids=["parquet", "tar", "tar.gz", "audiofolder", "ljspeech", "sidecars"],
)
def test_each_layout_gives_the_same_clips(hub, files):
    hub.put("a/b", files)
    assert heard(clips("hf:a/b")) == [("007", "no", "test", 100), ("NA", "no", "test", 200)]


@pytest.mark.parametrize(
    ("folders", "spec", "languages"),
    [
        (["data/de", "data/pt_pt"], "hf:a/b", ["de", "pt-PT"]),
        (["data/de", "data/pt_pt"], "hf:a/b:data/de", ["de"]),
        (["audio/db", "audio/de"], "hf:a/b", ["und", "und"]),
        (["ben", "sam"], "hf:a/b", ["und", "und"]),
    ],
)
def test_folders_name_languages_only_where_all_plainly_do(hub, folders, spec, languages):
    hub.put("a/b", {f"{folder}/a.wav": wav(100) for folder in folders})
    assert [clip.language for clip in clips(spec)] == languages


def test_a_long_recording_is_known_for_one_without_being_fetched(hub):
    hub.put("a/b", {"0.wav": b"x" * 200_000, "a.wav": wav(64_000), "b.wav": wav(1_600_000)})
    lengths = [clip.stated_duration for clip in clips("hf:a/b")]
    assert lengths == [None, pytest.approx(4), pytest.approx(100, rel=0.01)]
    assert not [path for path, _ in hub.requests("download") if path.endswith("b.wav")]


def test_a_table_cannot_name_files_outside_its_dataset(hub, tmp_path):
    (tmp_path / "mine.wav").write_bytes(wav(100))
    paths = ["a.wav", "gone.wav", str(tmp_path / "mine.wav"), "../c@main/a.wav", f"{hub.url}/a.wav"]
    lines = "\n".join(json.dumps({"audio_filepath": path}) for path in paths)
    hub.put("a/b", {"manifest.jsonl": lines, "a.wav": wav(100)})
    assert [bool(clip.problem) for clip in clips("hf:a/b")] == [False, True, True, True, True]


def test_our_own_published_dataset_is_a_source_with_its_licence(hub, tmp_path):
    rows = [{"id": "a", "language": "no", "speaker": "007"}, {"id": "b", "split": "dev"}]
    settings = PublishSettings(repo="tester/washed")
    publish(dataset_release(open_output(cleaned_output(tmp_path, rows)), settings), settings)
    assert heard(clips("hf:tester/washed")) == [
        ("Text of a.", "no", "train", 8000),
        ("Text of b.", "en", "dev", 8000),
    ]
    assert [(c.id, c.speaker) for c in clips("hf:tester/washed", language="no")] == [("a", "007")]
    assert open_source("hf:tester/washed").provenance.licence == "cc0-1.0"


def test_a_run_stays_on_its_revision_and_an_unchanged_file_keeps_its_fingerprint(hub):
    first = hub.put("a/b", {"0.parquet": parquet([100]), "1.parquet": parquet([200])})
    source = open_source("hf:a/b")
    hub.put("a/b", {"1.parquet": parquet([300])})
    old, new = list(source.clips()), clips("hf:a/b")
    assert [length for *_, length in heard(old + new)] == [100, 200, 100, 300]
    same = [fingerprint(a.audio) == fingerprint(b.audio) for a, b in zip(old, new, strict=True)]
    assert same == [True, False]
    assert clips(f"hf:a/b@{first}") == clips("hf:a/b", revision=first) == old


def test_listing_fetches_no_audio_and_a_second_listing_nothing(hub):
    columns = {name: [name] * 40 for name in ("text", "a", "b", "c", "d")}
    content = parquet(range(50_000, 50_040), row_group_size=10, **columns)
    hub.put("a/b", {"0.parquet": content})
    hub.put("a/tars", {"0.tar": tar({"a.wav": wav(50_000), "a.txt": b"hi"})})
    listed = clips("hf:a/b")
    assert sum(size for _, size in hub.requests("download")) < 0.05 * len(content)
    assert len(hub.requests("download")) <= 2 + 4

    listed += clips("hf:a/tars")
    release_downloads()
    hub.server.requests.clear()
    assert clips("hf:a/b") + clips("hf:a/tars") == listed
    assert not hub.requests("download")
    assert sum(path.stat().st_size for path in hub.home.rglob("*.gz")) < 0.05 * len(content)


def test_the_disk_holds_two_files_at_most_and_faults_are_outlasted(hub):
    files = {f"{n:02d}.parquet": parquet([1000 + n, 2000 + n]) for n in range(60)}
    hub.put("a/b", files)
    hub.fail("info", 429)
    hub.fail("download", 503, "drop", "cut", 429)
    found = clips("hf:a/b", limit=16)
    hub.fail("download", "cut", 502)
    for n, clip in enumerate(found):
        assert len(read_audio(clip.audio)[0]) == 1000 * (1 + n % 2) + n // 2
        assert len(list(hub.home.rglob("*.parquet"))) <= 2
    assert not any(hub.server.faults.values())
    release_downloads()
    assert not list(hub.home.rglob("*.parquet"))


def test_a_hub_that_stays_down_is_an_error_and_not_a_bad_clip(hub):
    hub.put("a/b", {"0.parquet": parquet([100])})
    (clip,) = clips("hf:a/b")
    hub.fail("download", *[500] * 20)
    with pytest.raises(HubError, match="answered 500"):
        read_audio(clip.audio)


def test_workers_share_a_download_and_a_killed_one_leaves_nothing_for_long(hub):
    hub.put("a/b", {f"{n}.wav": wav(100 + n) for n in range(2)})
    first, second = (clip.audio.path for clip in clips("hf:a/b"))
    code = (
        "import sys, catalogs.hub.files as f; print(f.local_copy(sys.argv[1]), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, first], **pipes) as worker:
        theirs = worker.stdout.readline().strip()
        shared = local_copy(first)
        release_downloads()
        assert (str(shared), shared.exists(), len(hub.requests("download"))) == (theirs, True, 1)
        worker.kill()
    local_copy(second)
    assert not shared.exists()


def test_files_fetched_beforehand_need_no_network(hub):
    hub.put("a/b", {"0.parquet": parquet([100])})
    (clip,) = clips("hf:a/b")
    snapshot_download("a/b", repo_type="dataset")
    hub.server.requests.clear()
    assert len(read_audio(clip.audio)[0]) == 100
    assert not hub.server.requests
    assert not cache_folder("downloads").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.parquet": parquet([100], said=["Please call Stella."])}, r"columns\.text=said"),
        ({"a.tar": tar({"a.wav": wav(100), "a.json": b'{"words": "Hi"}'})}, r"columns\.text=words"),
        (
            {"a.tar": tar({"a.wav": wav(100)}), "all.tsv": "path\tsentence\na.wav\tHi there."},
            r"all\.tsv names it",
        ),
    ],
    ids=["parquet", "tar", "table beside a tar"],
)
def test_texts_are_not_left_behind(hub, files, message):
    hub.put("a/b", files)
    with pytest.raises(SourceError, match=message):
        clips("hf:a/b")
    assert [clip.text for clip in clips("hf:a/b", columns={"text": ""})] == [None]


def test_a_table_without_texts_takes_them_from_beside_the_audio(hub):
    hub.put("a/b", {"metadata.csv": "file,speaker\na.wav,ann", "a.wav": wav(100), "a.txt": "Hi"})
    assert [(clip.text, clip.speaker) for clip in clips("hf:a/b")] == [("Hi", "ann")]


def test_a_list_of_everything_does_not_put_test_clips_in_train(hub):
    tables = {"all.csv": "file,text\na.wav,One\nb.wav,Two", "test.csv": "file,text\na.wav,One"}
    hub.put("a/b", tables | {"a.wav": wav(100), "b.wav": wav(200)})
    assert [(clip.text, clip.split) for clip in clips("hf:a/b")] == [
        ("One", "test"),
        ("Two", "train"),
    ]
