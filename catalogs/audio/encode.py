"""Waveforms to files and bytes: scaled down rather than clipped, and whole or not at all."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from catalogs.atomic import partial_name, replacing
from catalogs.audio.samples import Waveform
from configs.errors import SpeechwashError

_LOSSLESS = {
    **dict.fromkeys((".wav", ".wave"), "WAV"),
    **dict.fromkeys((".aif", ".aiff", ".aifc"), "AIFF"),
    **{".flac": "FLAC", ".au": "AU", ".caf": "CAF", ".w64": "W64", ".rf64": "RF64", ".sph": "NIST"},
}
_WITHOUT_TAGS = ("AU", "W64", "NIST")
_LARGEST_WAV = (1 << 32) - (1 << 16)
_QUIET_PEAK = 1 / 32  # Below -30 dBFS, 16 bits would add audible noise once the level is raised.
_LOSSY_PEAK = 0.89  # Lossy codecs overshoot.
_SAMPLES_PER_WRITE = 1 << 16
_SPOOL_BYTES = 16 << 20


class UnwritableAudio(SpeechwashError):
    """The samples, or the kind of file asked for, cannot be written."""


class _Level:
    """What must be known of all the samples before the first is written."""

    def __init__(self, least_bits: int = 16) -> None:
        self._least_bits = least_bits
        self.samples = 0
        self.peak = 0.0
        self._fits_16_bits = True

    def add(self, block: Waveform) -> None:
        if not len(block):
            return
        peak = float(np.abs(block).max())
        if not np.isfinite(peak):
            raise UnwritableAudio("Cannot write audio with non-finite samples.")
        self.samples += len(block)
        self.peak = max(self.peak, peak)
        if self.peak < _QUIET_PEAK and self._fits_16_bits:
            steps = block * (1 << 15)
            self._fits_16_bits = np.array_equal(steps, np.rint(steps))

    def gain(self, ceiling: float = 1.0) -> float:
        if not self.samples:
            raise UnwritableAudio("Cannot write audio that has no samples.")
        return ceiling / self.peak if self.peak > ceiling else 1.0

    @property
    def bits(self) -> int:
        is_quiet = self.peak < _QUIET_PEAK and not self._fits_16_bits
        return 24 if self._least_bits > 16 or is_quiet else 16


def fit_full_scale(waveform: Waveform) -> Waveform:
    """The waveform as it will be stored: scaled down if it passes full scale."""
    level = _Level()
    level.add(waveform)
    return waveform * np.float32(level.gain()) if level.peak > 1 else waveform


def to_pcm16(waveform: Waveform) -> np.ndarray:
    """Rounded. libsndfile truncates when it reads 24 bits as 16."""
    return np.clip(np.rint(waveform * (1 << 15)), -(1 << 15), (1 << 15) - 1).astype(np.int16)


def wav_bytes(samples: np.ndarray, rate: int, subtype: str = "PCM_16") -> bytes:
    """The samples as they are, with no scaling."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format="WAV")
    return file.getvalue()


def flac_bytes(waveform: Waveform, rate: int) -> bytes:
    """16-bit FLAC, which returns 16-bit input exactly; 24-bit for very quiet audio."""
    level = _Level()
    level.add(waveform)
    buffer = io.BytesIO()
    _write_lossless(buffer, "FLAC", [waveform], rate, level)
    return buffer.getvalue()


def write_audio(
    path: str | os.PathLike[str],
    blocks: Iterable[Waveform] | Waveform,
    rate: int,
    bits: int = 16,
    comment: str = "",
) -> int:
    """Write in the format that the suffix names, in flat memory. Returns the number of samples.

    More than 16 `bits` gives 24. The `comment` goes into the tags, where the format has any.
    """
    path = Path(path)
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name())  # No suffix: it must not pass for audio.
    level = _Level(bits)
    # The gain depends on the last sample, so all of them wait in a nameless file.
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(path.parent)) as spool:
        for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
            level.add(block)
            spool.write(np.ascontiguousarray(block, np.float32).data)
        try:
            with replacing(path, partial, sync=False), _WatchedFile(partial, "w+") as file:
                _write(file, path.suffix.lower(), _replay(spool), rate, level, comment)
        except soundfile.LibsndfileError as error:
            raise UnwritableAudio(f"Cannot write {path}: {error.error_string}") from error
    return level.samples


class _WatchedFile(io.FileIO):
    """Raises a failed write on closing: encoders swallow those of their last frames."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while len(rest) and not self._failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return len(data)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in _LOSSLESS:
        from catalogs.audio.lossy import CODECS

        if path.suffix.lower() not in CODECS:
            raise UnwritableAudio(f"'{path.name}' names no audio format. End it in .wav or .flac.")


def _replay(spool: IO[bytes]) -> Iterator[Waveform]:
    spool.seek(0)
    while data := spool.read(4 * _SAMPLES_PER_WRITE):
        yield np.frombuffer(data, np.float32)


def _write(
    file: IO[bytes], suffix: str, blocks: Iterable[Waveform], rate: int, level: _Level, comment: str
) -> None:
    if suffix in _LOSSLESS:
        _write_lossless(file, _LOSSLESS[suffix], blocks, rate, level, comment)
    else:
        from catalogs.audio.lossy import write_lossy

        gain = np.float32(level.gain(_LOSSY_PEAK))
        write_lossy(file, suffix, (block * gain for block in blocks), rate, comment)


def _write_lossless(
    file: IO[bytes],
    kind: str,
    blocks: Iterable[Waveform],
    rate: int,
    level: _Level,
    comment: str = "",
) -> None:
    bits = level.bits
    if kind == "WAV" and level.samples * bits // 8 > _LARGEST_WAV:
        kind = "RF64"
    full_scale = 1 << (bits - 1)
    gain = np.float32(level.gain() * full_scale)
    with soundfile.SoundFile(file, "w", rate, 1, f"PCM_{bits}", format=kind) as sound:
        if comment and kind not in _WITHOUT_TAGS:
            sound.comment = comment
        for block in blocks:
            # Rounded here because libsndfile's formats differ in how they scale and round.
            steps = np.clip(np.rint(block * gain), -full_scale, full_scale - 1)
            sound.write(steps.astype(np.int32) << (32 - bits))
