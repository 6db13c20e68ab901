"""From settings to workers. The flow's code is the same for all of them."""

import contextlib
from collections.abc import Iterator

from configs.cleaning import CleanSettings
from configs.process.limits import usable_cores
from configs.user_code import UserFunction
from flows.cleaning.job import ModelFacts, check_models, fetch_models, load_what_is_at_hand
from flows.runtime.machine import WorkerResources, allocate_workers
from flows.runtime.progress import progress_bar
from flows.runtime.workers import LocalWorkers, Workers

_EARLY_WORKERS = 2  # The corpus may be ten clips. The rest start when there is work for them.
_early: dict[str, Workers] = {}


def open_workers(settings: CleanSettings) -> Workers:
    """The caller closes them."""
    if early := _early.pop(settings.model_dump_json(), None):
        return early
    if _is_local(settings):
        return LocalWorkers(allocate_workers(settings.executor.workers, settings.device))
    from flows.runtime.cluster import DaskWorkers

    return DaskWorkers(settings.executor, settings.device)


@contextlib.contextmanager
def starting_early(settings: CleanSettings) -> Iterator[None]:
    """Have workers load what they can while Prefect starts. `open_workers` takes them over."""
    if not _is_local(settings):
        yield
        return
    with LocalWorkers(allocate_workers(settings.executor.workers, settings.device)) as workers:
        # Prefect's server and this process need a core each, and nothing starts before they have.
        spare = max(1, usable_cores() - 2)
        workers.warm_up(min(_EARLY_WORKERS, spare), load_what_is_at_hand, settings)
        _early[settings.model_dump_json()] = workers
        try:
            yield
        finally:
            _early.clear()


def ready_models(
    workers: Workers, settings: CleanSettings, functions: tuple[UserFunction, ...]
) -> ModelFacts:
    """Fetch and load what the run needs, so that a missing piece stops it at the start."""
    fetch_models(settings)
    with progress_bar("Loading models"):
        workers.warm_up(_EARLY_WORKERS, check_models, settings)
        if isinstance(workers, LocalWorkers):
            return workers.run(check_models, settings, functions)
        # A cluster's workers may be hours away in a queue, and this machine may have no GPU.
        with LocalWorkers([WorkerResources(threads=1)]) as nearby:
            on_cpu = settings.model_copy(update={"device": "cpu", "precision": "float32"})
            return nearby.run(check_models, on_cpu, functions)


def _is_local(settings: CleanSettings) -> bool:
    return settings.executor.kind == "processes" and not settings.executor.address
