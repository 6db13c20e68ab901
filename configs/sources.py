"""Which clips of a corpus to read, and what its columns mean."""

from typing import Literal

from pydantic import PositiveInt, field_validator

from configs.loading import Names, Settings, split_names

Layout = Literal[
    "auto",
    "folder",
    "manifest",
    "table",
    "lhotse",
    "kaldi",
    "common_voice",
    "librispeech",
    "libritts",
    "mls",
    "ljspeech",
    "vctk",
    "parquet",
    "webdataset",
    "speechwash",
]


class ColumnRoles(Settings):
    """The column that plays each role. Unset: found by its usual names. Empty: there is none."""

    audio: str | None = None
    id: str | None = None
    text: str | None = None
    speaker: str | None = None
    language: str | None = None
    split: str | None = None
    offset: str | None = None
    duration: str | None = None
    end: str | None = None
    channel: str | None = None


class SourceSettings(Settings):
    """`language` and `split` choose among clips that state theirs, and label those that do not."""

    layout: Layout = "auto"
    name: str | None = None  # For the card and the report, of a corpus at a path or a URL.
    language: str | None = None  # One, or several with commas: nl,it.
    split: str | None = None  # Likewise.
    limit: PositiveInt | None = None  # Only the first so many clips.
    columns: ColumnRoles = ColumnRoles()
    fields: Names = ()  # The columns of a list without a header, in order: file,speaker,text.
    ignore: Names = ()  # Files and folders to pass over, by name or by a pattern such as old/*.
    audio_root: str | None = None  # Where relative paths start, if not beside the manifest.
    encoding: str = "utf-8"  # Of manifests and transcripts.
    revision: str | None = None  # Of a dataset on the Hub.

    @field_validator("language", "split", mode="before")
    @classmethod
    def _join_a_list(cls, value: object) -> object:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value

    @field_validator("fields", mode="before")
    @classmethod
    def _take_bars_too(cls, value: object) -> object:
        return value.replace("|", ",") if isinstance(value, str) else value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError("no such encoding; try utf-8 or cp1252") from None
        return value

    @property
    def languages(self) -> list[str]:
        return split_names(self.language or "")

    @property
    def splits(self) -> list[str]:
        return split_names(self.split or "")
