"""Work on other threads, in order, without reading all the items first as `Executor.map` does."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_threads(
    function: Callable[[T], R], items: Iterable[T], threads: int, wait: bool = True
) -> Iterator[R]:
    """Without `wait`, an error or Ctrl-C leaves the calls under way to end by themselves."""
    pool = ThreadPoolExecutor(threads)
    try:
        flying: deque[Future[R]] = deque()
        for item in items:
            flying.append(pool.submit(function, item))
            if len(flying) > 2 * threads:
                yield flying.popleft().result()
        yield from (future.result() for future in flying)
    finally:
        pool.shutdown(wait, cancel_futures=not wait)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(list, islice(items, 1))
        while ready := coming.result():
            coming = reader.submit(list, islice(items, 1))
            yield from ready
