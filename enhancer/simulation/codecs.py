"""Real encoders and decoders, there and back. Each keeps the length and the alignment."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import av
import numpy as np
import soundfile
from scipy.signal import correlate

from catalogs.audio.resample import resample

LONGEST_DELAY = 2_048  # Samples.


def _sndfile(
    container: str, subtype: str, waveform: np.ndarray, rate: int, compression: float
) -> np.ndarray:
    encoded, level = io.BytesIO(), None if container == "WAV" else compression
    soundfile.write(encoded, waveform, rate, subtype, format=container, compression_level=level)
    return soundfile.read(io.BytesIO(encoded.getvalue()), dtype="float32")[0]


def _ffmpeg(name: str, waveform: np.ndarray, rate: int, compression: float) -> np.ndarray:
    encoder, decoder = (
        av.AudioCodecContext.create(name, "w"),
        av.AudioCodecContext.create(name, "r"),
    )
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    for context in (encoder, decoder):
        context.sample_rate, context.layout = rate, "mono"
    assert encoder.codec.audio_formats
    encoder.format = encoder.codec.audio_formats[0]
    encoder.bit_rate = int(np.interp(compression, (0, 1), (3, 0.8)) * min(rate, 24_000))
    if name == "aac":
        encoder.options = {"aac_coder": "fast"}
    frame = av.AudioFrame.from_ndarray(np.pad(waveform, (0, LONGEST_DELAY))[None], "fltp", "mono")
    frame.sample_rate = rate
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoder.extradata = encoder.extradata
    decoded = np.concatenate([f.to_ndarray()[0] for p in packets for f in decoder.decode(p)])
    return decoded * np.float32(1 / 32768 if decoded.dtype == np.int16 else 1)


@dataclass(frozen=True)
class Codec:
    round_trip: Callable[[np.ndarray, int, float], np.ndarray]
    share: float  # Of the draws in a simulation.
    compression: tuple[float, float] = (0, 1)  # The range that is drawn from.
    rates: tuple[int, ...] = ()  # Those that it takes, if not all.


CODECS = {
    "mp3": Codec(partial(_sndfile, "MP3", "MPEG_LAYER_III"), 0.33, (0.5, 0.99)),
    "vorbis": Codec(partial(_sndfile, "OGG", "VORBIS"), 0.12, (0.6, 1.0)),
    "opus": Codec(
        partial(_sndfile, "OGG", "OPUS"), 0.2, (0.9, 0.985), (8_000, 16_000, 24_000, 48_000)
    ),
    "aac": Codec(partial(_ffmpeg, "aac"), 0.2),
    "g722": Codec(partial(_ffmpeg, "g722"), 0.03, rates=(16_000,)),
    "gsm": Codec(partial(_sndfile, "WAV", "GSM610"), 0.06, rates=(8_000,)),
    "g721": Codec(partial(_sndfile, "WAV", "G721_32"), 0.03, rates=(8_000,)),
    "mu_law": Codec(partial(_sndfile, "WAV", "ULAW"), 0.03, rates=(8_000,)),
}


def _aligned(decoded: np.ndarray, original: np.ndarray) -> np.ndarray:
    """The delay is measured: whether a decoder takes it off changes with FFmpeg's version."""
    padded = np.pad(decoded, LONGEST_DELAY)
    likeness = correlate(padded[: len(original) + 2 * LONGEST_DELAY], original, "valid", "fft")
    return padded[likeness.argmax() :]


def transcode(waveform: np.ndarray, sample_rate: int, name: str, compression: float) -> np.ndarray:
    """`compression` runs from 0 (best) to just under 1. Telephone codecs have one setting."""
    codec = CODECS[name]
    rates = codec.rates or (sample_rate,)
    rate = next((r for r in rates if r >= sample_rate), rates[-1])
    headroom = np.float32(1.5 * np.abs(waveform).max() + 1e-9)
    original = resample(waveform / headroom, sample_rate, rate)
    decoded = _aligned(codec.round_trip(original, rate, compression), original)
    decoded = resample(decoded, rate, sample_rate)[: len(waveform)]
    return np.pad(decoded, (0, len(waveform) - len(decoded))) * headroom


def transcode_at_random(
    rng: np.random.Generator, waveform: np.ndarray, sample_rate: int
) -> np.ndarray:
    name = rng.choice(list(CODECS), p=[codec.share for codec in CODECS.values()])
    return transcode(waveform, sample_rate, name, rng.uniform(*CODECS[name].compression))
