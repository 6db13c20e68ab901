"""From an output of `clean` to the files that a TTS trainer reads."""

import hashlib
import io
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import soundfile

from catalogs.audio.encode import fit_full_scale, flac_bytes, to_pcm16, wav_bytes
from catalogs.audio.resample import resample
from catalogs.exports.destination import building
from catalogs.exports.errors import ExportError
from catalogs.exports.layouts import AudioFile, AudioFolder, Layout, Lhotse, LjSpeech
from catalogs.exports.nemo import Nemo
from catalogs.exports.piper import Piper
from catalogs.selection.clips import Row, Selection, select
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
    """Write the clips that pass the filters. Progress is in seconds of audio."""
    corpus = open_output(out)
    root = _destination_root(corpus, dest)
    kind = LAYOUTS[settings.format]
    selection = select(corpus, settings, kind.needs_text)
    origin = digest_of([ascii(corpus.folder.location)])  # An export is shared: it holds no path.
    request = {"of": origin, **settings.model_dump(mode="json", exclude={"overwrite"})}
    threads = min(_MOST_THREADS, usable_cores())
    with building(root, request, settings.overwrite) as to, ThreadPoolExecutor(threads) as pool:
        layout = kind(to, selection, _carried_columns(corpus, settings))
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

        for row in corpus.rows(shards=selection.shards):
            if selection.objection(row) is None:
                row = shown_row(row)
                name = to.reserve_audio(layout.audio_folder(row), row["id"], layout.suffix)
                job = (row["audio"]["bytes"], to.staging, name, settings.sample_rate)
                writing.append((row, pool.submit(_write, *job)))
                index_all_but(4 * threads)
        index_all_but(0)
        layout.finish()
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
