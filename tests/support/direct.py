"""`clean` in this process: the flow and its tasks are called as functions, and need no server."""

import pytest

from configs.cleaning import CleanSettings
from configs.loading import load_settings
from flows.runtime.workers import LocalWorkers, WorkFailed, attempt, result_of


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


def without_prefect(monkeypatch):
    """The flow as a function."""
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
    return pipeline.clean.fn


def clean_here(source, output, *overrides):
    with pytest.MonkeyPatch.context() as monkeypatch:
        settings = load_settings(CleanSettings, "clean", None, overrides)
        return without_prefect(monkeypatch)(str(source), str(output), settings)
