"""Writing lossy formats, through PyAV and libsndfile."""

from collections.abc import Iterable
from fractions import Fraction
from typing import IO, cast

import av
import soundfile

from catalogs.audio.resample import resample_blocks
from catalogs.audio.samples import Waveform

# Suffix: container and codec.
CODECS = {
    ".mp3": ("mp3", "mp3"),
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
# PyAV's wheels cannot write mono Vorbis, and the MP3s of 19.2 come late or fail after 2 s.
_SNDFILE_SUBTYPES = {"vorbis": "VORBIS", "mp3": "MPEG_LAYER_III"}
_RATES = {
    "g722": [16_000],
    "mp3": [8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000],
    "wmav2": [8_000, 16_000, 22_050, 32_000, 44_100, 48_000],
}
_BITS_PER_SAMPLE = 4
_HIGHEST_BIT_RATE = 160_000


def write_lossy(
    file: IO[bytes], suffix: str, blocks: Iterable[Waveform], rate: int, comment: str
) -> None:
    """At `rate`, or at the next one above that the codec has."""
    kind, codec = CODECS[suffix]
    subtype = _SNDFILE_SUBTYPES.get(codec)
    offered = _RATES.get(codec) or (not subtype and av.Codec(codec, "w").audio_rates)
    rates = sorted(offered or [rate])
    new_rate = next((allowed for allowed in rates if allowed >= rate), rates[-1])
    blocks = resample_blocks(blocks, rate, new_rate)
    if subtype:
        _write_by_sndfile(file, kind, subtype, blocks, new_rate, comment)
        return
    with av.open(file, "w", kind) as container:
        if comment:
            container.metadata["comment"] = comment
        stream = cast(av.AudioStream, container.add_stream(codec, new_rate, layout="mono"))
        stream.codec_context.bit_rate = min(_BITS_PER_SAMPLE * new_rate, _HIGHEST_BIT_RATE)
        position = 0
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(block[None], "flt", "mono")
            frame.sample_rate, frame.time_base = new_rate, Fraction(1, new_rate)
            frame.pts = position
            position += len(block)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _write_by_sndfile(
    file: IO[bytes], kind: str, subtype: str, blocks: Iterable[Waveform], rate: int, comment: str
) -> None:
    with soundfile.SoundFile(
        file, "w", rate, 1, subtype, format=kind.upper(), compression_level=0.2
    ) as sound:
        if comment:
            sound.comment = comment
        for block in blocks:
            sound.write(block)
