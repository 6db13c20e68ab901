"""WAV, FLAC, Ogg and the like, through libsndfile."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import numpy as np
import soundfile

from catalogs.audio.recording import TRUNCATED, AudioInfo, UnreadableAudio
from catalogs.audio.samples import Frames

_BITS = {"PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 32}
_VALUES_PER_READ = 1 << 18
_UNKNOWN_LENGTH = 1 << 62
# libsndfile mends the size of a file that was cut short, and says so only in its log.
_MENDED_SIZE = re.compile(
    r"^ *(RIFF|Riff size|riff|data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", re.M
)
_SPHERE_LENGTH = re.compile(rb"NIST_1A.*?sample_count -i (\d+)", re.S)
_FULL_LOG = 2000
_HEADER_BYTES = 128  # Some writers count the header into the size of the data.
_LARGEST_OGG_PAGE = 65307


class _ForwardFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile otherwise seeks after every read, which restarts a compressed stream's decoder.
        return False


class _Lenient:
    """A damaged header can ask for any position, and libsndfile's callbacks cannot raise."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.readinto, self.tell = cast(io.RawIOBase, file).readinto, file.tell

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        with suppress(ValueError, OverflowError):
            self._file.seek(offset, whence)


class SndfileRecording:
    seeks_again = False

    def __init__(self, sound: soundfile.SoundFile) -> None:
        self._sound = sound
        duration = sound.frames / sound.samplerate
        bits = _BITS.get(sound.subtype, 16)
        self.info = AudioInfo(sound.samplerate, sound.channels, duration, bits)

    def is_surely_longer(self, seconds: float) -> bool:
        return self._sound.frames > seconds * self.info.rate

    def measure(self, enough: float) -> float | None:
        return self.info.duration

    def frames(self, start: int, count: int | None) -> Iterator[Frames]:
        sound = self._sound
        left = sound.frames - start if count is None else min(count, sound.frames - start)
        try:
            if start and left > 0:
                sound.seek(start)
            while left > 0:
                size = min(left, _VALUES_PER_READ // sound.channels)
                block = sound.read(out=np.empty((size, sound.channels), np.float32))
                if not len(block):
                    raise UnreadableAudio(TRUNCATED)
                left -= len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise UnreadableAudio(TRUNCATED) from error

    def close(self) -> None:
        self._sound.close()


def open_sndfile(file: BinaryIO) -> SndfileRecording | None:
    """None where libsndfile does not know the format, or cannot tell the length."""
    head = file.read(1024)
    # libsndfile stops at an MP3's stated length, which is often an estimate or a lie.
    if head[:3] == b"ID3" or head[:1] == b"\xff":
        return None
    if head[:4] == b"OggS" and _ends_inside_a_page(file):
        raise UnreadableAudio(TRUNCATED)
    file.seek(0)
    try:
        # By descriptor, libsndfile reads without calling back into Python.
        sound = _ForwardFile(
            _rewound_copy(file) if isinstance(file, io.FileIO) else _Lenient(file), mode="r"
        )
    except soundfile.LibsndfileError:
        return None
    stated = _SPHERE_LENGTH.match(head)
    if _is_cut_short(sound.extra_info) or (
        stated and int(stated[1]) > sound.frames * sound.channels
    ):
        sound.close()
        raise UnreadableAudio(TRUNCATED)
    if not 0 < sound.frames < _UNKNOWN_LENGTH or sound.format == "MP3":
        sound.close()
        return None
    return SndfileRecording(sound)


def _rewound_copy(file: BinaryIO) -> int:
    descriptor = os.dup(file.fileno())
    os.lseek(descriptor, 0, os.SEEK_SET)
    return descriptor


def _is_cut_short(log: str) -> bool:
    for chunk, stated, actual in _MENDED_SIZE.findall(log):
        if chunk == "RIFF" and len(log) < _FULL_LOG:
            continue  # The data chunk has its own line, unless long tags filled the log.
        if int(stated) > int(actual) + _HEADER_BYTES and not _is_placeholder(int(stated)):
            return True
    return False


def _is_placeholder(size: int) -> bool:
    """Programs that write to a pipe state about 2 or 4 GiB for "unknown"."""
    return any(abs(size - limit) <= 1 << 16 for limit in (1 << 31, 1 << 32))


def _ends_inside_a_page(file: BinaryIO) -> bool:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LARGEST_OGG_PAGE))
    tail = file.read()
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
