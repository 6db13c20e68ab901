"""Where plain functions run. A Prefect task hands one to `Workers.run` and waits.

The tasks themselves stay in the coordinator, so a worker needs no Prefect server.
"""

import gc
import queue
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from configs.errors import SpeechwashError
from configs.process.child import Child, ChildDied, Parent
from flows.runtime.machine import WorkerResources

R = TypeVar("R")


class WorkFailed(SpeechwashError):
    """One line on what went wrong in a worker. `trace` has the rest."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


@dataclass(frozen=True)
class Failure:
    """An exception as text, since not every exception survives pickling."""

    message: str
    trace: str


def attempt(function: Callable[..., R], *arguments: Any) -> R | Failure:
    try:
        return function(*arguments)
    except Exception as error:
        expected = isinstance(error, SpeechwashError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        return Failure(message, traceback.format_exc())


def result_of(outcome: R | Failure) -> R:
    if isinstance(outcome, Failure):
        raise WorkFailed(outcome.message, outcome.trace)
    return outcome


class Workers:
    """Safe to call from many threads."""

    count: int
    closed = False
    are_absent = False  # As while all of a cluster's jobs are in its queue.

    def run(self, function: Callable[..., R], *arguments: Any) -> R:
        """Wait for a free worker, and for its result. Any failure is a `WorkFailed`."""
        raise NotImplementedError

    def warm_up(self, count: int, function: Callable[..., Any], *arguments: Any) -> None:
        """Start so many workers on a call whose result nobody waits for."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop at once, whatever is running."""
        self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Process:
    """A worker that starts when it is first needed, and again if it has died."""

    def __init__(self, resources: WorkerResources) -> None:
        self._resources = resources
        self.child: Child | None = None
        self._unanswered = 0

    def send(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        if self.child is None or not self.child.is_alive:
            self.child, self._unanswered = Child(__spec__.name, self._resources.environment), 0
            self.child.send(sys.path)
        self.child.send((function, arguments))
        self._unanswered += 1

    def last_answer(self) -> Any:
        assert self.child
        answers = [self.child.receive() for _ in range(self._unanswered)]
        self._unanswered = 0
        return answers[-1]


class LocalWorkers(Workers):
    """Processes on this machine. One that dies takes only its own shard with it."""

    def __init__(self, allocations: Sequence[WorkerResources]) -> None:
        self.count = len(allocations)
        self._processes = [_Process(resources) for resources in allocations]
        # Last in, first out: a small job uses the few workers that have their models loaded.
        self._idle: queue.LifoQueue[_Process] = queue.LifoQueue()
        for process in reversed(self._processes):
            self._idle.put(process)

    def warm_up(self, count: int, function: Callable[..., Any], *arguments: Any) -> None:
        for process in self._processes[:count]:
            process.send(function, arguments)

    def run(self, function: Callable[..., R], *arguments: Any) -> R:
        process = self._idle.get()
        try:
            if self.closed:
                raise WorkFailed("The run was stopped.")
            process.send(function, arguments)
            return result_of(process.last_answer())
        except ChildDied as death:
            hint = ", perhaps for want of memory: try fewer --workers" * (death.killer == "SIGKILL")
            raise WorkFailed(f"A worker {death}{hint}.", death.last_words) from None
        finally:
            self._idle.put(process)

    def close(self) -> None:
        super().close()
        for process in self._processes:
            if process.child:
                process.child.kill()


def _serve() -> None:
    from flows.runtime import workers  # So that a Failure is pickled under its real name.

    parent = Parent()
    sys.path += [path for path in parent.receive() if path not in sys.path]
    gc.set_threshold(50_000)  # Importing torch makes many objects and little garbage.
    while True:
        function, arguments = parent.receive()
        parent.send(workers.attempt(function, *arguments))


if __name__ == "__main__":
    _serve()
