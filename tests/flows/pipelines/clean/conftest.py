import pytest

import flows
from configs.cleaning import CleanSettings
from configs.loading import load_settings
from flows.runtime.server import prefect_session
from tests.support.cleaning import Corpus, Diary
from tests.support.direct import InlineWorkers, without_prefect
from tests.support.enhancers import WATCHED


@pytest.fixture(scope="package")
def prefect():
    with prefect_session():
        yield


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus", 12)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1]"


@pytest.fixture
def diary(tmp_path, monkeypatch):
    monkeypatch.setenv("ENHANCER_DIARY", str(tmp_path / "diary"))
    return Diary(tmp_path / "diary")


@pytest.fixture
def clean(prefect, diary, monkeypatch):
    """The real flow. Its arguments after the output are those of `--set`."""
    from flows.runtime.executors import open_workers

    monkeypatch.setattr("flows.runtime.spreading.RETRY_SECONDS", 0)

    def run(source, output, *overrides, config=None, inline=True):
        opener = (lambda _: InlineWorkers()) if inline else open_workers
        monkeypatch.setattr("flows.pipelines.clean.open_workers", opener)
        return flows.clean(str(source), str(output), settings_of(config, overrides))

    return run


@pytest.fixture
def clean_directly(diary, monkeypatch):
    """As `clean`, but the flow and its tasks are called as functions, and need no server."""
    flow = without_prefect(monkeypatch)

    def run(source, output, *overrides, config=None, plain=True):
        settings = settings_of(config, overrides, plain)
        return flow(str(source), str(output), settings)

    return run


def settings_of(config, overrides, plain=True):
    cheap = [f"model={WATCHED}", "guard.mode=off", "guard.dnsmos_per_hour=0", "device=cpu"]
    return load_settings(CleanSettings, "clean", config, [*cheap * plain, *overrides])
