import io
import json
import random

import fsspec
import numpy as np
import pyarrow as pa
import pytest

from catalogs.audio import parquet_rows
from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.sources.formats.parquet import read_parquet
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.recognise import open_source
from tests.support.corpora import (
    RATE,
    encoded,
    facts,
    jsonl,
    listed,
    noise,
    parquet,
    tar,
    write_tree,
)
from tests.support.outputs import cleaned_output


def sounds(count, seconds=0.1):
    return [
        {"bytes": encoded(noise(seconds, n)), "path": f"/home/ann/{n}.wav"} for n in range(count)
    ]


class Counting(io.BytesIO):
    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


def test_parquet_as_the_hub_stores_it(tmp_path):
    features = {"language": {"_type": "ClassLabel", "names": ["en_us", "nl_nl"]}}
    columns = {
        "id": [5, 5],
        "audio": sounds(2),
        "transcription": ["hi", "ho"],
        "raw_transcription": ["Hi!", "Ho!"],
        "speaker_id": [7, None],
        "language": [1, 0],
        "start_time": [60.0, 70.0],
        "noisy": sounds(2),
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    clips = listed(
        write_tree(tmp_path, {"data/test-00000-of-00001.parquet": parquet(columns, metadata)})
    )
    assert list(facts(clips, "text", "speaker", "language", "split").values()) == [
        ("Hi!", "7", "nl", "test"),
        ("Ho!", None, "en", "test"),
    ]
    assert (clips[0].id, clips[0].source) == ("5", "data/test-00000-of-00001.parquet/0.wav")
    assert clips[0].columns == {"transcription": "hi", "start_time": 60.0}
    assert np.array_equal(read_audio(clips[1].audio)[0], noise(seed=1))


@pytest.mark.parametrize(
    "cell",
    [
        encoded(noise()),
        {"array": noise().tolist(), "sampling_rate": RATE},
        "a.wav",
        pa.scalar({"path": "a.wav"}, pa.struct({"bytes": pa.binary(), "path": pa.string()})),
    ],
    ids=["bytes", "decoded", "path", "struct with a path"],
)
def test_other_ways_that_parquet_holds_audio(tmp_path, cell):
    write_tree(tmp_path, {"a.wav": None, "x.parquet": parquet({"audio": [cell]})})
    (clip,) = listed(tmp_path / "x.parquet")
    assert np.array_equal(read_audio(clip.audio)[0], noise())


def test_a_row_without_audio_is_unreadable_alone(tmp_path):
    write_tree(tmp_path, {"x.parquet": parquet({"audio": [None, *sounds(1)]})})
    empty, whole = listed(tmp_path)
    with pytest.raises(UnreadableAudio, match="empty audio"):
        read_audio(empty.audio)
    assert len(read_audio(whole.audio)[0])


def test_listing_reads_no_audio_and_decoding_reads_it_once(monkeypatch):
    data = parquet({"audio": sounds(60, 1.0)}, row_group_size=25)
    file = Counting(data)
    clips = list(read_parquet(Listing("memory://once/x.parquet", "x.parquet", opener=lambda: file)))
    assert file.count < len(data) / 10
    file = Counting(data)
    monkeypatch.setattr(parquet_rows, "open_file", lambda path: file)
    monkeypatch.setattr(parquet_rows, "_BATCH_BYTES", 200_000)
    for index, clip in enumerate(clips):
        assert np.array_equal(read_audio(clip.audio)[0], noise(1.0, index))
    assert file.count < len(data) * 1.1


@pytest.mark.parametrize("seed", range(6))
def test_rows_in_any_order(tmp_path, monkeypatch, seed):
    choose = random.Random(seed)
    monkeypatch.setattr(parquet_rows, "_BATCH_BYTES", choose.choice([1, 10_000, 1 << 20]))
    content = parquet({"audio": sounds(20)}, row_group_size=choose.randint(1, 20))
    clips = listed(write_tree(tmp_path, {"x.parquet": content}))
    for index in choose.choices(range(20), k=40):
        assert np.array_equal(read_audio(clips[index].audio)[0], noise(seed=index))


@pytest.mark.parametrize(("suffix", "mode"), [("tar", "w"), ("tar.gz", "w:gz")])
def test_webdataset(tmp_path, suffix, mode):
    files = {
        "./a/1.json": '{"speaker": "007", "language": "dutch", "offset": 9}',
        "./a/1.flac": encoded(noise(seed=1), format="FLAC"),
        "./a/._1.flac": "macOS",
        "./a/1.txt": "Hallo\n",
        "b.2.wav": encoded(noise(seed=2)),
        "b.2.json": '{"text": "Two"}',
        "c.txt": "No audio",
    }
    clips = listed(write_tree(tmp_path, {f"train-000.{suffix}": tar(files, mode)}))
    assert facts(clips, "text", "speaker", "language", "problem") == {
        "a/1": ("Hallo", "007", "nl", None),
        "b.2": ("Two", None, "und", None),
        "c": (None, None, "und", "no audio next to it in the archive"),
    }
    for index in (1, 0, 1):
        assert np.array_equal(read_audio(clips[index].audio)[0], noise(seed=index + 1))


def test_the_archive_that_a_folder_came_from_is_not_read_too(tmp_path):
    files = {"corpus/a.wav": encoded(noise())}
    assert len(listed(write_tree(tmp_path, files | {"corpus.tar": tar(files)}))) == 1


@pytest.mark.parametrize("keep", [3000, 4096 + 100])
def test_a_container_that_was_cut_short_is_named(tmp_path, keep):
    wav = encoded(noise())
    files = {"a.parquet": parquet({"audio": sounds(2)}), "a.tar": tar({"1.wav": wav, "2.wav": wav})}
    for name, content in files.items():
        with pytest.raises(SourceError, match=f"{name} is (damaged|cut short)"):
            listed(write_tree(tmp_path, {name: content[:keep]}) / name)


def test_sources_at_a_url(tmp_path):
    root = f"memory://{tmp_path.name}"
    rows = [{"audio_filepath": path} for path in ("a.wav", "../a.wav", f"{tmp_path}/a.wav")]
    for name, content in {
        "shards/dev-0.parquet": parquet({"audio": sounds(1)}),
        "a.tar": tar({"a.wav": encoded(noise())}),
        "a.jsonl": jsonl(*rows).encode(),
        "a.wav": encoded(noise()),
    }.items():
        fsspec.filesystem("memory").pipe(f"{root}/{name}", content)
    for name in ("shards", "shards/dev-0.parquet", "a.tar", "a.jsonl"):
        clips = listed(f"{root}/{name}")
        assert np.array_equal(read_audio(clips[0].audio)[0], noise())
    assert [clip.problem for clip in clips[1:]] == ["audio path leaves the dataset"] * 2


def test_our_own_output(tmp_path):
    row = {"id": "007", "waveform": noise(), "rate": RATE, "text": "Ja", "speaker": "ann"}
    row |= {"language": "no", "split": "dev", "vqscore_after": 0.7, "age": "30"}
    terms = {"name": "voices", "licence": "cc0-1.0", "rehosting_forbidden": True}
    source = open_source(cleaned_output(tmp_path / "out", rows=[row], source=terms))
    (clip,) = source.clips()
    assert facts([clip], "text", "speaker", "language", "split", "columns") == {
        "007": ("Ja", "ann", "no", "dev", {"age": "30"})
    }
    assert np.array_equal(read_audio(clip.audio)[0], noise())
    assert vars(source.provenance).items() >= terms.items()


def test_a_stated_urls_token_reaches_no_name(tmp_path):
    audio = {"bytes": encoded(noise()), "path": "https://host.invalid/x.wav?token=s3cret"}
    clips = listed(write_tree(tmp_path, {"a.parquet": parquet({"audio": [audio]})}))
    assert facts(clips, "source") == {"x": "a.parquet/x.wav"}


def container(kind, row):
    if kind == "parquet":
        return parquet({"audio": sounds(1)} | {name: [value] for name, value in row.items()})
    return tar({"0.wav": encoded(noise()), "0.json": json.dumps(row)})


@pytest.mark.parametrize("kind", ["parquet", "tar"])
@pytest.mark.parametrize(
    ("name", "text", "others"),
    [
        ("said", "Please call Stella.", {}),
        ("label", "今天天气很好", {}),
        ("prompt", "Please call Stella.", {}),
        ("source_text", "yes", {}),
        ("文本", "你好", {}),
        ("sentence", "Hello", {"text": ""}),
    ],
)
def test_a_text_under_an_unknown_name_stops_a_container(tmp_path, kind, name, text, others):
    write_tree(tmp_path, {f"a.{kind}": container(kind, others | {name: text})})
    with pytest.raises(SourceError, match=f"(?s){text}.*source.columns.text={name}"):
        listed(tmp_path)
    assert listed(tmp_path, columns={"text": name})[0].text == text
    assert listed(tmp_path, columns={"text": ""})[0].text is None
    with pytest.raises(SourceError, match="no column 'typo'"):
        listed(tmp_path, columns={"text": "typo"})


@pytest.mark.parametrize("kind", ["parquet", "tar"])
def test_a_container_without_texts_stops_only_for_texts_elsewhere(tmp_path, kind):
    row = {"title": "A talk about bees.", "mood": "glad", "sentence_id": "ab12"}
    assert listed(write_tree(tmp_path, {f"a.{kind}": container(kind, row)}))[0].text is None
    with pytest.raises(SourceError, match=r"lines\.txt names it"):
        listed(write_tree(tmp_path, {"lines.txt": "0 Please call Stella."}))
    write_tree(tmp_path, {f"a.{kind}": container(kind, {"meta": {"text": "Hi"}})})
    with pytest.raises(SourceError, match=r"'meta\.text', give it a column"):
        listed(tmp_path)


@pytest.mark.parametrize("field", ["transcription", "sentence", "txt"])
def test_a_samples_text_in_a_file_of_another_suffix(tmp_path, field):
    write_tree(tmp_path, {"a.tar": tar({"0.wav": encoded(noise()), f"0.{field}": "Hi"})})
    assert listed(tmp_path)[0].text == listed(tmp_path, columns={"text": field})[0].text == "Hi"


def test_parquet_that_lists_files_is_read_as_any_table(tmp_path):
    def read(**columns):
        return listed(write_tree(tmp_path, {"a.wav": None, "x.parquet": parquet(columns)}))

    assert read(path=["a.wav"], text=["é".encode()])[0].text == "é"
    with pytest.raises(SourceError, match=r"source\.columns\.offset=from"):
        read(path=["a.wav"], text=["Hi"], **{"from": [0.01], "to": [0.05]})
    with pytest.raises(SourceError, match=r"source\.columns\.audio"):
        read(take=["a.wav"], text=["Hi"])
    write_tree(tmp_path, {"a.txt": "Beside"})
    assert facts(read(path=["a.wav"], speaker=["ann"]), "text", "speaker") == {
        "a": ("Beside", "ann")
    }
