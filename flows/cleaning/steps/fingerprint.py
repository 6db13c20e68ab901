"""A fingerprint of the source's audio. `duplicate_of` is filled in once every shard has its own."""

from collections.abc import Sequence

from catalogs.store.schema import DUPLICATE_OF
from flows.cleaning.step import AudioClip, Measurement, Models


class Fingerprint(Measurement):
    name = "fingerprint"
    columns = {DUPLICATE_OF: "string"}
    needs_source = True

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        from enhancer.judges.fingerprints import fingerprint

        for clip in clips:
            clip.audio_fingerprint = fingerprint(clip.original, clip.original_rate)
