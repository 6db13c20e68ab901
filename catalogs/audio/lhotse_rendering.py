"""Cuts whose audio Lhotse makes on loading: mixed, padded, perturbed or from several files."""

import json
from functools import lru_cache

import numpy as np
from lhotse.audio import backend
from lhotse.cut.set import deserialize_cut

from catalogs.audio.encode import wav_bytes
from catalogs.audio.recording import ChannelReader, UnreadableAudio
from catalogs.clip import AudioRef, Seconds


class _OurDecoder(backend.AudioBackend):
    """Lhotse's own would put the path of an Opus or SPHERE file into a shell command."""

    failure: Exception | None = None  # Lhotse raises it anew, with local paths in its message.

    def __init__(self, read_channels: ChannelReader) -> None:
        self._read_channels = read_channels

    def read_audio(
        self, path_or_fd: str, offset: Seconds = 0.0, duration: Seconds | None = None, **_: object
    ) -> tuple[np.ndarray, int]:
        try:
            return self._read_channels(AudioRef(path_or_fd, offset, duration))
        except Exception as error:
            self.failure = error
            raise


@lru_cache(maxsize=1)
def rendered(cut: str, version: str | None, read_channels: ChannelReader) -> bytes:
    """A WAV file of a cut, given as JSON in which every source is of the type `file`."""
    decoder, previous = _OurDecoder(read_channels), backend.get_current_audio_backend()
    backend.set_current_audio_backend(decoder)
    try:
        loaded = deserialize_cut(json.loads(cut))
        return wav_bytes(loaded.load_audio().T, loaded.sampling_rate, "FLOAT")
    except MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).partition("[extra info]")[0].split())
        detail = cause if cause and "/" not in cause else type(error).__name__
        raise decoder.failure or UnreadableAudio(
            f"Lhotse cannot load the cut: {detail:.200}"
        ) from error
    finally:
        backend.set_current_audio_backend(previous)
