"""A file that lists clips, and how its text is read."""

import errno
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import BinaryIO, TextIO

from catalogs.audio.storage import GZIP_DAMAGE, open_archive, open_file, without_tail
from catalogs.clip import AudioRef, Clip
from catalogs.hash_sampling import short_hash
from catalogs.sources.languages import UNKNOWN
from configs.errors import SpeechwashError
from configs.sources import SourceSettings

LONGEST_LINE = 1 << 20
LONGEST_TEXT = 16 << 20  # Of a transcript or captions: ten times the words of 24 hours.
LINE_TOO_LONG = "manifest line longer than 1 MB"
UNSTATED = ""  # The split of a clip whose corpus names none, until `Source` fills it in.

# Told the path of each listing that is opened: `inspect` learns from it which files are read.
on_open: ContextVar[Callable[[str], object] | None] = ContextVar("on_open", default=None)


class SourceError(SpeechwashError):
    """The corpus cannot be listed."""


class NotText(SourceError):
    """The file is in another encoding, so nothing can be said of what it holds."""


@dataclass(frozen=True)
class Listing:
    """A manifest, a table or an archive, with what its place says of the clips in it."""

    path: str  # Local or a URL. Audio inside it, or beside it, is referred to by this.
    label: str  # Its path inside the corpus, which is safe to publish.
    settings: SourceSettings = field(default_factory=SourceSettings)
    language: str = UNKNOWN
    split: str = UNSTATED
    opener: Callable[[], BinaryIO] | None = None  # Where `path` is not the way to list it.
    is_sheet: bool = False  # Of a workbook, which `opener` gives as text.

    @property
    def folder(self) -> str:
        return without_tail(self.path).rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.label.rpartition("/")[2]

    def with_roles(self, **columns: str) -> "Listing":
        chosen = self.settings.columns.model_copy(update=columns)
        return replace(self, settings=self.settings.model_copy(update={"columns": chosen}))

    def open(self) -> BinaryIO:
        """Through gzip, where the name says so."""
        if tell := on_open.get():
            tell(self.path)
        return open_archive(self.label, self.opener() if self.opener else open_file(self.path))

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        encoding = self.settings.encoding
        try:
            with io.TextIOWrapper(self.open(), encoding) as text:
                yield text
        except UnicodeError:
            raise NotText(
                f"{self.label} is not {encoding} text, or holds NUL bytes. Save it as UTF-8, or "
                "name its encoding: --set source.encoding=cp1252 (or utf-16, ...)."
            ) from None
        except GZIP_DAMAGE:
            raise SourceError(f"{self.label} is cut short or damaged. Download it again.") from None
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            raise SourceError(f"{self.label} is a link that leads back to itself.") from None

    def lines(self) -> Iterator[str]:
        """Lines without their ends. One that is too long is cut to one past `LONGEST_LINE`."""
        with self.text() as text:
            while line := text.readline(LONGEST_LINE + 1):
                if "\0" in line:
                    raise UnicodeError
                rest = line
                while len(rest) > LONGEST_LINE and not rest.endswith("\n"):
                    rest = text.readline(LONGEST_LINE + 1)
                # Files that were joined keep their byte order marks.
                yield line.rstrip("\n").removeprefix("\ufeff")

    def unusable(self, reason: str, where: str, content: str, id: str | None = None) -> Clip:
        """A clip to be dropped. Its id follows its content, which stays when rows are added."""
        return Clip(
            id or f"{self.label}-{short_hash(content)}",
            AudioRef(""),
            f"{self.label}#{where}",
            language=self.language,
            split=self.split,
            problem=reason,
        )
