"""`duplicate_of`, across shards and as a corpus grows and shrinks."""

import json

import numpy as np
import pytest
import soundfile

from catalogs.store.reader import open_output
from tests.support.cleaning import rows_of
from tests.support.copies import copy_of
from tests.support.speech import clean_clips


@pytest.fixture
def clean(clean_directly, tmp_path, out):
    """Its arguments name the source's clips: `b2` is a copy of the recording `b`."""
    folder, recordings = tmp_path / "in", dict(zip("abc", clean_clips(), strict=False))
    folder.mkdir()

    def run(names, *overrides):
        for name in names.split():
            if not (path := folder / f"{name}.wav").exists():
                waveform, rate, _ = recordings[name[0]]
                kind = "gain rate mp3" if name[1:] else ""
                soundfile.write(path, *copy_of(np.random.default_rng(0), waveform, rate, kind))
        rows = (json.dumps({"audio_filepath": f"{name}.wav"}) for name in names.split())
        (folder / "manifest.jsonl").write_text("\n".join(rows))
        return clean_directly(folder / "manifest.jsonl", out, "model=none", *overrides)

    return run


def copies(out):
    return {id_: row["duplicate_of"] for id_, row in rows_of(out).items() if row["duplicate_of"]}


def test_the_clip_that_came_first_stays_the_original(clean, out):
    summary = clean("a2 b c a")
    assert len(open_output(out).shards()) > 1 and copies(out) == {"a": "a2"}
    assert "1 clip duplicating an earlier one" in summary.text()
    assert "Copies: 1 clip" in (out / "README.md").read_text()

    files = {path: path.stat().st_mtime_ns for path in out.glob("data/*/*/*")}
    clean("b2 a3 a2 b c a")
    assert copies(out) == {"a": "a2", "a3": "a2", "b2": "b"}
    assert files == {path: path.stat().st_mtime_ns for path in files}

    clean("b2 a3 b c a", "prune=true")
    assert copies(out) == {"a3": "a", "b2": "b"}
    assert "duplicate_of" not in open_output(out).source_columns
    assert not any("fingerprint" in name for name in open_output(out).schema.names)


def test_lost_fingerprints_are_taken_again(clean, out):
    clean("a b")
    for path in out.glob(".work/extras/fingerprints/*"):
        path.write_bytes(b"damaged")
    clean("a b b2")
    assert copies(out) == {"b2": "b"}


def test_a_clip_that_a_step_dropped_is_no_original(clean, out, tmp_path, monkeypatch):
    (tmp_path / "picky.py").write_text(
        "def step(clip):\n    return 'no' if clip.id == 'a' else None"
    )
    monkeypatch.syspath_prepend(tmp_path)
    clean("a b a2", "steps=[py:picky:step]")
    assert copies(out) == {}
    clean("a b a2", "prune_steps=true")
    assert copies(out) == {"a2": "a"}
