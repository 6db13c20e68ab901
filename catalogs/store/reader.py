"""Reading what `clean` wrote."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from catalogs.store.disclosure import own_columns
from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.profile import PROFILE, profile_of
from catalogs.store.run_file import RUN, read_run
from catalogs.store.schema import build_schema, is_score, widen
from catalogs.store.shards import ROW_GROUP, Marker, ShardFile, distrust_files
from catalogs.store.tally import summarise


class CleanedCorpus:
    """An output of `clean`. It reads only the files that `run` lists."""

    def __init__(self, folder: OutputFolder, run: dict[str, Any]) -> None:
        self.folder = folder
        self.run = run

    @cached_property
    def schema(self) -> pa.Schema:
        return build_schema(self.run["columns"])

    @property
    def score_columns(self) -> list[str]:
        return [name for name in self.schema.names if is_score(name)]

    @cached_property
    def source_columns(self) -> list[str]:
        """The columns that are not known to be ours, and so may be personal."""
        ours = own_columns(self.run)
        return [name for name in self.schema.names if name not in ours]

    @property
    def step_columns(self) -> list[str]:
        """The columns that the user's own steps gave."""
        return list(self.run.get("step_columns", ()))

    def shards(self, language: str | None = None, split: str | None = None) -> list[ShardFile]:
        files = (ShardFile(**file) for file in self.run["files"]["data"])
        return [f for f in files if language in (None, f.language) and split in (None, f.split)]

    def table(self, shard: ShardFile, columns: Sequence[str] | None = None) -> pa.Table:
        with self._open(shard) as file:
            return file.read(columns, use_threads=False)

    def rows(
        self, columns: Sequence[str] | None = None, shards: Iterable[ShardFile] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Kept clips. `split` is no column of the files, but may be asked for like one.

        A shard whose audio is read is checked against its digest first.
        """
        stored = None if columns is None else [name for name in columns if name != "split"]
        for shard in self.shards() if shards is None else shards:
            split = {"split": shard.split} if columns is None or "split" in columns else {}
            for row in self._rows(shard, stored, checked=stored is None or "audio" in stored):
                yield row | split

    def audio(self, shard: ShardFile, row: int) -> bytes:
        """The FLAC of one row of a file. Only its row group is read."""
        with self._open(shard) as file:
            for group in range(file.num_row_groups):
                if row < (rows := file.metadata.row_group(group).num_rows):
                    return file.read_row_group(group, ["audio"])["audio"][row]["bytes"].as_py()
                row -= rows
        raise IndexError(row)

    def dropped(self) -> Iterator[dict[str, Any]]:
        for file in self.run["files"]["dropped"]:
            yield from self._rows(ShardFile(**file), checked=True)

    def examples(self) -> Iterator[dict[str, Any]]:
        """The sources and refused takes of a few clips; see `store.examples`."""
        for file in self.run["files"]["examples"]:
            if self.folder.exists(file["path"]):  # A copy may have left the work folder behind.
                yield from self._rows(ShardFile(**file), checked=True)

    def checked_bytes(self, shard: ShardFile) -> bytes:
        """The whole file. Parquet itself does not notice most damage to the audio."""
        with self._naming(shard):
            content = self.folder.read(shard.path)
            if not shard.matches(content):
                raise OSError("its digest is not the one that `clean` recorded.")
        return content

    @contextlib.contextmanager
    def _open(self, shard: ShardFile, checked: bool = False) -> Iterator[pq.ParquetFile]:
        whole = pa.BufferReader(self.checked_bytes(shard)) if checked else None
        with self._naming(shard), whole or self._file(shard) as file:
            parquet = pq.ParquetFile(
                file, page_checksum_verification=not checked, pre_buffer=not self.folder.is_local
            )
            if not checked and not parquet.schema_arrow.equals(self.schema):
                raise OSError("its columns are not those that `clean` recorded.")
            yield parquet

    def _file(self, shard: ShardFile) -> Any:
        """Arrow reads its own files without a call to Python for each column."""
        folder = self.folder
        return pa.OSFile(folder.path(shard.path)) if folder.is_local else folder.open(shard.path)

    @contextlib.contextmanager
    def _naming(self, shard: ShardFile) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise OutputError(
                f"{shard.path} is missing from {self.folder}. Run `speechwash clean` again."
            ) from None
        except (pa.ArrowException, OSError, ValueError) as error:  # As Arrow reports damage.
            distrust_files(self.folder)
            raise OutputError(
                f"Cannot read {shard.path} of {self.folder}: {str(error).strip()}\n"
                "If it is damaged or cut short, run `speechwash clean` again, which mends it."
            ) from error

    def _rows(
        self, shard: ShardFile, columns: Sequence[str] | None = None, checked: bool = False
    ) -> Iterator[dict[str, Any]]:
        with self._open(shard, checked) as file:
            for batch in file.iter_batches(ROW_GROUP, columns=columns):
                yield from batch.to_pylist()


def open_output(location: str | os.PathLike[str]) -> CleanedCorpus:
    """Open a finished output, by path or fsspec URL."""
    folder = OutputFolder(location)
    run = read_run(folder)
    if run is None:
        raise OutputError(
            f"{folder} is not an output of `speechwash clean`: it has no {RUN}, or a damaged one."
        )
    if not run["finished"]:
        raise OutputError(
            f"{folder} is unfinished. Let `speechwash clean` finish, or run it again to resume."
        )
    return CleanedCorpus(folder, run)


def finished_run(
    header: Mapping[str, Any], markers: Sequence[Marker], examples: Sequence[ShardFile] = ()
) -> dict[str, Any]:
    """The run.json of an output that holds exactly these shards."""
    return {
        **header,
        "finished": True,
        **summarise(marker.tally for marker in markers),
        PROFILE: profile_of(marker.notes.get(PROFILE, {}) for marker in markers),
        "columns": widen(marker.columns for marker in markers),
        "files": {
            "data": [asdict(file) for marker in markers for file in marker.data],
            "dropped": [asdict(file) for marker in markers for file in marker.dropped],
            "examples": [asdict(file) for file in examples],
        },
    }
