"""The audio as it is stored."""

from collections.abc import Sequence

from catalogs.audio.encode import flac_bytes
from flows.cleaning.step import AudioClip, Models, Step


class Encode(Step):
    name = "encode"

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        for clip in clips:
            clip.flac = flac_bytes(clip.waveform, clip.sample_rate)
