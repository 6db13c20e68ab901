"""Parquet files, with the audio inside them as the Hub stores it, or beside them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.audio.parquet_rows import is_damage
from catalogs.audio.storage import is_url, parquet_member, without_secrets
from catalogs.clip import AudioRef, Clip
from catalogs.sources.formats.folders import with_texts_beside
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import SAMPLED_PATHS, AudioPaths, is_audio, without_suffix
from catalogs.sources.tables.roles import Roles, check_roles, find_roles
from catalogs.sources.tables.rows import Row, RowReader
from catalogs.sources.tables.text_column import as_lines, check_text
from catalogs.sources.tables.times import check_times

_ROWS_PER_BATCH = 1024
_MOST_VALUES_A_ROW = 256  # Longer lists are features or tokens of the uncleaned audio.


def read_parquet(listing: Listing) -> Iterator[Clip]:
    """Reads every column but the audio's bytes."""
    with _open(listing) as file:
        column, embedded = _audio_column(listing, file)
        listing = listing.with_roles(audio=column)
        roles = find_roles(file.schema_arrow.names, listing.settings.columns, embedded)
        rows = _rows(file, column, roles.get("text"))
        head = list(islice(rows, SAMPLED_PATHS))
        check_text(listing, roles, head, as_lines(head))
        if embedded:
            yield from _embedded_clips(listing, column, chain(head, rows))
            return
        check_times(listing, roles, head, as_lines(head))
        sample = [path for row in head if (path := _stated_path(row[column]))]
        reader = RowReader(listing, AudioPaths(listing, sample))
        clips = (reader.clip(row, f"row={index}") for index, row in enumerate(chain(head, rows)))
        is_complete = "text" in roles or is_url(listing.path)
        yield from clips if is_complete else with_texts_beside(clips, listing.settings)


def _embedded_clips(listing: Listing, column: str, rows: Iterator[Row]) -> Iterator[Clip]:
    reader = RowReader(listing, AudioPaths(listing))
    for index, row in enumerate(rows):
        # The stated path is often absolute, on the machine of whoever made the file.
        name = without_secrets(_stated_path(row[column])).replace("\\", "/").rpartition("/")[2]
        inside = (
            AudioRef(listing.path, member=parquet_member(column, index)),
            f"{listing.label}/{name or index}",
            without_suffix(name) or f"{without_suffix(listing.label)}-{index}",
        )
        yield reader.clip(row, f"row={index}", inside)


def parquet_roles(listing: Listing) -> Roles:
    """Raises `SourceError` if the file holds no audio column."""
    with _open(listing) as file:
        column, embedded = _audio_column(listing, file)
        chosen = listing.with_roles(audio=column).settings.columns
        return find_roles(file.schema_arrow.names, chosen, embedded)


def names_audio(listing: Listing) -> bool:
    """Whether any column of the first row holds the name of an audio file."""
    with _open(listing) as file:
        return any(is_audio(_stated_path(cell)) for cell in next(_rows(file, ""), {}).values())


@contextmanager
def _open(listing: Listing) -> Iterator[pq.ParquetFile]:
    try:
        with listing.open() as file:
            yield pq.ParquetFile(file)
    except Exception as error:
        if not is_damage(error):
            raise
        cause = " ".join(str(error).split())
        raise SourceError(f"{listing.label} is damaged, or is not Parquet: {cause}") from None


def _audio_column(listing: Listing, file: pq.ParquetFile) -> tuple[str, bool]:
    """Its name, and whether it holds the audio itself."""
    schema = file.schema_arrow
    chosen = listing.settings.columns
    text = find_roles(schema.names, chosen).get("text")
    holders = [field.name for field in schema if _holds_audio(field.type) and field.name != text]
    if holders and not chosen.audio:
        named = find_roles(holders, chosen).get("audio")
        if not named and len(holders) > 1:
            raise SourceError(
                f"{listing.label} has audio in {' and '.join(holders)}. "
                "Choose one: --set source.columns.audio=NAME."
            )
        listing = listing.with_roles(audio=named or holders[0])
    check_roles(listing, schema.names)
    column = find_roles(schema.names, listing.settings.columns)["audio"]
    return column, column in holders and not _is_all_null(file, f"{column}.bytes")


def _holds_audio(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        names = {field.name for field in kind}
        return "bytes" in names or {"array", "sampling_rate"} <= names
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _chunks(file: pq.ParquetFile, groups: int) -> Iterator[pq.ColumnChunkMetaData]:
    for group in map(file.metadata.row_group, range(min(groups, file.num_row_groups))):
        yield from map(group.column, range(group.num_columns))


def _is_all_null(file: pq.ParquetFile, leaf: str) -> bool:
    chunks = [c for c in _chunks(file, file.num_row_groups) if c.path_in_schema == leaf]
    return bool(chunks) and all(
        chunk.physical_type != "BYTE_ARRAY"
        or (chunk.statistics is not None and chunk.statistics.null_count == chunk.num_values)
        for chunk in chunks
    )


def _rows(file: pq.ParquetFile, audio_column: str, text_column: str | None = None) -> Iterator[Row]:
    if not file.metadata.num_rows:
        return
    most_values = _MOST_VALUES_A_ROW * file.metadata.row_group(0).num_rows
    heavy = {c.path_in_schema.split(".")[0] for c in _chunks(file, 1) if c.num_values > most_values}
    columns = []
    for field in file.schema_arrow:
        if field.name == text_column or not (_holds_audio(field.type) or field.name in heavy):
            columns.append(field.name)
        elif field.name == audio_column and "path" in getattr(field.type, "names", ()):
            columns.append(f"{audio_column}.path")
    labels = _class_labels(file.schema_arrow)
    for batch in file.iter_batches(_ROWS_PER_BATCH, columns=columns, use_threads=False):
        for row in batch.to_pylist():
            row.setdefault(audio_column, None)
            if text_column and isinstance(row[text_column], bytes):
                row[text_column] = _decoded(row[text_column])
            for name, names in labels.items():
                if isinstance(index := row.get(name), int):
                    row[name] = names[index] if 0 <= index < len(names) else None
            yield row


def _decoded(text: bytes) -> str:
    """Some writers leave out the mark that makes a column of bytes one of strings."""
    try:
        return text.decode()
    except UnicodeError:
        raise SourceError(f"The text {text[:40]!r} in a Parquet file is not UTF-8.") from None


def _class_labels(schema: pa.Schema) -> dict[str, list[str]]:
    """`datasets` stores a label as a number, and the names in the file's metadata."""
    notes = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    return {
        name: feature["names"]
        for name, feature in (notes.get("info", {}).get("features") or {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }


def _stated_path(value: object) -> str:
    path = value.get("path") if isinstance(value, dict) else value
    return path if isinstance(path, str) else ""
