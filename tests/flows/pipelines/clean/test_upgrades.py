"""An upgrade stops nothing, and what 0.1.0 stored opens whole."""

import json
import shutil

import pytest
import safetensors.torch

import flows
from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.reader import open_output
from catalogs.store.run_file import write_run
from configs.cleaning import CleanSettings
from configs.loading import load_settings
from enhancer.weights import checkpoint
from flows.cleaning import job
from flows.cleaning.steps.guard import Guard
from flows.pipelines.clean import CleaningFailed
from tests.flows.pipelines.clean.test_rows import load_dataset
from tests.released.samples import unpack
from tests.support.cleaning import dropped_of, rows_of
from tests.support.direct import InlineWorkers


@pytest.fixture
def new_weights(tmp_path, monkeypatch):
    """Calling it ships other weights as `compact`."""

    def ship():
        shipped = shutil.copytree(checkpoint.SHIPPED, tmp_path / "shipped")
        with safetensors.safe_open(shipped / "compact.safetensors", "pt") as file:
            tensors, metadata = {k: file.get_tensor(k) for k in file.keys()}, file.metadata()  # noqa: SIM118
        safetensors.torch.save_file(tensors, shipped / "new", metadata | {"release": "next"})
        (shipped / "new").replace(shipped / "compact.safetensors")
        monkeypatch.setattr(checkpoint, "SHIPPED", shipped)
        job._models.cache_clear()

    yield ship
    job._models.cache_clear()


def test_an_output_of_the_first_release_grows_with_new_weights(
    prefect, new_weights, tmp_path, monkeypatch
):
    samples = unpack("0.1.0", tmp_path)
    out, manifest = samples / "out", samples / "corpus/manifest.jsonl"
    old, old_dropped = rows_of(out), dropped_of(out)
    old_model = "compact@" + open_output(out).run["model"]["digest"][:12]
    assert len(old) == 6 and sum("#t=" in row["source"] for row in old.values()) == 2
    monkeypatch.setattr("flows.pipelines.clean.open_workers", lambda _: InlineWorkers())

    def clean(*overrides):
        settings = load_settings(CleanSettings, "clean", samples / "clean.yaml", overrides)
        return flows.clean(manifest, out, settings)

    new_weights()
    for change, named in (("model=realtime", "weights"), ("output.loudness=null", "loudness")):
        with pytest.raises(OutputError, match=f"{named} w.*--redo"):
            clean(change)
    shutil.copy(samples / "corpus/1.flac", samples / "corpus/new.flac")
    manifest.write_text(manifest.read_text() + json.dumps({"audio_filepath": "new.flac"}))
    summary = clean()
    rows = rows_of(out)
    assert (summary.changes.new, summary.changes.changed, summary.shards_cleaned) == (1, 0, 1)
    for id_, row in old.items():
        as_it_was = row | {"model": old_model, "source_model": row["model"]}
        assert rows[id_].items() >= as_it_was.items()
    assert rows[rows["new"]["duplicate_of"]]["source"] == "1.flac"
    assert rows["new"]["model"].startswith("compact@") and rows["new"]["model"] != old_model
    assert dropped_of(out) == old_dropped and open_output(out).source_columns == ["source_model"]
    assert "7 clips, made by earlier weights or steps; --redo brings" in summary.text()
    assert f"{old_model[-12:]}: 6" in (out / "README.md").read_text()
    assert load_dataset(out, tmp_path).num_rows == {"train": 7}

    again = clean()
    assert (again.shards_cleaned, again.shards_updated, again.outdated) == (0, 0, 7)
    assert "Outdated" not in clean("redo=true").text()
    assert {row["model"] for row in rows_of(out).values()} == {rows["new"]["model"]}


def test_new_weights_in_a_file_that_the_user_named_stop_the_run(clean, corpus, out, new_weights):
    model = shutil.copy(checkpoint.SHIPPED / "compact.safetensors", out.parent)
    clean(corpus.manifest, out, f"model={model}", "source.limit=1")
    assert rows_of(out)["c0"]["model"].startswith("compact.safetensors@")
    new_weights()
    shutil.copy(checkpoint.SHIPPED / "compact.safetensors", model)
    with pytest.raises(OutputError, match="weights were"):
        clean(corpus.manifest, out, f"model={model}")


def test_new_settings_defaults_and_step_versions_stop_nothing(
    clean, corpus, out, diary, monkeypatch
):
    clean(corpus.manifest, out, "source.limit=4")
    rows, _ = rows_of(out), diary.take()
    run = open_output(out).run
    del run["recipe"]["settings"]["output.trim"]
    run["recipe"]["settings"] |= {"guard.doubt": 0.5, "guard.retired": 1}
    write_run(OutputFolder(out), run)
    with pytest.raises(OutputError, match=r"output\.trim was not set and is now True"):
        clean(corpus.manifest, out, "output.trim=true")

    monkeypatch.setattr(Guard, "version", "next")
    assert clean(corpus.manifest, out, "source.limit=6").outdated == 4
    assert diary.take() == [4, 5] and rows.items() <= rows_of(out).items()

    # --redo redoes all, though the run before it was cut short.
    trap = diary.trap("raise", 6)
    with pytest.raises(CleaningFailed, match=r"On clip 'c6', py:.* raised ValueError: the model"):
        clean(corpus.manifest, out, "executor.retries=0")
    trap.unlink()
    assert clean(corpus.manifest, out, "redo=true").outdated == 0
