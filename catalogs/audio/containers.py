"""The bytes behind an `AudioRef`: a file, a URL, a Parquet row, a tar member or a Lhotse cut."""

import errno
import io
import os
import stat
import threading
from functools import lru_cache
from typing import BinaryIO, cast

from catalogs.audio.recording import EMPTY, MISSING, TRUNCATED, ChannelReader, UnreadableAudio
from catalogs.audio.storage import (
    GZIP_DAMAGE,
    UnsupportedUrl,
    file_version,
    is_url,
    open_archive,
    open_file,
    without_tail,
)
from catalogs.clip import AudioRef

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG)
_CONTAINER_LOCK = threading.Lock()


def open_audio_bytes(ref: AudioRef, read_channels: ChannelReader) -> BinaryIO:
    """A network failure stays an `OSError`: the clip may be fine, and must not be dropped."""
    try:
        if ref.member:
            with _CONTAINER_LOCK:
                return io.BytesIO(_read_member(ref.path, ref.member, read_channels))
        if is_url(ref.path):
            return open_file(ref.path)
        if "\0" in ref.path:
            raise UnreadableAudio(MISSING)
        status = os.stat(ref.path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise UnreadableAudio(MISSING)
        if not status.st_size:
            raise UnreadableAudio(EMPTY)
        return cast(BinaryIO, io.FileIO(ref.path))
    except UnsupportedUrl as error:
        raise UnreadableAudio(f"unsupported kind of URL: {error.__cause__}") from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) or error.errno in _NOT_THERE:
            raise UnreadableAudio(MISSING) from error
        if isinstance(error, PermissionError) and not is_url(ref.path):
            raise UnreadableAudio("no permission to read the audio file") from error
        raise


def _read_member(path: str, member: str, read_channels: ChannelReader) -> bytes:
    kind, position, rest = member.split(":", 2)
    version = file_version(path)
    if kind == "row":
        from catalogs.audio.parquet_rows import open_rows

        return open_rows(path, rest, version, os.getpid()).audio(int(position))
    if kind == "cut":
        from catalogs.audio.lhotse_rendering import rendered

        return rendered(rest, version, read_channels)
    size = int(rest.partition(":")[0])
    archive = _open_tar(path, version, os.getpid())
    try:
        archive.seek(int(position))
        data = archive.read(size)
    except GZIP_DAMAGE as error:
        raise UnreadableAudio(TRUNCATED) from error
    if len(data) < size:
        raise UnreadableAudio(TRUNCATED)
    return data


@lru_cache(maxsize=2)
def _open_tar(path: str, version: str | None, process: int) -> BinaryIO:
    """Kept open, so that consecutive members of a compressed archive cost one pass."""
    return open_archive(without_tail(path), open_file(path))
