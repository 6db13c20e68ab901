"""Writing lossy formats, through PyAV."""

from collections.abc import Iterable
from fractions import Fraction
from typing import IO, cast

import av
import soundfile

from catalogs.audio.resample import resample_blocks
from catalogs.audio.samples import Waveform

# Suffix: container and codec.
CODECS = {
    ".mp3": ("mp3", "libmp3lame"),
    ".opus": ("ogg", "libopus"),
    ".aac": ("adts", "aac"),
    ".wma": ("asf", "wmav2"),
    ".g722": ("g722", "g722"),
    ".webm": ("webm", "libopus"),
    ".mov": ("mov", "aac"),
    **dict.fromkeys((".m4a", ".m4b", ".mp4"), ("mp4", "aac")),
    **dict.fromkeys((".mka", ".mkv"), ("matroska", "flac")),
    **dict.fromkeys((".ogg", ".oga"), ("ogg", "vorbis")),
}
_RATES = {"g722": [16_000], "wmav2": [8_000, 16_000, 22_050, 32_000, 44_100, 48_000]}
_BITS_PER_SAMPLE = 4
_HIGHEST_BIT_RATE = 160_000


def write_lossy(
    file: IO[bytes], suffix: str, blocks: Iterable[Waveform], rate: int, comment: str
) -> None:
    """At `rate`, or at the next one above that the codec has."""
    kind, codec = CODECS[suffix]
    if codec == "vorbis":
        _write_vorbis(file, blocks, rate, comment)
        return
    rates = sorted(_RATES.get(codec) or av.Codec(codec, "w").audio_rates or [rate])
    new_rate = next((allowed for allowed in rates if allowed >= rate), rates[-1])
    with av.open(file, "w", kind) as container:
        if comment:
            container.metadata["comment"] = comment
        stream = cast(av.AudioStream, container.add_stream(codec, new_rate, layout="mono"))
        stream.codec_context.bit_rate = min(_BITS_PER_SAMPLE * new_rate, _HIGHEST_BIT_RATE)
        position = 0
        for block in resample_blocks(blocks, rate, new_rate):
            frame = av.AudioFrame.from_ndarray(block[None], "flt", "mono")
            frame.sample_rate, frame.time_base = new_rate, Fraction(1, new_rate)
            frame.pts = position
            position += len(block)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _write_vorbis(file: IO[bytes], blocks: Iterable[Waveform], rate: int, comment: str) -> None:
    """PyAV's wheels have only FFmpeg's experimental Vorbis encoder, which cannot write mono."""
    with soundfile.SoundFile(
        file, "w", rate, 1, "VORBIS", format="OGG", compression_level=0.2
    ) as sound:
        if comment:
            sound.comment = comment
        for block in blocks:
            sound.write(block)
