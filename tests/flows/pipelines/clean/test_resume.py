import errno
import itertools
import json
import os
import random
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.lock import OutputBusy, lease
from catalogs.store.reader import open_output
from configs.errors import SpeechwashError
from flows.pipelines.clean import CleaningFailed
from tests.support.cleaning import RATE, Corpus, audio_of, dropped_of, rows_of

ALL = list(range(12))


def files_of(out):
    return {shard.path for shard in open_output(out).shards()}


def test_a_rerun_does_nothing_even_after_the_corpus_moves(clean, corpus, out, diary, tmp_path):
    clean(corpus.manifest, out)
    assert diary.take() == ALL
    before = {name: (out / name).read_bytes() for name in ("README.md", "run.json")}
    assert clean(corpus.manifest, out, "executor.workers=7").shards_cleaned == 0
    assert before == {name: (out / name).read_bytes() for name in before}
    moved = corpus.folder.rename(tmp_path / "moved")
    assert clean(moved / "manifest.jsonl", out).changes.unchanged == 12
    assert diary.take() == []


def test_only_new_and_changed_clips_are_cleaned(clean, corpus, out, diary):
    clean(corpus.manifest, out)
    old_rows, old_files, _ = rows_of(out), files_of(out), diary.take()
    corpus.add(12)
    corpus.rows = {12: corpus.rows[12], **corpus.rows}
    corpus.save()
    clean(corpus.manifest, out)
    assert diary.take() == [12]
    assert old_files < files_of(out)

    corpus.record(4, level=0.2)
    corpus.rows[5]["text"] = "Corrected."
    corpus.save()
    changes = clean(corpus.manifest, out).changes
    rows = rows_of(out)
    assert (diary.take(), changes.changed, changes.unchanged) == ([4, 5], 2, 11)
    assert len(old_files - files_of(out)) == 1
    assert audio_of(rows["c4"])[0].max() == pytest.approx(0.1, abs=0.001)
    assert rows["c5"]["text"] == "Corrected."
    assert all(rows[id_] == old_rows[id_] for id_ in old_rows.keys() - {"c4", "c5"})


def test_nothing_is_removed_without_prune(clean, corpus, out, diary):
    clean(corpus.manifest, out)
    rows, _ = rows_of(out), diary.take()
    assert clean(corpus.manifest, out, "source.limit=2").changes.absent == 10
    assert rows_of(out) == rows

    # One clip leaves the manifest and one the disk, while a neighbour has their shard rewritten.
    del corpus.rows[0]
    (corpus.folder / "c1.wav").unlink()
    corpus.add(2, text="New.")
    assert "--prune" in clean(corpus.manifest, out).text()
    assert [rows_of(out)[id_] for id_ in ("c0", "c1")] == [rows["c0"], rows["c1"]]

    clean(corpus.manifest, out, "prune=true")
    assert rows_of(out).keys() == rows.keys() - {"c0", "c1"}
    assert list(dropped_of(out)) == ["c1"]
    assert diary.take() == [2]

    corpus.record(1)
    clean(corpus.manifest, out)
    assert (diary.take(), dropped_of(out)) == ([1], {})


def test_a_file_that_was_never_there_does_not_stop_a_redo(clean_directly, corpus, out):
    (corpus.folder / "c1.wav").unlink()
    clean_directly(corpus.manifest, out)
    clean_directly(corpus.manifest, out, "redo=true")
    assert (len(rows_of(out)), list(dropped_of(out))) == (11, ["c1"])
    (corpus.folder / "c2.wav").unlink()
    with pytest.raises(OutputError, match=r"1 clips .* cannot be redone"):
        clean_directly(corpus.manifest, out, "redo=true")


def test_changed_settings_or_weights_stop_the_run_until_redo(clean, corpus, out, diary):
    clean(corpus.manifest, out)
    rows, _ = rows_of(out), diary.take()
    with pytest.raises(OutputError, match=r"output.sample_rate was None and is now 16000.*--redo"):
        clean(corpus.manifest, out, "output.sample_rate=16000")
    with pytest.raises(OutputError, match=r"weights were py:.* and are now none"):
        clean(corpus.manifest, out, "model=none")
    with pytest.raises(OutputError, match=r"9 clips .* cannot be redone"):
        clean(corpus.manifest, out, "model=none", "redo=true", "source.limit=3")
    assert (rows_of(out), diary.take()) == (rows, [])

    clean(corpus.manifest, out, "model=none", "redo=true", "output.sample_rate=16000")
    assert {(r["sample_rate"], r["outcome"]) for r in rows_of(out).values()} == {
        (16000, "original")
    }


def test_a_failed_shard_fails_the_run_and_a_redo_resumes(clean, corpus, out, diary):
    clean(corpus.manifest, out)
    rows, _ = rows_of(out), diary.take()
    trap = diary.trap("raise", 0)
    with pytest.raises(CleaningFailed, match="ValueError: the model broke"):
        clean(corpus.manifest, out, "redo=true")
    calls = diary.take()
    assert calls.count(0) == 3 and 11 in calls
    assert "Traceback" in (out / ".work/attempts/cleaning.log").read_text()
    with pytest.raises(OutputError, match="unfinished"):
        open_output(out)
    trap.unlink()
    assert clean(corpus.manifest, out, "redo=true").shards_cleaned == 1
    assert rows_of(out) == rows


@pytest.mark.parametrize("full_at", ["ledger/000001", "markers/000001", "README.md"])
def test_a_full_disk_loses_and_doubles_nothing(clean, corpus, out, monkeypatch, full_at):
    write = OutputFolder.write

    def write_until_full(folder, name, content):
        if full_at in name:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "write", write_until_full)
        with pytest.raises((OSError, SpeechwashError), match="No space left"):
            clean(corpus.manifest, out)
    corpus.record(4, level=0.2)  # So that what the failed attempt left behind is not written again.
    clean(corpus.manifest, out)
    assert len(rows_of(out)) == 12


@pytest.mark.parametrize("seed", range(2))
def test_any_edits_and_interruptions_end_as_a_fresh_run_does(
    clean, corpus, out, tmp_path, monkeypatch, seed
):
    choose, write = random.Random(seed), OutputFolder.write
    options = ("segment.above=12", "segment.longest=6", "executor.retries=0", "prune=true")
    for _ in range(3):
        for number in choose.sample(range(16), 6):
            corpus.add(number, **choose.choice([{}, {"take": number}, {"language": "nl"}]))
            edit = choose.choice(["none", "none", "unlist", "empty", "lengthen"])
            if edit == "unlist":
                del corpus.rows[number]
            elif edit != "none":
                silence = np.zeros(13 * RATE * (edit == "lengthen"))
                soundfile.write(corpus.folder / f"c{number}.wav", silence, RATE)
        corpus.save()
        fatal, writes = choose.randrange(3, 45), itertools.count()

        def write_until_stopped(folder, name, content, fatal=fatal, writes=writes):
            if next(writes) >= fatal:
                raise OSError(errno.EIO, "stopped")
            write(folder, name, content)

        with monkeypatch.context() as patch:
            patch.setattr(OutputFolder, "write", write_until_stopped)
            try:
                clean(corpus.manifest, out, *options)
            except (OSError, CleaningFailed) as error:
                assert "stopped" in str(error)
    for folder in (out, tmp_path / "fresh"):
        clean(corpus.manifest, folder, *options)
    assert dropped_of(out) == dropped_of(tmp_path / "fresh")
    assert filled(rows_of(out)) == filled(rows_of(tmp_path / "fresh"))


def filled(rows):
    """A column stays, empty, after the last clip that had it has gone."""
    return {id_: {k: v for k, v in row.items() if v is not None} for id_, row in rows.items()}


def test_a_lost_or_truncated_file_is_made_again(clean, corpus, out, diary):
    clean(corpus.manifest, out)
    rows, (first, second, *_) = rows_of(out), open_output(out).shards()
    diary.take()
    (out / first.path).unlink()
    (out / second.path).write_bytes((out / second.path).read_bytes()[:100])
    clean(corpus.manifest, out)
    assert rows_of(out) == rows
    assert len(diary.take()) == first.rows + second.rows


def test_files_that_a_kill_cut_short_are_mended(clean, corpus, out):
    """Some remote file systems have neither rename nor atomic writes."""
    clean(corpus.manifest, out)
    rows = rows_of(out)
    for name in ("run.json", ".work/ledger/000002.jsonl.gz", ".work/markers/000000.json"):
        (out / name).write_bytes((out / name).read_bytes()[:40])
    assert clean(corpus.manifest, out).shards_cleaned < 4
    assert rows_of(out) == rows


def test_a_later_column_reaches_old_shards_without_cleaning_them(clean, corpus, out, diary):
    corpus.add(11, take=7, note=None, outcome="theirs")
    clean(corpus.manifest, out)
    diary.take()
    corpus.add(12, take="007", note=1.5, tags=["a", "b"])
    clean(corpus.manifest, out)
    rows = rows_of(out)
    assert diary.take() == [12]
    schemas = [pq.read_schema(out / path) for path in files_of(out)]
    assert all(schema == open_output(out).schema for schema in schemas)
    assert [rows[id_]["take"] for id_ in ("c0", "c11", "c12")] == [None, "7", "007"]
    assert (rows["c12"]["note"], json.loads(rows["c12"]["tags"])) == (1.5, ["a", "b"])
    assert (rows["c11"]["outcome"], rows["c11"]["source_outcome"]) == ("enhanced", "theirs")


def test_an_id_stays_with_its_clip_when_a_namesake_comes_first(clean, corpus, out, diary):
    corpus.add(3, id="same")
    clean(corpus.manifest, out)
    diary.take()
    corpus.add(12, id="same")
    corpus.rows = {12: corpus.rows[12], **corpus.rows}
    corpus.save()
    clean(corpus.manifest, out)
    assert (rows_of(out)["same"]["text"], len(rows_of(out))) == ("Text 3.", 13)
    assert diary.take() == [12]


def test_a_recording_that_changes_leaves_no_old_pieces(clean, out, tmp_path, diary):
    from tests.support.speech import clean_clips

    (source := tmp_path / "podcast").mkdir()
    clips = clean_clips()
    rate = clips[0][1]

    def record(some, pause):
        gap = np.zeros(round(pause * rate))
        soundfile.write(source / "a.flac", np.concatenate([np.r_[gap, c[0]] for c in some]), rate)

    cutting = ("segment.above=8", "segment.longest=6")
    record(clips[:4], 1.0)
    # With no other file untouched, a changed recording would count as another corpus.
    (source / "untouched.wav").write_bytes(b"not audio")
    clean(source, out, *cutting)
    first = rows_of(out)
    assert len(first) == 4 and all(row["source"].startswith("a.flac#t=") for row in first.values())
    diary.take()
    assert clean(source, out, *cutting).changes.unchanged == 5
    record(clips[:3], 1.5)
    clean(source, out, *cutting)
    assert len(rows_of(out)) == 3 and not rows_of(out).keys() & first.keys()
    record(clips[:1], 1.0)
    clean(source, out, *cutting)
    assert list(rows_of(out)) == ["a"]


def test_folders_that_are_not_ours_are_left_alone(clean, corpus, out, tmp_path):
    out.mkdir()
    (out / "thesis.tex").write_text("years of work")
    with pytest.raises(OutputError, match=r"something else \(thesis.tex\)"):
        clean(corpus.manifest, out, "redo=true", "prune=true")
    assert [path.name for path in out.iterdir()] == ["thesis.tex"]
    with pytest.raises(OutputError, match="inside the source"):
        clean(corpus.folder, corpus.folder / "out")
    assert not (corpus.folder / "out").exists()


def test_an_output_that_cannot_be_continued_says_why(clean, corpus, out, tmp_path):
    clean(corpus.manifest, out)
    rows = rows_of(out)
    other = Corpus(tmp_path / "other", 1)
    soundfile.write(other.folder / "c0.wav", np.full(999, 0.1), RATE)
    with pytest.raises(OutputError, match="another source"):
        clean(other.manifest, out)
    with lease(OutputFolder(out)), pytest.raises(OutputBusy, match="Another run"):
        clean(corpus.manifest, out)
    shutil.rmtree(out / ".work")
    with pytest.raises(OutputError, match=r"lost its \.work"):
        clean(corpus.manifest, out, "source.limit=1")
    assert rows_of(out) == rows
    run = json.loads((out / "run.json").read_text())
    (out / "run.json").write_text(json.dumps(run | {"format_version": 3}))
    with pytest.raises(OutputError, match="format version 3"):
        clean(corpus.manifest, out)


@pytest.mark.parametrize("cut", [False, True])
def test_another_corpus_with_the_same_names_replaces_nothing(clean, out, tmp_path, cut):
    from tests.support.speech import clean_clips

    speech, rate, _ = clean_clips()[0]
    cutting = ("segment.above=8", "segment.longest=6")
    for name, pause in (("anna", 1), ("bob", 2)):
        (tmp_path / name).mkdir()
        sound = np.r_[np.zeros((pause + 9 * cut) * rate), speech[: 3 * rate]]
        soundfile.write(tmp_path / name / "001.wav", sound, rate)
    clean(tmp_path / "anna", out, *cutting)
    rows = rows_of(out)
    for again in ((), ("redo=true",)):
        with pytest.raises(OutputError, match="another source, anna"):
            clean(tmp_path / "bob", out, *cutting, *again)
    assert rows_of(out) == rows
    clean(tmp_path / "bob", out, *cutting, "prune=true")
    assert rows_of(out) != rows


def test_a_source_inside_the_output_is_refused(clean, corpus, out):
    clean(corpus.manifest, out)
    rows = rows_of(out)
    for source in (out / "data", f"file://{out / min(files_of(out))}"):
        with pytest.raises(OutputError, match="source lies inside"):
            clean(source, out, "prune=true")
    assert rows_of(out) == rows
    with pytest.raises(OutputError, match="source lies inside"):
        clean("memory://out/data", "memory://out")


@pytest.mark.parametrize("stated", [9, 1])  # Only probing finds that the second is wrong.
@pytest.mark.parametrize("first", ["talk", "talk_00000000", None])
def test_a_piece_and_a_clip_never_share_an_id(clean, corpus, out, first, stated):
    soundfile.write(corpus.folder / "talk.wav", np.zeros(9 * RATE), RATE)
    cutting = ("segment.above=8", "segment.longest=6")
    both = {"talk": {"audio_filepath": "talk.wav", "duration": stated}}
    both["talk_00000000"] = corpus.rows[1] | {"id": "talk_00000000", "duration": 1}
    corpus.rows = {0: corpus.rows[0] | {"duration": 1}}

    def sources(names):
        corpus.rows |= {name: both[name] for name in names}
        corpus.save()
        clean(corpus.manifest, out, *cutting)
        rows = [*rows_of(out).values(), *open_output(out).dropped()]
        return {row["id"]: row["source"] for row in rows}

    before, after = sources([first] if first else []), sources(both)
    assert len(after) == 3 and before.items() <= after.items()
    assert clean(corpus.manifest, out, *cutting).changes.unchanged == 3


def test_captions_are_read_again_once_their_encoding_is_named(clean, corpus, out):
    (corpus.folder / "c0.srt").write_text("1\n00:00:00,000 --> 00:00:00,200\ncafé\n", "cp1252")
    clean(corpus.folder, out, "source.layout=folder")
    assert dropped_of(out) == {"c0": "unreadable_captions"}
    clean(corpus.folder, out, "source.layout=folder", "source.encoding=cp1252")
    assert rows_of(out)["c0"]["text"] == "café"


def test_a_clip_is_tried_again_once_it_may_be_read(clean, corpus, out):
    (corpus.folder / "c0.wav").chmod(0)
    if os.access(corpus.folder / "c0.wav", os.R_OK):
        pytest.skip("this user may read any file")
    clean(corpus.manifest, out)
    assert list(dropped_of(out)) == ["c0"]
    (corpus.folder / "c0.wav").chmod(0o644)
    (corpus.folder / "c1.wav").chmod(0)  # What it became is kept.
    clean(corpus.manifest, out)
    assert len(rows_of(out)) == 12


def test_a_url_whose_package_is_missing_drops_only_its_clip(clean, corpus, out, monkeypatch):
    def without_gcsfs(url):
        raise ImportError("Please install gcsfs")

    monkeypatch.setattr("fsspec.url_to_fs", without_gcsfs)
    corpus.add(0, audio_filepath="gs://bucket/far.wav")
    clean(corpus.manifest, out)
    (dropped,) = open_output(out).dropped()
    assert (dropped["id"], dropped["detail"]) == ("far", "Please install gcsfs")
    assert len(rows_of(out)) == 11


def test_run_json_holds_no_password(clean, corpus, out):
    corpus.rows = {0: {"audio_filepath": str(corpus.folder / "c0.wav")}}
    corpus.save()
    clean(corpus.manifest, out, "source.audio_root=memory://me:s3cret@host/audio")
    assert "s3cret" not in (out / "run.json").read_text()
