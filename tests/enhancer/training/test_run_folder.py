"""Training never writes into what it reads."""

from pathlib import Path

import pytest

from configs.errors import SettingsError
from configs.training import TrainSettings
from enhancer.training.run import TrainingRun


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("speech", "noise", "speech-run"):
        Path(name).mkdir()
    Path("link").symlink_to("speech")


@pytest.mark.parametrize(
    ("run", "data"),
    [
        ("speech", {}),
        ("speech/run", {}),
        ("link/run", {}),
        ("speechwash-run", {"speech": ["."]}),
        ("noise", {"noise": ["noise/"]}),
        ("run", {"folder": "speech/prepared"}),
    ],
)
def test_a_run_inside_a_source_is_refused(run, data):
    with pytest.raises(SettingsError, match="into its source"):
        TrainingRun(Path(run), TrainSettings(data={"speech": ["speech"]} | data))


def test_a_run_beside_its_source_or_already_begun_goes_on():
    settings = TrainSettings(data={"speech": ["speech", "hf:owner/name"]})
    assert TrainingRun(Path("speech-run"), settings).data_folder == Path("speech-run/data")
    Path("speech/held_out.json").write_text("{}")
    assert TrainingRun(Path("speech"), settings).data_folder == Path("speech/data")
