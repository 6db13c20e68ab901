"""Naming and checking speakers through `clean`, and which model does it."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

from catalogs.store.reader import open_output
from configs.cleaning import CleanSettings
from configs.errors import SpeechwashError
from configs.loading import load_settings
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.judges.speakers import encoder
from flows.cleaning.voice_model import with_voice_model
from tests.support import speech
from tests.support.cleaning import rows_of

pytestmark = pytest.mark.skipif(not find_spec("resemblyzer"), reason="needs the speakers extra")


class Hub:
    """It serves CAM++ once `folder` is set."""

    folder = None

    def fetch(self, name, *_, **__):
        if self.folder is None:
            raise ModelUnavailable(f"{name} cannot be loaded.")
        return self.folder


@pytest.fixture
def model_hub(monkeypatch):
    monkeypatch.setattr(encoder, "fetch_pretrained", (model_hub := Hub()).fetch)
    return model_hub


@pytest.fixture
def served(tmp_path, campplus_file):
    (folder := tmp_path / "model_hub").mkdir()
    shutil.copy(campplus_file, folder / encoder.CAMPPLUS_FILE)
    return folder


def manifest(tmp_path, speakers):
    source = shutil.copytree(speech.CLEAN, tmp_path / "voices", dirs_exist_ok=True)
    rows = map(json.loads, (source / "manifest.jsonl").read_text().splitlines())
    lines = [json.dumps(row | {"speaker": who}) for row, who in zip(rows, speakers, strict=False)]
    (source / "manifest.jsonl").write_text("\n".join(lines))
    return source / "manifest.jsonl"


def column(out, name):
    return [row[name] for row in rows_of(out).values()]


def test_a_sample_names_its_voice_as_the_corpus_grows(
    clean_directly, model_hub, served, out, tmp_path, capsys
):
    model_hub.folder = served
    waveform, rate, _ = speech.clean_clips()[7]
    soundfile.write(tmp_path / "Ann Lee.wav", waveform, rate)
    like = f"speakers.like={tmp_path}/Ann Lee.wav"
    clean_directly(manifest(tmp_path, [None]), out, like)
    assert "No voice is like the sample Ann Lee" in "".join(capsys.readouterr())
    clean_directly(manifest(tmp_path, [None] * 6), out, like)
    assert column(out, "speaker") == ["voice_0001", "Ann Lee"] * 3
    assert open_output(out).run["settings"]["speakers"]["model"] == "campplus"
    assert str(tmp_path) not in (out / "README.md").read_text() + (out / "report.html").read_text()


def test_a_sample_that_is_missing_or_silent_stops_the_run(clean_directly, model_hub, out, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(32000), 16000)
    for name, message in [("absent", "cannot be read"), ("quiet", "under a second of speech")]:
        with pytest.raises(SpeechwashError, match=f"{name}.wav .*{message}"):
            clean_directly(speech.CLEAN, out, f"speakers.like={tmp_path}/{name}.wav")
    assert not out.exists()


def test_the_clip_that_is_not_its_speaker_is_found(clean_directly, campplus_file, out, tmp_path):
    source = manifest(tmp_path, "ababaaab")
    clean_directly(source, out, "speakers.verify=true", f"speakers.model={campplus_file}")
    assert column(out, "speaker") == list("ababaaab")
    # `b` is left with too few clips to judge any of them by.
    assert column(out, "wrong_speaker") == [False, None, False, None, False, True, False, None]
    similarities = column(out, "speaker_similarity")
    assert similarities[5] < 0.3 < 0.45 < min(similarities[::2])


def test_an_output_begun_without_the_hub_keeps_its_model(
    clean_directly, model_hub, served, out, tmp_path, capsys
):
    clean_directly(manifest(tmp_path, [None] * 2), out, "speakers.cluster=true")
    assert "will use Resemblyzer" in capsys.readouterr().err
    model_hub.folder = served
    clean_directly(manifest(tmp_path, [None] * 4), out, "speakers.cluster=true")
    assert column(out, "speaker") == ["voice_0001", "voice_0002"] * 2
    assert open_output(out).run["settings"]["speakers"]["model"] == "resemblyzer"


def chosen(earlier, *overrides):
    settings = load_settings(CleanSettings, "clean", "voice", overrides)
    return with_voice_model(settings, earlier).speakers.model


def test_which_model_is_chosen(model_hub, tmp_path, monkeypatch):
    (tmp_path / encoder.CAMPPLUS_FILE).touch()
    model_hub.folder = tmp_path
    released = {"finished": True, "settings": {"speakers": {"cluster": True, "similarity": None}}}
    assert chosen(None) == chosen(released, "redo=true") == "campplus"
    assert chosen(released) == chosen(released | {"finished": False}, "redo=true") == "resemblyzer"
    assert chosen(None, "speakers.similarity=0.8") == "resemblyzer"
    assert chosen(None, "guard.speaker_model=titanet") == "titanet"
    today = {"finished": True, "settings": {"speakers": {"cluster": True, "model": "campplus"}}}
    assert chosen(today, "speakers.similarity=0.5", "redo=true") == "campplus"
    model_hub.folder = None
    monkeypatch.setattr(encoder, "package_file", lambda *_: None)
    with pytest.raises(ModelUnavailable, match=r"speakers\.model, or install Resemblyzer"):
        chosen(None)
