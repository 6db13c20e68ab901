"""Each format is read back by the code that trainers read it with."""

import io
import json
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from catalogs.audio.encode import flac_bytes
from catalogs.audio.resample import resample
from catalogs.exports.export import export
from catalogs.selection.errors import SelectionError
from configs.exporting import ExportSettings
from flows.cli.app import build_app
from tests.support.outputs import cleaned_output

TEXTS = {
    "plain": "Hello there.",
    "007": "007",
    "../../up": '"An open quote, a | bar',
    "a/b": "=SUM(A1) <script>\nsecond line",
    "a_b": "NA",
    "日本語/" + "語" * 100: "こんにちは\u2028さようなら",
}
ONE_LINE = [" ".join(text.splitlines()) for text in TEXTS.values()]


def tone(index):
    return np.rint(3000 * np.sin(np.arange(8000 + 500 * index) * 0.1)).astype(np.int16)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    rows = [
        {
            "id": id,
            "text": text,
            "waveform": tone(index),
            "speaker": ["007", "b|c"][index % 2],
            "outcome": "original" if index == 0 else "enhanced",
            "vqscore_after": 0.5 + index / 20,
            "dnsmos_after": 3.0 if index == 5 else None,
            "age": "thirties",
        }
        for index, (id, text) in enumerate(TEXTS.items())
    ]
    rows.append({"id": "untold", "text": None, "split": "other", "waveform": tone(6)})
    return cleaned_output(tmp_path_factory.mktemp("export") / "out", rows, rows_per_shard=4)


def run(out, dest, format, **settings):
    return export(out, dest, ExportSettings(format=format, **settings))


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def exported_ids(dest):
    lines = [line for path in dest.glob("*_manifest.jsonl") for line in path.open()]
    return {json.loads(line)["id"] for line in lines}


def test_nemo_reads_it(out, tmp_path):
    pytest.importorskip("nemo")
    from nemo.collections.asr.parts.preprocessing.segment import AudioSegment
    from nemo.collections.common.parts.preprocessing.manifest import item_iter

    run(out, tmp_path, "nemo")
    items = list(item_iter(str(tmp_path / "train_manifest.jsonl")))
    assert [item["text"] for item in items] == list(TEXTS.values())
    assert items[0]["speaker"] == "007"
    for index, item in enumerate(items):
        audio = AudioSegment.from_file(item["audio_file"])
        assert np.array_equal(audio.samples * 32768, tone(index))
        assert item["duration"] == audio.duration


def test_lhotse_reads_it(out, tmp_path):
    import lhotse

    run(out, tmp_path, "lhotse", sample_rate=22050)
    cuts = lhotse.load_manifest(tmp_path / "cuts_train.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    lhotse.validate_recordings_and_supervisions(
        lhotse.load_manifest(tmp_path / "recordings_train.jsonl.gz"),
        lhotse.load_manifest(tmp_path / "supervisions_train.jsonl.gz"),
    )
    assert {cut.id: cut.supervisions[0].text for cut in cuts} == TEXTS
    assert cuts["plain"].load_audio().shape == (1, 11025)
    assert cuts["plain"].supervisions[0].outcome == "original"


def test_lhotses_ljspeech_recipe_reads_it(out, tmp_path):
    from lhotse.recipes import prepare_ljspeech

    done = run(out, tmp_path, "ljspeech")
    read = prepare_ljspeech(tmp_path)
    read = read.get("all", read)  # Since lhotse 2.
    texts = [text.replace("|", "\uff5c") for text in ONE_LINE]
    assert [supervision.text for supervision in read["supervisions"]] == texts
    for index, recording in enumerate(read["recordings"]):
        assert np.array_equal(recording.load_audio()[0] * 32768, tone(index))
    assert done.selection.left_out == {"no text": 1}
    assert any("U+FF5C" in note for note in done.notes)


@pytest.mark.parametrize("speakers", [(), ("007",)])
def test_pipers_trainer_reads_it(out, tmp_path, speakers):
    dataset = pytest.importorskip("piper.train.vits.dataset")

    run(out, tmp_path / "dest", "piper", speakers=speakers)
    data = dataset.VitsDataModule(
        tmp_path / "dest/metadata.csv",
        tmp_path / "cache",
        "en-us",
        tmp_path / "config.json",
        "voice",
        sample_rate=16000,
        audio_dir=tmp_path / "dest/wavs",
        num_speakers=1 if speakers else 2,
        trim_silence=False,
    )
    data.prepare_data()
    read = [path for path in sorted((tmp_path / "cache").glob("*.txt")) if ".phon" not in path.name]
    assert [path.read_text() for path in read] == ONE_LINE[:: 2 if speakers else 1]
    assert len(list((tmp_path / "cache").glob("*.spec.pt"))) == len(read)
    assert list(data.piper_config.speaker_id_map) == ([] if speakers else ["007", "b|c"])


def test_datasets_reads_it(out, tmp_path, monkeypatch):
    import datasets

    # `datasets` imports torchcodec's encoder for every row, though a path needs no encoding.
    monkeypatch.setitem(sys.modules, "torchcodec.encoders", SimpleNamespace(AudioEncoder=None))
    done = run(out, tmp_path / "dest", "audiofolder")
    read = datasets.load_dataset(
        "audiofolder", data_dir=str(tmp_path / "dest"), cache_dir=str(tmp_path / "cache")
    )["train"].cast_column("audio", datasets.Audio(decode=False))
    assert {row["id"]: row["text"] for row in read} == TEXTS | {"untold": ""}
    [row] = [row for row in read if row["id"] == "007"]
    assert np.array_equal(soundfile.read(row["audio"]["path"], dtype="int16")[0], tone(1))
    assert "'other'" in done.notes[0]


@pytest.mark.parametrize("format", ["nemo", "lhotse", "ljspeech", "piper", "audiofolder"])
def test_hostile_ids_stay_inside_and_apart(out, tmp_path, format):
    done = run(out, tmp_path / "a/b/dest", format)
    written = files(tmp_path)
    assert all(path.is_relative_to("a/b/dest") for path in written)
    audio = {content for path, content in written.items() if path.suffix in (".wav", ".flac")}
    assert len(audio) == done.selection.clips


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"speakers": ["b|c"]}, [1, 3, 5]),
        ({"outcome": "original"}, [0]),
        ({"min_duration": 0.55, "max_duration": 0.6}, [2, 3]),
        ({"min_scores": {"vqscore": 0.64}, "splits": "train"}, [3, 4, 5]),
        ({"where": "coalesce(dnsmos_after, 0) > 2"}, [5]),
    ],
)
def test_filters(out, tmp_path, settings, kept):
    done = run(out, tmp_path, "nemo", **settings)
    assert exported_ids(tmp_path) == {list(TEXTS)[index] for index in kept}
    assert len(list((tmp_path / "audio").iterdir())) == len(kept)
    assert done.selection.left_out.total() == 7 - len(kept)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"speakers": ["7"]}, "no speaker '7'.*007"),
        ({"min_scores": {"mos": 3}}, "no score 'mos'.*dnsmos"),
        ({"min_scores": {"dnsmos": 2}}, "6 of 7 clips have no dnsmos_after"),
        ({"min_duration": 5}, r"too short \(7\)"),
        ({"splits": "other"}, "--transcribe"),
    ],
)
def test_a_filter_that_cannot_be_met_writes_nothing(out, tmp_path, settings, message):
    with pytest.raises(SelectionError, match=message):
        run(out, tmp_path / "dest", "piper", **settings)
    assert not (tmp_path / "dest").exists()


def test_personal_columns_go_along_only_when_named(out, tmp_path):
    run(out, tmp_path / "plain", "nemo")
    run(out, tmp_path / "named", "nemo", columns="age")
    assert "thirties" not in (tmp_path / "plain/train_manifest.jsonl").read_text()
    assert "thirties" in (tmp_path / "named/train_manifest.jsonl").read_text()


@pytest.mark.parametrize("format", ["piper", "ljspeech"])
@pytest.mark.parametrize("rate", [None, 22050])
@pytest.mark.parametrize("peak", [3e-4, 0.02])
def test_24_bits_are_rounded_to_16(tmp_path, format, rate, peak):
    quiet = (peak * np.sin(np.arange(8000) * 0.1)).astype(np.float32)
    row = {"id": "a", "audio": flac_bytes(quiet, 16000)}
    assert soundfile.info(io.BytesIO(row["audio"])).subtype == "PCM_24"
    run(cleaned_output(tmp_path / "out", [row]), tmp_path / "to", format, sample_rate=rate)
    steps = soundfile.read(tmp_path / "to/wavs/a.wav", dtype="int16")[0]
    assert np.abs(steps - 32768 * resample(quiet, 16000, rate or 16000)).max() < 0.51


def test_command(out, tmp_path):
    flags = ["--format", "nemo", "--speaker", "007", "--min-score", "vqscore=0.55"]
    result = CliRunner().invoke(build_app(), ["export", str(out), str(tmp_path), *flags])
    assert "Exported 2 clips" in result.output
    assert "low vqscore (1)" in result.output
    assert exported_ids(tmp_path) == {"../../up", "a_b"}


def test_export_starts_without_torch():
    code = "import sys, catalogs.exports.export; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_export_keeps_to_the_cores_that_it_is_granted(out, tmp_path, monkeypatch):
    monkeypatch.setattr("catalogs.exports.export.usable_cores", lambda: 1)
    threads, before = set(), set(threading.enumerate())
    settings = ExportSettings(format="piper")
    export(out, tmp_path / "to", settings, lambda *_: threads.update(threading.enumerate()))
    assert len(threads - before) == 1


@pytest.mark.parametrize("format", ["nemo", "ljspeech", "piper", "audiofolder"])
def test_an_export_holds_no_local_path(out, tmp_path, format):
    export(out, tmp_path / "to", ExportSettings(format=format))
    for name, content in files(tmp_path / "to").items():
        assert bytes(out.parent) not in content
        assert (bytes(tmp_path) in content) == (name.parts[0] == "fastpitch")


def test_labels_are_spelt_as_for_clean_and_originals_are_counted(tmp_path):
    rows = [
        {"id": "a", "language": "nl-BE", "split": "train_clean_100", "outcome": "original"},
        {"id": "b", "language": "nl", "split": "train_clean_100"},
        {"id": "c", "language": "it", "split": "train_clean_100"},
    ]
    out = cleaned_output(tmp_path / "out", rows)
    done = run(out, tmp_path / "to", "nemo", languages="Dutch", splits="train-clean-100")
    assert exported_ids(tmp_path / "to") == {"a", "b"}
    assert (
        done.selection.notes[-1]
        == "The guard left 1 of them unenhanced. --outcome enhanced leaves those out."
    )
