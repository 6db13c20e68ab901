"""Voice embeddings for the clips that name no speaker."""

import contextlib
from collections.abc import Sequence

from enhancer.judges.parts import Unscorable
from flows.cleaning.models import SPEAKER_ENCODER
from flows.cleaning.step import AudioClip, Models, Step

_SHORTEST = 0.5  # Seconds. Less says nothing about a voice.


class EmbedVoice(Step):
    name = "embed_voice"
    models = (SPEAKER_ENCODER,)

    @property
    def is_wanted(self) -> bool:
        return self.settings.speakers.cluster

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        for clip in clips:
            if not clip.speaker and clip.duration >= _SHORTEST:
                with contextlib.suppress(Unscorable):
                    clip.voice = models[SPEAKER_ENCODER].embed(clip.waveform, clip.sample_rate)
