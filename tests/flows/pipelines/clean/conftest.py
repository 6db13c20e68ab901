import pytest

import flows
from configs.cleaning import CleanSettings
from configs.loading import load_settings
from flows.runtime.server import prefect_session
from flows.runtime.workers import LocalWorkers, WorkFailed, attempt, result_of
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
        return flows.clean(str(source), str(output), settings_of(config, overrides))

    return run


@pytest.fixture
def clean_directly(diary, monkeypatch):
    """As `clean`, but the flow and its tasks are called as functions, and need no server."""
    from flows.pipelines import clean as pipeline

    def in_turn(task, items, arguments, workers, *_):
        for item in items:
            try:
                yield item, task.fn(workers, *arguments(item))
            except WorkFailed as failure:
                yield item, failure

    monkeypatch.setattr(pipeline, "spread", in_turn)
    monkeypatch.setattr(pipeline, "open_workers", lambda _: InlineWorkers())
    monkeypatch.setattr(pipeline, "create_markdown_artifact", lambda *_, **__: None)

    def run(source, output, *overrides, config=None, plain=True):
        settings = settings_of(config, overrides, plain)
        return pipeline.clean.fn(str(source), str(output), settings)

    return run


def settings_of(config, overrides, plain=True):
    cheap = [f"model={WATCHED}", "guard.mode=off", "guard.dnsmos_per_hour=0", "device=cpu"]
    return load_settings(CleanSettings, "clean", config, [*cheap * plain, *overrides])
