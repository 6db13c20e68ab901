"""Spreading the files of `speechwash enhance` over the machine, without Prefect."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice

from catalogs.sources.mirror import FilePair
from configs.enhancing import EnhanceSettings
from enhancer.inference.files import FileResult, enhance_files
from enhancer.inference.loading import fetch_weights
from flows.runtime.machine import WorkerResources, allocate_workers
from flows.runtime.workers import LocalWorkers

# Of input: a minute or two of speech, and about the work for which a worker is worth starting.
_TASK_BYTES = 2 << 20
_TASK_FILES = 128


def enhance_all(
    pairs: Iterable[FilePair],
    count: int,
    size: int,
    settings: EnhanceSettings,
    advance: Callable[[float], None],
) -> Iterator[FileResult]:
    """`count` and `size` are the totals of `pairs`. `advance` hears of progress within a file."""
    tasks = _tasks(pairs)
    most_tasks = min(count, 1 + size // _TASK_BYTES + count // _TASK_FILES)
    if most_tasks > 1 and settings.workers != 1:
        workers = allocate_workers(settings.workers, settings.device, most_tasks)
        if len(workers) > 1:
            fetch_weights(settings.model)
            yield from _in_workers(tasks, workers, settings)
            return
    for task in tasks:
        yield from enhance_files(task, settings, advance)


def _in_workers(
    tasks: Iterator[list[FilePair]], workers: list[WorkerResources], settings: EnhanceSettings
) -> Iterator[FileResult]:
    count = len(workers)
    running: set[Future[list[FileResult]]] = set()
    # In this order, an error or Ctrl-C stops the workers before their threads are waited for.
    with ThreadPoolExecutor(count) as threads, LocalWorkers(workers) as pool:
        while True:
            for task in islice(tasks, 2 * count - len(running)):
                running.add(threads.submit(pool.run, enhance_files, task, settings))
            if not running:
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                yield from future.result()


def _tasks(pairs: Iterable[FilePair]) -> Iterator[list[FilePair]]:
    task: list[FilePair] = []
    size = 0
    for pair in pairs:
        if task and (size + pair.size > _TASK_BYTES or len(task) == _TASK_FILES):
            yield task
            task, size = [], 0
        task.append(pair)
        size += pair.size
    if task:
        yield task
