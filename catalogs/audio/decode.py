"""Any audio to mono float32, whole or in blocks."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import cast

import numpy as np

from catalogs.audio.containers import open_audio_bytes
from catalogs.audio.downmix import Downmix
from catalogs.audio.recording import (
    AUDIO_SUFFIXES,
    EMPTY,
    SEEK_FROM,
    TRUNCATED,
    AudioInfo,
    Recording,
    UnreadableAudio,
)
from catalogs.audio.samples import (
    HIGHEST_RATE,
    LARGEST_SAMPLE,
    LOWEST_RATE,
    Frames,
    Waveform,
    join,
    reblock,
    to_samples,
)
from catalogs.audio.sndfile import open_sndfile
from catalogs.audio.storage import file_version, without_tail
from catalogs.clip import LONGEST_CLIP, AudioRef, Seconds

__all__ = ["AUDIO_SUFFIXES", "AudioInfo", "UnreadableAudio", "probe", "read_audio", "stream_audio"]

Audio = AudioRef | str | os.PathLike[str] | bytes

MOST_CHANNELS = 32
LONGEST_RECORDING: Seconds = 24 * 3600
SPAN_TOLERANCE: Seconds = 0.1  # How far a span may overshoot its recording: manifests round.
_LONGEST_CUT_READ: Seconds = 2 * LONGEST_CLIP  # A cut that is sped up reads more than it lasts.
_HELD_VALUES = 1 << 23  # Longer multichannel audio is decoded twice rather than held.

# The last file that a span was read from: finding a place in an MP3 afresh means scanning it.
_kept_open: dict[object, tuple[Recording, ExitStack]] = {}


def probe(audio: Audio) -> AudioInfo:
    """Rate, channels and the stated duration of the span, from the header alone."""
    ref = _as_ref(audio)
    with _open(audio) as recording:
        info = recording.info
    if ref.duration is not None or info.duration is None:
        return replace(info, duration=ref.duration)
    return replace(info, duration=max(0.0, info.duration - ref.offset))


def measure_duration(audio: AudioRef, enough: Seconds) -> Seconds | None:
    """From the offset to the end, even where the header is wrong. Past `enough`, it may be less."""
    with _open(audio) as recording:
        seconds = recording.measure(audio.offset + enough)
    return None if seconds is None else max(0.0, seconds - audio.offset)


def read_audio(audio: Audio, longest: Seconds = LONGEST_RECORDING) -> tuple[Waveform, int]:
    """The waveform and its rate. Audio of more than `longest` seconds is refused, not held."""
    rate, blocks = _start(audio, longest)
    return join(blocks), rate


def stream_audio(audio: Audio, block_seconds: Seconds = 10.0) -> tuple[int, Iterator[Waveform]]:
    """The rate, and the samples of `read_audio` in flat memory.

    Damage that the header does not show raises `UnreadableAudio` from the iterator.
    """
    rate, blocks = _start(audio, LONGEST_RECORDING)
    return rate, reblock(blocks, max(1, to_samples(block_seconds, rate)))


def _channels(span: AudioRef) -> tuple[np.ndarray, int]:
    info = probe(span)
    channels = (replace(span, channel=channel) for channel in range(info.channels))
    return np.stack([read_audio(one, _LONGEST_CUT_READ)[0] for one in channels]), info.rate


def _start(audio: Audio, longest: Seconds) -> tuple[int, Iterator[Waveform]]:
    steps = _rate_then_blocks(audio, longest)
    return cast(int, next(steps)), cast(Iterator[Waveform], steps)


def _rate_then_blocks(audio: Audio, longest: Seconds) -> Iterator[int | Waveform]:
    """One generator for both, so that the file is closed even if no block is ever asked for."""
    ref = _as_ref(audio)
    with _open(audio) as recording:
        info = recording.info
        _check_limits(ref, recording, longest)
        yield info.rate
        frames = _span(ref, recording, longest)
        if info.channels == 1 or ref.channel is not None:
            yield from (np.ascontiguousarray(block[:, 0]) for block in frames)
            return
        held: list[Frames] = []
        downmix = Downmix(_holding(frames, held), info.rate, info.channels)
    if held:
        yield from downmix.mix(held)
    else:
        with _open(audio) as recording:
            yield from downmix.mix(_span(ref, recording, longest))


def _holding(frames: Iterator[Frames], held: list[Frames]) -> Iterator[Frames]:
    """Pass frames on, leaving all of them in `held` or, if they are many, none."""
    values = 0
    for block in frames:
        values += block.size
        held.append(block)
        if values > _HELD_VALUES:
            held.clear()
        yield block


def _span(ref: AudioRef, recording: Recording, longest: Seconds) -> Iterator[Frames]:
    rate = recording.info.rate
    wanted = None if ref.duration is None else to_samples(ref.duration, rate)
    count = 0
    for block in recording.frames(to_samples(ref.offset, rate), wanted):
        block = block if wanted is None else block[: wanted - count]
        block = block if ref.channel is None else block[:, ref.channel, None]
        count += len(block)
        if count > longest * rate:
            raise _too_long(longest)
        peak = np.abs(block).max(initial=0)
        if not np.isfinite(peak):
            raise UnreadableAudio("non-finite samples")
        if peak > LARGEST_SAMPLE:
            raise UnreadableAudio("samples far beyond full scale")
        yield block
    if (ref.offset and not count) or (wanted and wanted - count > SPAN_TOLERANCE * rate):
        raise UnreadableAudio("span lies past the end of the recording")
    if not count:
        raise UnreadableAudio(EMPTY)
    if wanted is None and count < (ref.at_least - ref.offset) * rate:
        raise UnreadableAudio(TRUNCATED)


def _check_limits(ref: AudioRef, recording: Recording, longest: Seconds) -> None:
    info = recording.info
    if not LOWEST_RATE <= info.rate <= HIGHEST_RATE:
        raise UnreadableAudio("sample rate outside 8 to 192 kHz")
    if info.channels > MOST_CHANNELS:
        raise UnreadableAudio(f"more than {MOST_CHANNELS} channels")
    if ref.channel is not None and not 0 <= ref.channel < info.channels:
        raise UnreadableAudio("no such channel")
    if not 0 <= ref.offset <= LONGEST_RECORDING or not (ref.duration or 0) >= 0:
        raise UnreadableAudio("offset or duration out of range")
    if ref.duration is not None:
        if ref.duration > longest:
            raise _too_long(longest)
    elif recording.is_surely_longer(ref.offset + longest):
        raise _too_long(longest)


def _too_long(longest: Seconds) -> UnreadableAudio:
    for unit, seconds in (("hours", 3600), ("minutes", 60)):
        if longest >= 2 * seconds:
            return UnreadableAudio(f"longer than {longest / seconds:g} {unit}")
    return UnreadableAudio(f"longer than {longest:g} seconds")


def _as_ref(audio: Audio) -> AudioRef:
    if isinstance(audio, AudioRef):
        return audio
    return AudioRef("the audio" if isinstance(audio, bytes) else os.fspath(audio))


@contextmanager
def _open(audio: Audio) -> Iterator[Recording]:
    ref = _as_ref(audio)
    key = None
    if ref.offset >= SEEK_FROM:
        key = (ref.path, ref.member, file_version(ref.path), os.getpid())
    try:
        kept = _kept_open.pop(key, None)
        recording, closer = kept or _open_anew(audio, ref)
        with closer:
            yield recording
            if key and recording.seeks_again:
                with suppress(KeyError):
                    _kept_open.popitem()[1][1].close()
                _kept_open[key] = recording, closer.pop_all()
    except UnreadableAudio as error:
        raise UnreadableAudio(error.reason, without_tail(ref.path)) from error.__cause__


def _open_anew(audio: Audio, ref: AudioRef) -> tuple[Recording, ExitStack]:
    with ExitStack() as closer:
        file = io.BytesIO(audio) if isinstance(audio, bytes) else open_audio_bytes(ref, _channels)
        closer.enter_context(file)
        recording: Recording | None = open_sndfile(file)
        if recording is None:
            from catalogs.audio.ffmpeg import FfmpegRecording

            recording = FfmpegRecording(file, ref.member or without_tail(ref.path))
        closer.callback(recording.close)
        return recording, closer.pop_all()
