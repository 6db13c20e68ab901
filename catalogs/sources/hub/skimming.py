"""Reading a Hub file's metadata without its audio, and only once."""

import gzip
import io
import struct
import zlib
from typing import Any

from catalogs.atomic import replacing
from catalogs.hub.client import Repo
from catalogs.hub.files import HubFile, cache_folder, local_copy

FORMAT_VERSION = 1
MOST_BYTES_KEPT = 256 << 20
_SPAN = struct.Struct("<QQ")  # Start and end, before each run of bytes in a cache file.


class Skimmer(io.RawIOBase):
    """A file whose reads are kept, so that a rerun lists an unchanged corpus without the network.

    With `by_range` it fetches just what is read, which suits Parquet. A tar file has a header
    every few kilobytes, and is downloaded whole instead.
    """

    def __init__(self, file: HubFile, size: int, by_range: bool) -> None:
        self._file, self._size, self._position = file, size, 0
        self._by_range = by_range and not file.in_hub_cache()
        self._copy: io.BufferedReader | None = None
        self._cache = cache_folder(f"listings-v{FORMAT_VERSION}") / f"{file.blob}.gz"
        self._spans = self._load()
        self._fetched = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        span = self._position, min(self._position + len(buffer), self._size)
        if span[0] >= span[1]:
            return 0
        content = self._spans.get(span) or self._fetch(*span)
        memoryview(buffer).cast("B")[: len(content)] = content
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        if self._copy:
            self._copy.close()
        if 0 < self._fetched <= MOST_BYTES_KEPT:
            self._save()

    def _fetch(self, start: int, end: int) -> bytes:
        if self._by_range:
            content = Repo(self._file.repo).read(self._file.path, self._file.revision, start, end)
        else:
            self._copy = self._copy or local_copy(self._file.url).open("rb")
            self._copy.seek(start)
            content = self._copy.read(end - start)
        self._fetched += len(content)
        if self._fetched <= MOST_BYTES_KEPT and len(content) == end - start:
            self._spans[start, end] = content
        return content

    def _load(self) -> dict[tuple[int, int], bytes]:
        try:
            stored = io.BytesIO(gzip.decompress(self._cache.read_bytes()))
        except (OSError, EOFError, zlib.error):
            return {}
        spans = {}
        while header := stored.read(_SPAN.size):
            start, end = _SPAN.unpack(header)
            spans[start, end] = stored.read(end - start)
        return spans

    def _save(self) -> None:
        joined = b"".join(_SPAN.pack(*span) + content for span, content in self._spans.items())
        with replacing(self._cache) as partial:
            partial.write_bytes(gzip.compress(joined, 1))
