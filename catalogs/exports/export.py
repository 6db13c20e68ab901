"""From an output of `clean` to the files that a TTS trainer reads."""

import io
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import soundfile

from catalogs.audio.encode import fit_full_scale, flac_bytes, wav_bytes
from catalogs.audio.resample import resample
from catalogs.exports.destination import Destination
from catalogs.exports.layouts import LAYOUTS, AudioFile
from catalogs.selection.clips import ExportError, Row, Selection, select
from catalogs.store.ledger import digest_of
from catalogs.store.reader import CleanedCorpus, open_output
from configs.exporting import ExportSettings
from configs.process.limits import usable_cores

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
    """Write the clips that pass the filters. Progress is in seconds of audio."""
    corpus = open_output(out)
    root = _destination_root(corpus, dest)
    kind = LAYOUTS[settings.format]
    selection = select(corpus, settings, kind.needs_text)
    origin = digest_of([ascii(corpus.folder.location)])  # An export is shared: it holds no path.
    request = {"of": origin, **settings.model_dump(mode="json", exclude={"overwrite"})}
    threads = min(_MOST_THREADS, usable_cores())
    with Destination(root, request, settings.overwrite) as to, ThreadPoolExecutor(threads) as pool:
        layout = kind(to, selection, _carried_columns(corpus, settings))
        writing: deque[tuple[Row, Future[AudioFile]]] = deque()
        done = 0.0

        def index_all_but(count: int) -> None:
            nonlocal done
            while len(writing) > count:
                row, audio = writing.popleft()
                layout.add(row, audio.result())
                done += row["duration"]
                on_progress(done, selection.seconds)

        for row in corpus.rows(shards=selection.shards):
            if selection.objection(row) is None:
                name = to.reserve_audio(layout.audio_folder(row), row["id"], layout.suffix)
                flac = row["audio"]["bytes"]
                writing.append((row, pool.submit(_write, flac, root, name, settings.sample_rate)))
                index_all_but(4 * threads)
        index_all_but(0)
    return Export(selection, layout.notes() + _reverted_note(selection))


def _reverted_note(selection: Selection) -> list[str]:
    if not selection.reverted or selection.settings.outcome:
        return []
    return [
        f"The guard left {selection.reverted:,} of them unenhanced. "
        "--outcome enhanced leaves those out."
    ]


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
    return list(dict.fromkeys([*useful, *settings.columns]))


def _write(flac: bytes, root: Path, name: str, rate: int | None) -> AudioFile:
    with soundfile.SoundFile(io.BytesIO(flac)) as stored:
        rate, as_flac = rate or stored.samplerate, name.endswith(".flac")
        if as_flac and rate == stored.samplerate:
            (root / name).write_bytes(flac)
            return AudioFile(name, stored.frames, rate)
        if rate == stored.samplerate:
            waveform = stored.read(dtype="int16")
        else:
            waveform = fit_full_scale(
                resample(stored.read(dtype="float32"), stored.samplerate, rate)
            )
    # Encoded in memory: libsndfile syncs each file that it closes, and hides a full disk's errno.
    (root / name).write_bytes(flac_bytes(waveform, rate) if as_flac else wav_bytes(waveform, rate))
    return AudioFile(name, len(waveform), rate)
