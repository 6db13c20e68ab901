"""A stream between two pipes of raw mono PCM."""

import io
import os
import re
import select
import stat
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

import numpy as np

from enhancer.inference.base import UnusableAudio
from enhancer.inference.stream import Stream

# encoding -> sample type and full scale
ENCODINGS: dict[str, tuple[np.dtype, int]] = {
    "s16le": (np.dtype("<i2"), 32768),
    "f32le": (np.dtype("<f4"), 1),
}
BEHIND_SECONDS = 0.1
_SECONDS_BETWEEN_REPORTS = 5.0
_READ_BYTES = 1 << 16
_CONTAINERS = {
    "a WAV": rb"RIFF|RF64",
    "a FLAC": rb"fLaC",
    "an Ogg": rb"OggS",
    "an AIFF": rb"FORM",
    "an MP3": rb"ID3[\x02-\x04]\x00|\xff[\xe2-\xfb](?s:.{11,36})(Xing|Info)",
    "an MP4": rb"(?s:.{4})ftyp",
    "a WebM": rb"\x1a\x45\xdf\xa3",
}
_SIGNATURE_BYTES = 42


@dataclass
class Pace:
    """How far a live source would be ahead of us. Waiting for either pipe does not count."""

    report: Callable[[str], None]
    audio_seconds: float = 0.0
    compute_seconds: float = 0.0
    behind_seconds: float = 0.0
    _next_report: float = 0.0

    def add(self, audio_seconds: float, compute_seconds: float) -> None:
        self.audio_seconds += audio_seconds
        self.compute_seconds += compute_seconds
        self.behind_seconds = max(0.0, self.behind_seconds + compute_seconds - audio_seconds)
        if self.behind_seconds > BEHIND_SECONDS and self.audio_seconds >= self._next_report:
            self._next_report = self.audio_seconds + _SECONDS_BETWEEN_REPORTS
            self.report(
                f"Falling behind: {1000 * self.behind_seconds:.0f} ms late at "
                f"{self.audio_seconds:.1f} s. Use --latency-ms, or a lower --exit-layer."
            )


def pipe_pcm(
    stream: Stream, source: io.BufferedIOBase, sink: IO[bytes], encoding: str, pace: Pace
) -> None:
    """Enhance whatever has arrived, at once, until `source` ends. No sample is ever dropped."""
    kind, full_scale = ENCODINGS[encoding]

    def write(samples: np.ndarray) -> None:
        if kind.kind == "i":
            samples = np.rint(samples * full_scale).clip(-full_scale, full_scale - 1)
        sink.write(samples.astype(kind).tobytes())
        sink.flush()

    pending = source.read(_SIGNATURE_BYTES)
    if found := [name for name, start in _CONTAINERS.items() if re.match(start, pending)]:
        raise UnusableAudio(
            f"The input is {found[0]} file, not raw PCM. Use `speechwash enhance`, "
            f"or decode it: ffmpeg -i FILE -f {encoding} -ac 1 -ar {stream.sample_rate} -"
        )
    while True:
        arrived = source.read1(_READ_BYTES)
        started = time.perf_counter()
        pending += arrived
        samples = np.frombuffer(pending, kind, len(pending) // kind.itemsize)
        pending = pending[samples.nbytes :]
        if kind.kind == "i":
            samples = samples / np.float32(full_scale)
        try:
            enhanced = stream.process(samples)
        except UnusableAudio as error:
            raise UnusableAudio(f"{error} Check that the input is {encoding}.") from None
        pace.add(len(samples) / stream.sample_rate, time.perf_counter() - started)
        write(enhanced)
        if not arrived:
            break
    write(stream.flush())
    if pending:
        raise UnusableAudio(
            f"The input ended in the middle of a sample. Check that it is {encoding}; "
            "every whole sample has been written."
        )


def skip_backlog(source: io.BufferedIOBase, encoding: str) -> int:
    """Drop the samples that wait in a pipe, and count them. A player would stay that far behind."""
    if stat.S_ISREG(os.fstat(source.fileno()).st_mode):
        return 0
    width, skipped = ENCODINGS[encoding][0].itemsize, 0
    # The short wait lets a recorder empty what it held back while the pipe was full.
    while _has_more(source, 0.002) and (waiting := source.read1(_READ_BYTES)):
        skipped += len(waiting)
    return (skipped + len(source.read(-skipped % width))) // width


def _has_more(pipe: io.BufferedIOBase, wait: float) -> bool:
    if sys.platform == "win32":  # There, `select` takes only sockets.
        import _winapi
        import msvcrt

        time.sleep(wait)
        try:
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0])
        except OSError:  # The writer has gone, or it is no pipe.
            return False
    return bool(select.select([pipe], [], [], wait)[0])
