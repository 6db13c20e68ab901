import pytest

import flows
from configs.cleaning import CleanSettings
from configs.loading import load_settings
from flows.runtime.server import prefect_session
from flows.runtime.workers import LocalWorkers, attempt, result_of
from tests.support.cleaning import Corpus, Diary
from tests.support.enhancers import WATCHED


class InlineWorkers(LocalWorkers):
    """Two workers' worth of shards, run one at a time here: a process costs seconds to start."""

    def __init__(self):
        super().__init__([None])
        self.count = 2

    def warm_up(self, *_):
        pass

    def run(self, function, *arguments):
        turn = self._idle.get()
        try:
            return result_of(attempt(function, *arguments))
        finally:
            self._idle.put(turn)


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
        plain = [f"model={WATCHED}", "guard.mode=off", "guard.dnsmos_per_hour=0", "device=cpu"]
        settings = load_settings(CleanSettings, "clean", config, [*plain, *overrides])
        return flows.clean(str(source), str(output), settings)

    return run
