"""Runs that would replace or remove rows by accident, and the like runs that must go on."""

import dataclasses
import os
import shutil

import numpy as np
import pytest
import soundfile

from catalogs.store.folder import OutputError
from catalogs.store.reader import open_output
from flows.pipelines import clean as pipeline
from tests.support.cleaning import RATE, Corpus, rows_of
from tests.support.speech import clean_clips


def record(folder, lengths, texts=None, pitch=0.2):
    """As a recorder fills a memory card."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, length in enumerate(lengths):
        soundfile.write(folder / f"{number}.wav", 0.3 * np.sin(np.arange(length) * pitch), RATE)
    if texts:
        lines = [f"{number}.wav,{text}" for number, text in enumerate(texts)]
        (folder / "metadata.csv").write_text("\n".join(["file,text", *lines]))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (([2000, 2100, 2200], "abc"), ([2500, 2600], "xy")),
        (([2000, 2100, 2200], "abc"), ([2010, 2110, 2210], "abc")),
        (([2000, 2000], None), ([2000, 2000, 2000], None)),
        (([2000, 2100, 2200], None), ([2000, 2600, 2700], None)),
        (([2000], None), ([3000], None)),
    ],
    ids=["other texts", "same prompts", "fixed length", "a length by chance", "one file"],
)
def test_a_second_card_at_the_same_path_replaces_nothing(
    clean_directly, tmp_path, out, first, second
):
    record(card := tmp_path / "card", *first)
    clean_directly(card, out)
    rows = rows_of(out)
    record(card, *second, pitch=0.4)
    with pytest.raises(OutputError, match="another source"):
        clean_directly(card, out)
    assert rows_of(out) == rows
    clean_directly(card, out, "prune=true")
    assert len(rows_of(out)) == len(second[0]) and rows_of(out)["0"] != rows["0"]


def test_a_second_card_with_a_long_recording_replaces_no_piece(clean_directly, tmp_path, out):
    (card := tmp_path / "card").mkdir()
    speech, rate, _ = clean_clips()[0]
    cutting = ("segment.above=8", "segment.longest=6")
    soundfile.write(card / "ZOOM0001.WAV", np.r_[np.zeros(8 * rate), speech[: 2 * rate]], rate)
    clean_directly(card, out, *cutting)
    rows = rows_of(out)
    soundfile.write(card / "ZOOM0001.WAV", np.r_[np.zeros(9 * rate), speech[: 2 * rate]], rate)
    with pytest.raises(OutputError, match="another source"):
        clean_directly(card, out, *cutting)
    assert rows_of(out) == rows


def test_the_same_corpus_may_change_throughout(clean_directly, tmp_path, out):
    record(folder := tmp_path / "corpus", [2000, 2100, 2200], "abc")
    clean_directly(folder, out)
    for file in folder.iterdir():  # Copied without its times.
        os.utime(file, (1, 1))
    assert clean_directly(folder, out).changes.changed == 3
    (folder / "metadata.csv").write_text("file,text\n0.wav,A.\n1.wav,B.\n2.wav,C.\n")
    clean_directly(folder, out)
    assert [row["text"] for row in rows_of(out).values()] == ["A.", "B.", "C."]


def test_a_second_disk_may_take_the_place_of_the_first(clean_directly, tmp_path, out):
    corpus = Corpus(tmp_path / "corpus", 2)
    (corpus.folder / "c1.wav").unlink()
    clean_directly(corpus.manifest, out)
    (corpus.folder / "c0.wav").unlink()
    corpus.record(1)
    clean_directly(corpus.manifest, out)
    assert rows_of(out).keys() == {"c0", "c1"}


@pytest.mark.parametrize(
    "content", [b"", b"<html>Sign in</html>", bytes(4000)], ids=["empty", "page", "zeros"]
)
def test_a_row_outlasts_a_failed_copy_over_its_file(clean_directly, tmp_path, out, content):
    record(folder := tmp_path / "corpus", [2000, 2100])
    speech, rate, _ = clean_clips()[0]
    soundfile.write(folder / "talk.wav", np.r_[np.zeros(8 * rate), speech[: 2 * rate]], rate)
    cutting = ("segment.above=8", "segment.longest=6")
    clean_directly(folder, out, *cutting)
    rows = rows_of(out)
    for name in ("0.wav", "talk.wav"):
        (folder / name).write_bytes(content)
    assert "but kept" in clean_directly(folder, out, *cutting).text()
    assert len(rows) == 3 and rows_of(out) == rows
    clean_directly(folder, out, *cutting, "prune=true")
    assert list(rows_of(out)) == ["1"]


@pytest.mark.parametrize(
    ("away", "options", "cause"),
    [
        (4, (), "audio of 4 of the 4 clips"),
        (3, (), "audio of 3 of the 4 clips"),
        (4, ("redo=true",), "Is its disk away"),
        (0, ("source.limit=1",), "--limit, --prune would remove 3 clips"),
        (0, ("source.language=en",), "would remove nl/train"),
        (0, ("source.split=train",), "would remove en/dev"),
    ],
)
def test_prune_spares_clips_that_are_only_out_of_sight(
    clean_directly, tmp_path, out, away, options, cause
):
    corpus = Corpus(tmp_path / "corpus", 0)
    for number, (language, split) in enumerate([("en", "train"), ("nl", "train"), ("en", "dev")]):
        corpus.add(number, language=language, split=split)
    corpus.add(3, language="en", split="train")
    clean_directly(corpus.manifest, out)
    rows = rows_of(out)
    for number in range(away):
        (corpus.folder / f"c{number}.wav").unlink()
    with pytest.raises(OutputError, match=cause):
        clean_directly(corpus.manifest, out, "prune=true", *options)
    assert rows_of(out) == rows


@pytest.mark.parametrize("is_link", [False, True])
def test_prune_tells_a_disk_that_is_away_from_a_folder_that_was_deleted(
    clean_directly, tmp_path, out, is_link
):
    source = tmp_path / "corpus"
    disk = tmp_path / "disk" if is_link else source / "disk"
    record(source / "here", [2000])
    record(disk / "anna", [2100])
    if is_link:
        (source / "disk").symlink_to(disk)
    clean_directly(source, out)
    shutil.rmtree(disk if is_link else disk / "anna")
    with pytest.raises(OutputError, match="disk held clips"):
        clean_directly(source, out, "prune=true")
    assert len(rows_of(out)) == 2
    (source / "disk").unlink() if is_link else disk.rmdir()
    clean_directly(source, out, "prune=true")
    assert list(rows_of(out)) == ["here/0"]


def test_rows_that_left_the_source_keep_its_terms(clean_directly, corpus, out, monkeypatch):
    def clean_under(*options, **terms):
        source = pipeline.open_source(corpus.manifest)
        source = dataclasses.replace(source, provenance=type(source.provenance)("x", **terms))
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "open_source", lambda *_: source)
            clean_directly(corpus.manifest, out, *options)
        facts = open_output(out).run["source"]
        return facts["licence"], facts["rehosting_forbidden"]

    clean_under(rehosting_forbidden=True)
    del corpus.rows[0]
    corpus.save()
    assert clean_under(licence="cc0-1.0") == (None, True)
    assert clean_under("prune=true", licence="cc0-1.0") == ("cc0-1.0", False)


@pytest.mark.parametrize(
    ("second", "times"),
    [
        (("model=none",), 1),
        (("model=none", "output.sample_rate=16000", "output.loudness=-23"), 1),
        (("model=py:tests.support.enhancers:muted", "guard.mode=signal"), 1),
        ((), 2),
    ],
    ids=["copied", "resampled", "reverted", "enhanced again"],
)
def test_cleaning_an_output_again_keeps_its_history(clean_directly, tmp_path, out, second, times):
    (source := tmp_path / "speech").mkdir()
    speech, rate, _ = clean_clips()[0]
    soundfile.write(source / "a.wav", speech[: 2 * rate], rate)
    clean_directly(source, out)
    summary = clean_directly(out, again := tmp_path / "again", *second)
    first, row = rows_of(out)["a"], rows_of(again)["a"]
    assert (row["outcome"], row["reason"], row["guard"]) == ("enhanced", None, first["guard"])
    assert row["model"] == "+".join([first["model"]] * times)
    card = (again / "README.md").read_text()
    assert "1 were processed" in card and first["model"][-12:] in card
    assert "by none" not in summary.text()
