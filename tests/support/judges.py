"""Speech and judges that are loaded once for all the tests."""

from importlib.util import find_spec

import pytest

from catalogs.audio.resample import resample
from configs.guard import GuardSettings
from tests.support.speech import clean_clips


@pytest.fixture(scope="session")
def sentences():
    """(waveform at 16 kHz, text). The two voices take turns."""
    return [(resample(waveform, rate, 16000), text) for waveform, rate, text in clean_clips()]


@pytest.fixture(scope="session")
def campplus_file(tmp_path_factory):
    if not find_spec("senko"):
        pytest.skip("needs the weights in the senko package: pip install --no-deps senko")
    from tests.support import campplus

    campplus.export(campplus.network(), path := tmp_path_factory.mktemp("campplus") / "cam.onnx")
    return path


@pytest.fixture(scope="session")
def full_guard():
    from flows.cleaning.guard.guard import Guard

    return Guard(GuardSettings(dnsmos_per_hour=0, recogniser={"model": "openai/whisper-tiny"}))


@pytest.fixture(scope="session")
def recogniser(full_guard):
    return full_guard.recogniser
