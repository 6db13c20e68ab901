"""Whichever file of an output is damaged, no intact row is lost and nothing private leaves."""

import json
import random
import shutil
import sys

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.reader import open_output
from configs.errors import SpeechwashError
from flows.cli.app import build_app
from tests.released.samples import unpack
from tests.support.cleaning import Corpus, dropped_of, rows_of
from tests.support.speech import clean_clips

STEP = """
def picky(clip):
    return "unwanted" if clip.id in ("c1", "c2") else {"samples": len(clip.waveform)}
"""
OPTIONS = ("steps=[py:picky_steps:picky]", "segment.above=12", "segment.longest=6")
APP = build_app()


def flip(path, chance):
    content = bytearray(path.read_bytes())
    content[chance.randrange(len(content))] ^= 1 << chance.randrange(3)  # Text stays text.
    path.write_bytes(content)


def truncate(path, chance):
    content = path.read_bytes()
    path.write_bytes(content[: chance.choice([0, chance.randrange(len(content) - 1)])])


def delete(path, chance):
    path.unlink()


def spoil_audio(path):
    """Damages the file's first clip."""
    content = bytearray(path.read_bytes())
    at = content.find(b"fLaC") + 200
    content[at : at + 60] = b"\xaa" * 60
    path.write_bytes(content)


def take_away(corpus, *names):
    for name in names:
        (corpus.folder / name).rename(corpus.folder.parent / name)


def speechwash(*arguments):
    """Its output, or None if it stopped with a message. Any other error fails the test."""
    try:
        result = CliRunner().invoke(APP, list(map(str, arguments)), catch_exceptions=False)
    except SpeechwashError:
        return None
    assert result.exit_code == 0
    return result.stdout


def texts_that_leave(out, dest):
    """Those of an export, or None if it is refused."""
    plan = speechwash("publish", out, "me/speech", "--dry-run")
    if plan is not None:
        assert "email" not in plan.partition("Columns:")[2].splitlines()[0]
    if speechwash("export", out, dest, "--format", "nemo", "--overwrite") is None:
        return None
    assert plan is not None
    manifests = "".join(path.read_text() for path in dest.glob("*manifest.jsonl"))
    assert "@x.org" not in manifests
    return {json.loads(line).get("text") for line in manifests.splitlines()} - {None, ""}


@pytest.fixture
def corpus(tmp_path):
    corpus = Corpus(tmp_path / "corpus", 0)
    for number in range(6):
        corpus.add(number, email=f"p{number}@x.org", language="nl" if number == 3 else "en")
    return corpus


@pytest.fixture
def picky(tmp_path, monkeypatch):
    (tmp_path / "picky_steps.py").write_text(STEP)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("picky_steps", None)


def add_recording(corpus):
    (first, rate, _), (second, _, _) = clean_clips()[:2]
    talk = np.r_[first[: 2 * rate], np.zeros(9 * rate), second[: 2 * rate]]
    soundfile.write(corpus.folder / "talk.flac", talk, rate)
    corpus.rows["talk"] = {"audio_filepath": "talk.flac", "email": "host@x.org"}
    corpus.save()


@pytest.mark.parametrize(("seed", "harm"), [(0, flip), (1, truncate), (2, delete)])
def test_any_one_file_may_be_harmed_while_part_of_the_source_is_away(
    clean_directly, corpus, picky, tmp_path, monkeypatch, seed, harm
):
    monkeypatch.setattr("flows.pipelines.clean.write_report", id)  # Most of the time.
    chance, whole = random.Random(seed), tmp_path / "whole"
    add_recording(corpus)
    clean_directly(corpus.manifest, whole, *OPTIONS)
    rows, holders = rows_of(whole), open_output(whole)
    dropped = dropped_of(whole).keys()
    assert len(rows) == 6 and dropped > {"c1", "c2"}
    held = {s.path: {row["id"] for row in holders.rows(["id"], [s])} for s in holders.shards()}
    take_away(corpus, "c0.wav", "c1.wav")
    del corpus.rows[4]
    corpus.save()
    take_away(corpus, "c4.wav")

    for victim in sorted(path.relative_to(whole) for path in whole.rglob("*") if path.is_file()):
        print(victim)
        out = shutil.copytree(whole, tmp_path / "out")
        harm(out / victim, chance)
        texts = {row["text"] for row in rows.values()} - {None}
        assert texts_that_leave(out, tmp_path / "export") in (None, texts)

        clean_directly(corpus.manifest, out, *OPTIONS)
        now, beyond_repair = rows_of(out), held.get(victim.as_posix(), set()) & {"c0", "c4"}
        assert now.items() <= rows.items() and rows.keys() - now.keys() <= beyond_repair
        assert now.keys() | dropped_of(out).keys() == rows.keys() | dropped
        assert texts_that_leave(out, tmp_path / "export") == {r["text"] for r in now.values()} - {
            None
        }
        if "set_aside" not in victim.parts:
            assert b"fLaC" in b"".join(p.read_bytes() for p in out.glob(".work/extras/set_aside/*"))
            assert dropped_of(out)["c1"] == "unwanted"
        shutil.rmtree(out)


def replace_with(pattern, content):
    def harm(out):
        for path in out.glob(pattern):
            path.write_bytes(content)

    return harm


def litter(out):
    for folder in (out, *(path for path in out.rglob("*") if path.is_dir())):
        for name in (".DS_Store", "._000000.jsonl.gz", "000000 (conflicted copy).json"):
            (folder / name).write_bytes(b"\0\5\26\7")


@pytest.mark.parametrize(
    "harm",
    [
        replace_with(".work/markers/*", b"{}"),
        replace_with(".work/markers/*", b"[1]"),
        replace_with(".work/ledger/*", bytes(300)),
        replace_with(".work/extras/origins/*", b""),
        replace_with("run.json", b"{}"),
        lambda out: shutil.rmtree(out / ".work/markers"),
        lambda out: shutil.rmtree(out / ".work/ledger"),
        litter,
    ],
)
def test_bookkeeping_is_rebuilt_without_enhancing(clean_directly, corpus, picky, out, diary, harm):
    clean_directly(corpus.manifest, out, *OPTIONS)
    rows, _ = rows_of(out), diary.take()
    take_away(corpus, "c0.wav", "c1.wav")
    harm(out)
    assert clean_directly(corpus.manifest, out, *OPTIONS).outdated == 0
    assert {row["id"]: row for row in open_output(out).rows()} == rows
    again = clean_directly(corpus.manifest, out, *OPTIONS)
    assert (again.shards_cleaned, again.mended) == (0, [])
    clean_directly(corpus.manifest, out, *OPTIONS[1:], "prune_steps=true")
    emails = {row["id"]: row["email"] for row in open_output(out).rows()}
    assert (emails, diary.take()) == ({f"c{n}": f"p{n}@x.org" for n in range(6)}, [])


def test_a_damaged_shard_keeps_its_sound_rows_and_is_mended_when_the_source_is_back(
    clean_directly, corpus, out
):
    clean_directly(corpus.manifest, out)
    rows, shard = rows_of(out), open_output(out).shards()[0]
    assert shard.rows == 3
    spoil_audio(out / shard.path)
    damaged = (out / shard.path).read_bytes()
    take_away(corpus, "c0.wav", "c1.wav")
    assert f"Mended    {shard.path}" in clean_directly(corpus.manifest, out).text()
    assert rows_of(out) == {id_: row for id_, row in rows.items() if id_ != "c0"}
    assert [path.read_bytes() for path in out.glob(".work/damaged/*")] == [damaged]

    for name in ("c0.wav", "c1.wav"):
        (corpus.folder.parent / name).rename(corpus.folder / name)
    clean_directly(corpus.manifest, out)
    assert rows_of(out) == rows


def test_damage_that_changes_no_file_time_is_mended_once_a_reader_meets_it(
    clean_directly, corpus, out, monkeypatch
):
    monkeypatch.setattr(OutputFolder, "stamps", OutputFolder.sizes)
    clean_directly(corpus.manifest, out)
    rows = rows_of(out)
    spoil_audio(out / open_output(out).shards()[0].path)
    assert not clean_directly(corpus.manifest, out).mended  # A rerun does not read every file.
    with pytest.raises(OutputError, match="clean` again"):
        rows_of(out)
    clean_directly(corpus.manifest, out)
    assert rows_of(out) == rows


def test_a_renamed_folder_of_shards_is_not_swept_away(clean_directly, corpus, out):
    clean_directly(corpus.manifest, out)
    rows = rows_of(out)
    take_away(corpus, "c3.wav")
    (out / "data/nl").rename(out / "data/dutch")
    clean_directly(corpus.manifest, out)
    assert rows_of(out) == rows


def test_a_damaged_run_json_forgets_neither_settings_nor_terms(clean_directly, corpus, out):
    clean_directly(corpus.manifest, out, "output.sample_rate=16000")
    run, file = open_output(out).run, out / "run.json"
    file.write_text(file.read_text().replace('"licence": null', '"licence": "cc0"'))
    assert open_output(out).run == run
    with pytest.raises(OutputError, match="sample_rate was 16000"):
        clean_directly(corpus.manifest, out)


def test_with_no_run_json_at_all_the_run_stops_and_a_redo_keeps_what_is_away(
    clean_directly, corpus, out
):
    clean_directly(corpus.manifest, out)
    rows = rows_of(out)
    take_away(corpus, "c0.wav")
    replace_with("**/run.json", b"{")(out)
    with pytest.raises(OutputError, match=r"run\.json is damaged or missing.*--redo"):
        clean_directly(corpus.manifest, out)
    clean_directly(corpus.manifest, out, "redo=true")
    assert rows_of(out) == rows and open_output(out).source_columns == ["email"]


@pytest.mark.parametrize("pattern", [".work/markers/*", ".work/ledger/*"])
def test_an_output_of_the_first_release_is_mended_too(clean_directly, tmp_path, pattern):
    samples = unpack("0.1.0", tmp_path)
    out, corpus = samples / "out", samples / "corpus"
    old = rows_of(out)
    replace_with(pattern, b"{")(out)
    (corpus / "0.flac").unlink()
    summary = clean_directly(
        corpus / "manifest.jsonl", out, config=samples / "clean.yaml", plain=False
    )
    model = {"model": open_output(out).run["recipe"]["first_model"]}
    assert summary.changes.new == 0
    rows = rows_of(out)
    assert rows.keys() == old.keys()
    for id_, row in old.items():
        assert rows[id_].items() >= (row | model | {"source_model": row["model"]}).items()
