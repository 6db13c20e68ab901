"""Answering a request to stop, from a scheduler or the keyboard, in place of dying of it."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def on_stop(answer: Callable[[], None]) -> Iterator[None]:
    """Only the main thread may use this."""
    previous = {number: signal.signal(number, lambda *_: answer()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
