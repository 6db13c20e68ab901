"""Workers on Dask: local processes, a scheduler that is already running, or Slurm jobs."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from configs.cleaning import ExecutorSettings
from configs.errors import SpeechwashError, import_extra
from flows.runtime.machine import WorkerResources, allocate_workers
from flows.runtime.workers import Workers, WorkFailed, attempt, result_of

R = TypeVar("R")

_LOOPBACK = "127.0.0.1"
_DASHBOARD = f"{_LOOPBACK}:0"  # Dask serves some pages even with its dashboard off.
_DASK = {
    "distributed.worker.profile.enabled": False,  # It samples the stack a hundred times a second.
    "distributed.worker.daemon": False,  # So that a user's model may start processes.
}
_WORKING = threading.Lock()


class ClusterError(SpeechwashError):
    """The cluster cannot be reached or started."""


class DaskWorkers(Workers):
    """Dask runs a shard again elsewhere when its worker dies."""

    def __init__(self, settings: ExecutorSettings, device: str) -> None:
        distributed = import_extra("distributed", "cluster")
        self._settings = settings
        self._running: set[Any] = set()
        self._failure: str | None = None
        with contextlib.ExitStack() as stack:
            stack.enter_context(import_extra("dask", "cluster").config.set(_DASK))
            stack.enter_context(
                _quiet("distributed", "dask_jobqueue", "tornado.application", "asyncio")
            )
            try:
                cluster = settings.address or stack.enter_context(_new_cluster(settings, device))
                # Not the default, which the user's own script may have or rely on.
                self._client = stack.enter_context(
                    distributed.Client(cluster, set_as_default=False)
                )
                if settings.kind == "slurm" and not settings.address:
                    from flows.runtime.slurm import keeping_jobs

                    stack.enter_context(keeping_jobs(cluster, self.count, self._fail))
            except (OSError, RuntimeError, ValueError) as error:
                what = f"reach {settings.address}" if settings.address else "start the cluster"
                raise ClusterError(f"Cannot {what}: {' '.join(str(error).split())}") from error
            self._stack = stack.pop_all()

    @property
    def count(self) -> int:  # type: ignore[override]
        """A cluster of someone else's may grow while we use it."""
        if self._settings.kind == "slurm" or (self._settings.address and self._settings.workers):
            return self._settings.workers or 1
        return max(1, self._connected())

    @property
    def are_absent(self) -> bool:  # type: ignore[override]
        return not self._connected()

    def _connected(self) -> int:
        try:
            return len(self._client.nthreads())
        except Exception as error:
            raise ClusterError(f"The scheduler has gone ({error}). Run again to resume.") from error

    def run(self, function: Callable[..., R], *arguments: Any) -> R:
        import distributed

        if self.closed:
            raise WorkFailed("The run was stopped.")
        key = f"{function.__name__}-{uuid.uuid4().hex}"
        future = self._client.submit(_Call(function, arguments), key=key)
        self._running.add(future)
        try:
            if self._failure:
                raise WorkFailed(self._failure)
            return result_of(future.result())
        except distributed.KilledWorker:
            raise WorkFailed("Every worker that took this shard died.") from None
        except WorkFailed:
            raise
        except Exception as error:
            cause = self._failure or f"The cluster failed: {type(error).__name__}: {error}"
            raise WorkFailed(cause) from error
        finally:
            self._running.discard(future)

    def warm_up(self, count: int, function: Callable[..., Any], *arguments: Any) -> None:
        for worker in list(self._client.nthreads())[:count]:
            call, key = _Call(function, arguments), f"warm_up-{uuid.uuid4().hex}"
            self._running.add(
                self._client.submit(call, key=key, workers=[worker], allow_other_workers=True)
            )

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._client.cancel(list(self._running))
            self._stack.close()

    def _fail(self, cause: str) -> None:
        self._failure = cause
        self._client.cancel(list(self._running))


class _Call:
    """One object, or Dask would take the arguments apart in search of its own."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self) -> Any:
        with _WORKING:  # A worker's threads share one set of models, which are not made for that.
            return attempt(self._function, *self._arguments)


def _new_cluster(settings: ExecutorSettings, device: str) -> Any:
    if settings.kind == "slurm":
        import_extra("dask_jobqueue", "cluster")
        from flows.runtime.slurm import slurm_cluster

        return slurm_cluster(settings.slurm, _DASHBOARD)
    import distributed

    def nanny(resources: WorkerResources) -> dict[str, Any]:
        options = {
            "nthreads": 1,
            "memory_limit": 0,
            "host": _LOOPBACK,
            "env": resources.environment,
        }
        quiet = {"silence_logs": logging.CRITICAL, "dashboard_address": _DASHBOARD}
        return {"cls": distributed.Nanny, "options": options | quiet}

    scheduler = {"host": _LOOPBACK, "port": 0, "dashboard": False, "dashboard_address": _DASHBOARD}
    return distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": scheduler},
        workers=dict(enumerate(map(nanny, allocate_workers(settings.workers, device)))),
    )


@contextlib.contextmanager
def _quiet(*names: str) -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
