"""From an output of `clean` to the files that a TTS trainer reads."""

import hashlib
import io
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import soundfile

from catalogs.audio.encode import fit_full_scale, flac_bytes, to_pcm16, wav_bytes
from catalogs.audio.resample import resample
from catalogs.exports.destination import building
from catalogs.exports.errors import ExportError
from catalogs.exports.layouts import (
    SPOKEN,
    AudioFile,
    AudioFolder,
    Contents,
    Layout,
    Lhotse,
    LjSpeech,
    Row,
)
from catalogs.exports.nemo import Nemo
from catalogs.exports.piper import Piper
from catalogs.selection.clips import Selection, select, table_for
from catalogs.selection.conditions import identifier
from catalogs.selection.errors import check_known
from catalogs.selection.pieces import read_pieces
from catalogs.selection.rules import has_own
from catalogs.selection.table import table_names
from catalogs.store.disclosure import shown_row
from catalogs.store.ledger import digest_of
from catalogs.store.reader import CleanedCorpus, open_output
from configs.exporting import ExportSettings
from configs.process.limits import usable_cores

LAYOUTS: dict[str, type[Layout]] = {
    "nemo": Nemo,
    "lhotse": Lhotse,
    "ljspeech": LjSpeech,
    "piper": Piper,
    "audiofolder": AudioFolder,
}
_MOST_THREADS = 8  # libsndfile and soxr release the GIL.


@dataclass(frozen=True)
class Export:
    """What was written."""

    selection: Selection
    notes: list[str]


def export(
    out: str | os.PathLike[str],
    dest: str | os.PathLike[str],
    settings: ExportSettings,
    on_progress: Callable[[float, float], None] = lambda done, total: None,
) -> Export:
    """Write the selected clips. Progress is in seconds of audio."""
    corpus = open_output(out)
    root = _destination_root(corpus, dest)
    selection, contents = plan_export(corpus, settings)
    request = _request(corpus, settings)
    threads = min(_MOST_THREADS, usable_cores())
    with building(root, request, settings.overwrite) as to, ThreadPoolExecutor(threads) as pool:
        selection.remember_splits()
        layout = LAYOUTS[settings.format](to, contents)
        writing: deque[tuple[Row, Future[AudioFile]]] = deque()
        done = 0.0

        def index_all_but(count: int) -> None:
            nonlocal done
            while len(writing) > count:
                row, written = writing.popleft()
                audio = written.result()
                to.log_audio(audio.name, audio.digest)
                layout.add(row, audio)
                done += row["duration"]
                on_progress(done, selection.seconds)

        for row in _rows(selection):
            name = to.reserve_audio(layout.audio_folder(row), row["id"], layout.suffix)
            job = (row["audio"]["bytes"], to.staging, name, settings.sample_rate)
            writing.append((row, pool.submit(_write, *job)))
            index_all_but(4 * threads)
        index_all_but(0)
        layout.finish()
    return Export(selection, layout.notes())


def plan_export(corpus: CleanedCorpus, settings: ExportSettings) -> tuple[Selection, Contents]:
    """What would be written."""
    names, kind = table_names(corpus), LAYOUTS[settings.format]
    check_known("column", settings.columns, names)
    carried = _carried_columns(corpus, settings)
    watched = carried if kind.minds_gaps else []
    columns = ["sample_rate", *["text"] * kind.needs_text, *(names[name] for name in watched)]
    with table_for(corpus, settings, columns) as table:
        selection = select(table, settings, kind.needs_text)

        def distinct(sql: str) -> set[Any]:
            return set(table.query(f"SELECT DISTINCT {sql} FROM selected")[0].to_pylist())

        contents = Contents(
            selection.clips,
            distinct("speaker"),
            {piece.language for piece in selection.pieces},
            set(selection.splits),
            {settings.sample_rate} if settings.sample_rate else distinct("sample_rate"),
            carried,
            settings.columns,
            {name for name in watched if True in distinct(f"{identifier(names[name])} IS NULL")},
            has_own(corpus, SPOKEN),
        )
    return selection, contents


def _rows(selection: Selection) -> Iterator[Row]:
    for piece, table in read_pieces(selection.corpus, selection.pieces):
        for row in table.to_pylist():
            yield shown_row(row) | {"split": piece.split}


def _request(corpus: CleanedCorpus, settings: ExportSettings) -> dict[str, Any]:
    """An export is shared, so its log holds digests of the output's path and of the condition."""
    asked = settings.model_dump(mode="json", exclude={"overwrite"})
    where = settings.where and digest_of([ascii(settings.where)])
    return {"of": digest_of([ascii(corpus.folder.location)]), **asked, "where": where}


def _destination_root(corpus: CleanedCorpus, dest: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(dest):
        raise ExportError(f"An export goes to a local folder, not to {dest}.")
    root = Path(dest).expanduser().resolve()
    if corpus.folder.is_local and root.is_relative_to(Path(corpus.folder.location).resolve()):
        raise ExportError(f"{dest} is inside the output of `clean`. Name a folder outside it.")
    return root


def _carried_columns(corpus: CleanedCorpus, settings: ExportSettings) -> list[str]:
    """The source's other columns may be personal, so they go along only when named."""
    ours = [name for name in corpus.schema.names if name not in corpus.source_columns]
    useful = [
        name for name in ours if name in ("outcome", "text_origin") or name.endswith("_after")
    ]
    return list(dict.fromkeys([*useful, *corpus.step_columns, *settings.columns]))


def _write(flac: bytes, folder: Path, name: str, rate: int | None) -> AudioFile:
    # Encoded in memory: libsndfile syncs each file that it closes, and hides a full disk's errno.
    content, samples, rate = _encode(flac, name.endswith(".flac"), rate)
    (folder / name).write_bytes(content)
    return AudioFile(name, samples, rate, hashlib.sha256(content).hexdigest())


def _encode(flac: bytes, as_flac: bool, rate: int | None) -> tuple[bytes, int, int]:
    """The file's content, its number of samples and its rate."""
    with soundfile.SoundFile(io.BytesIO(flac)) as stored:
        rate = rate or stored.samplerate
        if rate == stored.samplerate and as_flac:
            return flac, stored.frames, rate
        if rate == stored.samplerate and stored.subtype == "PCM_16":
            return wav_bytes(stored.read(dtype="int16"), rate), stored.frames, rate
        waveform = fit_full_scale(resample(stored.read(dtype="float32"), stored.samplerate, rate))
    content = flac_bytes(waveform, rate) if as_flac else wav_bytes(to_pcm16(waveform), rate)
    return content, len(waveform), rate
