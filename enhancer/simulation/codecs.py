"""Real encoders and decoders, there and back. Each keeps the length and the alignment."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import av
import numpy as np
import soundfile

from catalogs.audio.resample import resample


def _sndfile(
    container: str, subtype: str, waveform: np.ndarray, rate: int, compression: float
) -> np.ndarray:
    encoded, level = io.BytesIO(), None if container == "WAV" else compression
    soundfile.write(encoded, waveform, rate, subtype, format=container, compression_level=level)
    # Each container records its encoder's delay, and the decoder takes it off again.
    return soundfile.read(io.BytesIO(encoded.getvalue()), dtype="float32")[0]


def _ffmpeg(
    name: str, delay: int, waveform: np.ndarray, rate: int, compression: float
) -> np.ndarray:
    """Bare packets, so the encoder's `delay` in samples is taken off here."""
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
    encoder.options = {"aac_coder": "fast"}
    frame = av.AudioFrame.from_ndarray(np.pad(waveform, (0, delay))[None], "fltp", "mono")
    frame.sample_rate = rate
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoder.extradata = encoder.extradata
    decoded = np.concatenate([f.to_ndarray()[0] for p in packets for f in decoder.decode(p)])
    return decoded[delay:] * np.float32(1 / 32768 if decoded.dtype == np.int16 else 1)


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
    "aac": Codec(partial(_ffmpeg, "aac", 1024), 0.2),
    "g722": Codec(partial(_ffmpeg, "g722", 22), 0.03, rates=(16_000,)),
    "gsm": Codec(partial(_sndfile, "WAV", "GSM610"), 0.06, rates=(8_000,)),
    "g721": Codec(partial(_sndfile, "WAV", "G721_32"), 0.03, rates=(8_000,)),
    "mu_law": Codec(partial(_sndfile, "WAV", "ULAW"), 0.03, rates=(8_000,)),
}


def transcode(waveform: np.ndarray, sample_rate: int, name: str, compression: float) -> np.ndarray:
    """`compression` runs from 0 (best) to just under 1. Telephone codecs have one setting."""
    codec = CODECS[name]
    rates = codec.rates or (sample_rate,)
    rate = next((r for r in rates if r >= sample_rate), rates[-1])
    headroom = np.float32(1.5 * np.abs(waveform).max() + 1e-9)
    decoded = codec.round_trip(resample(waveform / headroom, sample_rate, rate), rate, compression)
    decoded = resample(decoded, rate, sample_rate)[: len(waveform)]
    return np.pad(decoded, (0, len(waveform) - len(decoded))) * headroom


def transcode_at_random(
    rng: np.random.Generator, waveform: np.ndarray, sample_rate: int
) -> np.ndarray:
    name = rng.choice(list(CODECS), p=[codec.share for codec in CODECS.values()])
    return transcode(waveform, sample_rate, name, rng.uniform(*CODECS[name].compression))
