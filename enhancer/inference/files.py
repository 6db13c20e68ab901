"""Enhancing audio files: long ones as a stream, short ones in batches."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import TypeVar

from catalogs.audio.decode import UnreadableAudio, probe, stream_audio
from catalogs.audio.encode import UnwritableAudio, write_audio
from catalogs.audio.resample import resample, resample_blocks
from catalogs.audio.samples import Waveform
from catalogs.clip import Seconds
from catalogs.sources.mirror import MARK, FilePair
from configs.enhancing import EnhanceSettings
from configs.process.threads import read_ahead
from enhancer.inference.base import Enhancer, FunctionFailed, ModelError
from enhancer.inference.loading import load

T = TypeVar("T")
PathLike = str | os.PathLike[str]

BLOCK_SECONDS = 20.0  # A file of one block is short.
_SHORT_FILES_AT_ONCE = 16
_FILE_FAULTS = (UnreadableAudio, UnwritableAudio, OSError)


@dataclass(frozen=True)
class FileResult:
    pair: FilePair
    seconds: Seconds = 0.0
    problem: str | None = None


def enhance_file(
    model: Enhancer,
    source: PathLike,
    target: PathLike,
    sample_rate: int | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Seconds:
    """One file of any length, in flat memory. `advance` hears of each further share of it."""
    if os.path.exists(target) and os.path.samefile(source, target):  # noqa: PTH110, PTH121
        raise UnwritableAudio(f"{target} is the input itself. Name another output.")
    info = probe(source)
    rate, blocks = stream_audio(source, BLOCK_SECONDS)
    new_rate = sample_rate or rate
    working_rate = max(rate, new_rate)  # A higher rate comes first, so that its band is restored.

    def reported(blocks: Iterable[Waveform]) -> Iterator[Waveform]:
        for block in blocks:
            advance(len(block) / working_rate / info.duration if info.duration else 0.0)
            yield block

    decoded = read_ahead(resample_blocks(blocks, rate, working_rate))
    enhanced = reported(model.enhance_blocks(decoded, working_rate))
    result = resample_blocks(enhanced, working_rate, new_rate)
    return write_audio(target, result, new_rate, info.bits, MARK) / new_rate


def enhance_files(
    pairs: Sequence[FilePair],
    settings: EnhanceSettings,
    advance: Callable[[float], None] = lambda size: None,
) -> list[FileResult]:
    """A result for each pair, in no set order. `advance` hears of bytes of input within a file.

    Short files are decoded and written on other threads while the model works.
    """
    model = _load_once(
        settings.model,
        settings.device,
        settings.exit_layer,
        settings.look_ahead,
        settings.precision,
    )
    results: list[FileResult] = []
    writes: list[Future[FileResult]] = []
    with ThreadPoolExecutor(1) as writer:
        for batch in read_ahead(_batches(_read(pair, settings.sample_rate) for pair in pairs)):
            results += [item for item in batch if isinstance(item, FileResult)]
            short = [item for item in batch if isinstance(item, _ShortFile)]
            try:
                enhanced = model.enhance_many([(file.waveform, file.rate) for file in short])
            except FunctionFailed as error:
                raise ModelError(f"On {short[error.index].pair.source}, {error}") from error
            results += [write.result() for write in writes]
            writes = [
                writer.submit(*job) for job in zip((f.write for f in short), enhanced, strict=True)
            ]
            long = (item for item in batch if isinstance(item, FilePair))
            results += [_stream(model, pair, settings.sample_rate, advance) for pair in long]
    return results + [write.result() for write in writes]


_load_once = lru_cache(maxsize=1)(load)


@dataclass(frozen=True)
class _ShortFile:
    pair: FilePair
    waveform: Waveform
    rate: int  # At which it is enhanced.
    new_rate: int
    bits: int

    def write(self, enhanced: Waveform) -> FileResult:
        result = resample(enhanced, self.rate, self.new_rate)
        try:
            samples = write_audio(self.pair.target, result, self.new_rate, self.bits, MARK)
        except _FILE_FAULTS as error:
            return _failure(self.pair, error)
        return FileResult(self.pair, samples / self.new_rate)


def _read(pair: FilePair, sample_rate: int | None) -> _ShortFile | FilePair | FileResult:
    """The file itself if it is short, the pair again if it is long, or why it is neither."""
    if pair.refusal:
        return FileResult(pair, problem=pair.refusal)
    try:
        info = probe(pair.source)
        if (info.duration or 0) > BLOCK_SECONDS:
            return pair
        rate, blocks = stream_audio(pair.source, BLOCK_SECONDS)
        waveform, *more = islice(blocks, 2)
    except _FILE_FAULTS as error:
        return _failure(pair, error)
    if more:
        return pair
    new_rate = sample_rate or rate
    working_rate = max(rate, new_rate)
    waveform = resample(waveform, rate, working_rate)
    return _ShortFile(pair, waveform, working_rate, new_rate, info.bits)


def _stream(
    model: Enhancer, pair: FilePair, sample_rate: int | None, advance: Callable[[float], None]
) -> FileResult:
    try:
        seconds = enhance_file(
            model, pair.source, pair.target, sample_rate, lambda share: advance(share * pair.size)
        )
    except FunctionFailed as error:
        raise ModelError(f"On {pair.source}, {error}") from error
    except _FILE_FAULTS as error:
        return _failure(pair, error)
    return FileResult(pair, seconds)


def _failure(pair: FilePair, error: Exception) -> FileResult:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
        raise error  # The next file would fare no better.
    problem = error.reason if isinstance(error, UnreadableAudio) else str(error).rstrip(".")
    return FileResult(pair, problem=problem)


def _batches(items: Iterator[T]) -> Iterator[list[T]]:
    for first in items:
        yield list(chain([first], islice(items, _SHORT_FILES_AT_ONCE - 1)))
