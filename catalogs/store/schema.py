"""The rows of an output, and the one schema that all its shards share."""

import json
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from catalogs.clip import Seconds

FORMAT_VERSION = 2
MODEL, TEXT_ORIGIN = "model", "text_origin"
DUPLICATE_OF = "duplicate_of"

FIXED = pa.schema(
    {
        "id": pa.string(),
        "audio": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
        "text": pa.string(),
        "speaker": pa.string(),
        "language": pa.string(),
        "duration": pa.float64(),
        "sample_rate": pa.int32(),
        "bandwidth": pa.float64(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "guard": pa.string(),
        "source": pa.string(),
    }
)
DROPPED = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "reason": pa.string(),
        "detail": pa.string(),
        "language": pa.string(),
        "duration": pa.float64(),
    }
)

# The columns beyond the fixed ones: name -> "null", "bool", "int64", "float64" or "string".
ColumnTypes = dict[str, str]


@dataclass(frozen=True)
class Kept:
    """A row of `data`."""

    id: str
    audio: bytes  # FLAC
    duration: Seconds
    sample_rate: int
    source: str
    text: str | None = None
    speaker: str | None = None
    language: str = "und"
    split: str = "train"
    bandwidth: float | None = None
    outcome: str = "enhanced"
    reason: str | None = None  # Why the original was kept, as `code` or `code: detail`.
    guard: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)  # Scores, and the source's own.


@dataclass(frozen=True)
class Dropped:
    """A row of `dropped`."""

    id: str
    source: str
    reason: str  # One of a few phrases, to be counted.
    detail: str | None = None
    language: str = "und"
    duration: Seconds | None = None


def is_score(name: str) -> bool:
    return name.endswith(("_before", "_after")) and not name.startswith("source_")


def source_columns(columns: Mapping[str, Any], ours: Container[str]) -> dict[str, Any]:
    """A source's columns, with `source_` put before each name that is one of ours."""
    renamed = {}
    for name, value in columns.items():
        if name in FIXED.names or name in ours or is_score(name):
            name = f"source_{name}"
            while name in columns:
                name = f"source_{name}"
        renamed[name] = value
    return renamed


def folder_name(language: str) -> str:
    return re.sub(r"[^\w-]", "_", language) or "und"


def split_name(split: str) -> str:
    """`datasets` takes only word characters, and reserves `all`."""
    name = re.sub(r"\W", "_", split) or "train"
    return f"{name}_clips" if name.lower() == "all" else name


def types_of(columns: Mapping[str, Any]) -> ColumnTypes:
    return {name: _type_of(value) for name, value in columns.items()}


def _type_of(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return "int64"
    return "float64" if isinstance(value, float) else "string"


def widen(many: Iterable[ColumnTypes]) -> ColumnTypes:
    """The narrowest types that hold all of these."""
    widest: ColumnTypes = {}
    for types in many:
        for name, kind in types.items():
            known = widest.get(name, "null")
            if known in ("null", kind):
                widest[name] = kind
            elif kind != "null":
                widest[name] = "float64" if {known, kind} == {"int64", "float64"} else "string"
    return widest


def build_schema(types: ColumnTypes) -> pa.Schema:
    """Scores come before the source's columns; a column with no value yet is text."""
    names = sorted(types, key=lambda name: (not is_score(name), name))
    others = [(name, pa.type_for_alias(types[name].replace("null", "string"))) for name in names]
    # This is how `datasets` and the Hub's viewer know the struct for audio.
    features = {"info": {"features": {"audio": {"_type": "Audio"}}}}
    return pa.schema([*FIXED, *others], metadata={"huggingface": json.dumps(features)})


def as_stored(value: Any, kind: str) -> Any:
    """In a text column, numbers, lists and mappings are written as JSON."""
    if value is None or isinstance(value, str):
        return value
    if kind == "string":
        return json.dumps(value, ensure_ascii=False, default=str)
    return float(value) if kind == "float64" else value


def column_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    name = {pa.string(): "string", pa.float64(): "float64"}.get(kind, "")
    return pa.array([as_stored(value, name) for value in values], kind)


def audio_name(clip_id: str) -> str:
    return re.sub(r"[^\w-]", "_", clip_id) + ".flac"


def kept_table(rows: Sequence[Kept], schema: pa.Schema) -> pa.Table:
    def cell(row: Kept, name: str) -> Any:
        if name == "audio":
            return {"bytes": row.audio, "path": audio_name(row.id)}
        return getattr(row, name) if name in FIXED.names else row.columns.get(name)

    arrays = [column_array([cell(row, f.name) for row in rows], f.type) for f in schema]
    return pa.Table.from_arrays(arrays, schema=schema)
