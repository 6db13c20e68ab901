"""A helper process that is quiet, and that never outlives its parent, even after SIGKILL.

Unlike `multiprocessing`, it does not import the user's script again.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from typing import Any

from configs.errors import SpeechwashError

_LAST_WORDS = 4_000  # Bytes.
_FAULTS = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL"}
# Windows has no signals to die of. The exit code names the exception.
_WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC0000006: "a failed read of mapped memory",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "an abort",
}


class ChildDied(SpeechwashError):
    def __init__(self, code: int, last_words: str) -> None:
        names = {-number: number.name for number in signal.Signals} | _WINDOWS_FAULTS
        self.code, self.last_words, self.killer = code, last_words, names.get(code)
        super().__init__(f"was killed by {self.killer}" if self.killer else f"exited with {code}")

    @property
    def crashed(self) -> bool:
        """By its own fault, as opposed to a kill from outside or for want of memory."""
        return self.killer in _FAULTS or self.code in _WINDOWS_FAULTS


class Child:
    """The parent's end. `module` is run as a script, and makes a `Parent`."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONFAULTHANDLER": "1", **environment},
        )
        assert self._process.stdin and self._process.stdout
        self._outgoing, self._incoming = self._process.stdin, self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Any) -> None:
        packed = pickle.dumps(message)
        with contextlib.suppress(
            OSError
        ):  # A broken pipe, EINVAL on Windows. `receive` reports it.
            pickle.dump(packed, self._outgoing)
            self._outgoing.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError):
            code = self._process.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LAST_WORDS))
        raise ChildDied(code, self._log.read().decode(errors="replace"))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """Let it tidy up and go."""
        with contextlib.suppress(OSError):
            self._outgoing.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(15)
        self.kill()
        self._incoming.close()
        self._log.close()


class Parent:
    """The child's end. When the parent goes, `farewell` is called and the process exits."""

    def __init__(self, farewell: Callable[[], None] = lambda: None) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # What other code prints or reads must not touch the conversation.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(farewell,), daemon=True).start()

    def send(self, message: Any) -> None:
        pickle.dump(message, self._outgoing)
        self._outgoing.flush()

    def receive(self) -> Any:
        return pickle.loads(self._messages.get())

    def _listen(self, farewell: Callable[[], None]) -> None:
        try:
            while True:
                # Unpacked later, as that can mean slow imports during which no one would listen.
                self._messages.put(pickle.load(self._incoming))
        except (EOFError, pickle.UnpicklingError):
            farewell()
        finally:
            os._exit(0)
