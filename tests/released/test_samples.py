"""What 0.1.0 stored still opens. tests/flows/pipelines/clean/test_upgrades.py grows its output."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import enhancer
from configs.cleaning import CleanSettings
from configs.loading import load_settings
from flows.cli.app import build_app
from tests.released.samples import unpack


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := unpack("0.1.0", tmp_path))
    return folder


def speechwash(command):
    result = CliRunner().invoke(build_app(), command.split(), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_config_loads():
    settings = load_settings(CleanSettings, "clean", "clean.yaml")
    assert (settings.guard.mode, settings.output.loudness) == ("signal", -23)


def test_the_output_is_reported_and_published_without_the_sources_columns(samples):
    speechwash("report out")
    assert "data:audio/mpeg" in (samples / "out/report.html").read_text()
    assert "unless named in --columns: model" in speechwash("publish out me/speech --dry-run")


def test_the_export_is_known_for_ours_and_replaced_with_the_same_audio(samples):
    def audio():
        files = (samples / "export").rglob("*.flac")
        return {file.stem: soundfile.read(file)[0].tobytes() for file in files}

    before = audio()
    speechwash("export out export --format nemo --overwrite")
    assert len(before) == 6 and audio() == before


def test_the_checkpoint_enhances():
    waveform, rate = soundfile.read("corpus/0.flac", dtype="float32")
    enhanced = enhancer.load("run/regression/model.safetensors").enhance(waveform, rate)
    assert np.corrcoef(waveform, enhanced)[0, 1] > 0.5


def test_the_training_run_resumes(samples, monkeypatch):
    pytest.importorskip("lightning")
    from enhancer.training.objectives import Regression

    step, taken = Regression.step, []

    def watched(self, batch, number, *more):
        taken.append(number)
        return step(self, batch, number, *more)

    monkeypatch.setattr(Regression, "step", watched)
    # The samples have moved, so the run goes on with the audio that it prepared.
    speechwash(
        "train regression run --config train.yaml --set regression.steps=3 --set data.speech=[]"
        " --set data.noise=[]"
    )
    assert taken == [2]
    assert json.loads((samples / "run/regression/result.json").read_text())["steps"] == 3


@pytest.mark.skipif(not find_spec("nemo"), reason="needs the tts extra")
def test_the_tts_experiment_is_reported_and_its_models_count_as_trained(samples, monkeypatch):
    from tts_eval.data import encoding

    # Its codes are named after the sources' paths and times, which unpacking has changed.
    codes = {path.parent.name: path for path in samples.glob("experiment/.work/codes/*/*.npz")}
    monkeypatch.setattr(encoding, "_cache_file", lambda _, arm, clips: codes[arm])
    models = {path: path.stat().st_mtime for path in samples.glob("experiment/models/*/*/*")}
    speechwash("tts train experiment")
    speechwash("tts report experiment")
    assert len(models) == 6 and all(path.stat().st_mtime == at for path, at in models.items())
    assert "data:audio/mpeg" in (samples / "experiment/report.html").read_text()
