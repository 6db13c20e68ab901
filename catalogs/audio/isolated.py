"""Decoding in a process of its own, since a damaged file can crash a decoder written in C."""

import contextlib
import importlib
from typing import Any

from catalogs.audio.decode import stream_audio
from catalogs.clip import AudioRef
from configs.errors import SpeechwashError
from configs.process.child import Child, ChildDied, Parent

CRASHES = "audio file crashes the decoder"


class DecoderStopped(SpeechwashError):
    """The decoder's process died, and no file is to blame."""


class IsolatedDecoder:
    """Its process starts when it is first needed, and again after a crash."""

    def __init__(self) -> None:
        self._child: Child | None = None

    def crashes_on(self, audio: AudioRef) -> bool:
        """Only a crash of a fresh process counts: an earlier file may have done the damage."""
        for _ in range(2):
            if self._child is None:
                self._load_decoders()
            with contextlib.suppress(_Fault):
                self._ask("decode", audio)
                return False
        return True

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _load_decoders(self) -> None:
        try:
            self._ask("load", None)
        except _Fault:
            raise DecoderStopped("The audio decoders crash on loading. Reinstall av.") from None

    def _ask(self, step: str, audio: AudioRef | None) -> Any:
        self._child = self._child or Child(__spec__.name, {"OMP_NUM_THREADS": "1"})
        self._child.send((step, audio))
        try:
            return self._child.receive()
        except ChildDied as death:
            self.close()
            if death.crashed:
                raise _Fault from None
            raise DecoderStopped(f"The audio decoder {death}.") from None


class _Fault(Exception):
    pass


def _answer(step: str, audio: AudioRef) -> None:
    if step == "load":
        importlib.import_module("catalogs.audio.ffmpeg")
        return
    with contextlib.suppress(Exception):  # Whoever decodes it for use will name the cause.
        for _ in stream_audio(audio)[1]:
            pass


if __name__ == "__main__":
    parent = Parent()
    while True:
        _answer(*parent.receive())
        parent.send(None)
