"""Paths and URLs: opening them, showing them safely, and telling when their files change."""

import gzip
import hashlib
import io
import os
import re
import time
import zlib
from functools import lru_cache
from typing import Any, BinaryIO, cast

from catalogs.clip import AudioRef
from configs.errors import SpeechwashError

GZIP_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)
_HUB = "hf://"
_VERSION_KEYS = ("blob_id", "ETag", "etag", "md5Hash", "mtime", "LastModified", "created")
_REMOTE_VERSION_SECONDS = 60
_WEB = re.compile(r"(^|::)https?://")
_USER = re.compile(r"://[^/?]*@")


class UnsupportedUrl(SpeechwashError):
    """fsspec does not know the protocol, or lacks the package for it."""


def is_url(path: str) -> bool:
    return "://" in path


def without_tail(path: str) -> str:
    """A URL without its query, which may hold a token, and without the Hub's content hash."""
    if path.startswith(_HUB):
        return path.rpartition("#")[0] or path
    return path.partition("?")[0] if "?" in path and _WEB.search(path) else path


def without_secrets(path: str) -> str:
    """A URL without its user, password and query. It is for showing, and may no longer open."""
    return without_tail(_USER.sub("://", path))


def url_filesystem(url: str) -> tuple[Any, str]:
    """fsspec's file system for the URL, and the path inside it."""
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise UnsupportedUrl(f"Cannot open {without_secrets(url)}: {error}.") from error


def parquet_member(column: str, row: int) -> str:
    return f"row:{row}:{column}"


def tar_member(name: str, offset: int, size: int) -> str:
    """`offset` is where the member's data begins, in the uncompressed archive."""
    return f"tar:{offset}:{size}:{name}"


def lhotse_member(cut: str) -> str:
    """`cut` is JSON. The reference's path is the first of its files."""
    return f"cut::{cut}"


def open_file(path: str) -> BinaryIO:
    """A local path, a file of a Hub dataset or an fsspec URL, for reading."""
    if path.startswith(_HUB):
        from catalogs.hub.files import local_copy

        return local_copy(path).open("rb")
    if is_url(path):
        filesystem, inner = url_filesystem(path)
        return filesystem.open(inner, "rb")
    return open(path, "rb")  # noqa: PTH123


def open_archive(name: str, file: BinaryIO) -> BinaryIO:
    """The file, through gzip where its name says so."""
    if not name.lower().endswith((".gz", ".tgz")):
        return file
    unzipped = gzip.GzipFile(fileobj=file, mode="rb")
    unzipped.myfileobj = cast(io.FileIO, file)  # Closed with it.
    return cast(BinaryIO, unzipped)


def fingerprint(ref: AudioRef) -> str:
    """Changes when the audio may have, and not when the corpus is moved. Reads no audio."""
    name = without_tail(ref.path).rpartition("/")[2]
    facts = (name, file_version(ref.path), ref.member, ref.offset, ref.duration, ref.channel)
    return hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()


def file_version(path: str) -> str | None:
    """Size and time of change, or a remote store's own digest. None where it cannot be read."""
    if path.startswith(_HUB):
        from catalogs.hub.files import content_key

        return content_key(path)
    if is_url(path):
        return _remote_version(path, int(time.monotonic() / _REMOTE_VERSION_SECONDS))
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return f"{status.st_size}:{status.st_mtime_ns}" if os.access(path, os.R_OK) else None


@lru_cache(maxsize=64)
def _remote_version(url: str, period: int) -> str | None:
    try:
        filesystem, inner = url_filesystem(url)
        info = filesystem.info(inner)
    except (FileNotFoundError, UnsupportedUrl):
        return None
    return f"{info['size']}:{next((info[key] for key in _VERSION_KEYS if info.get(key)), '')}"
