"""Voice embeddings, to name the speakers that a source leaves out and check those that it names."""

import contextlib
from collections.abc import Sequence

from configs.cleaning import CleanSettings
from enhancer.judges.parts import Unscorable
from flows.cleaning.models import SPEAKER_ENCODER
from flows.cleaning.step import AudioClip, Models, Step

SIMILARITY, WRONG_SPEAKER = "speaker_similarity", "wrong_speaker"
_SHORTEST = 0.5  # Seconds. Less says nothing about a voice.


class EmbedVoice(Step):
    """The names and the columns are filled in once every shard has its embeddings."""

    name = "embed_voice"
    version = "2"
    columns = {SIMILARITY: "float64", WRONG_SPEAKER: "bool"}
    models = (SPEAKER_ENCODER,)

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        if not settings.speakers.verify:
            self.columns = {}

    @property
    def is_wanted(self) -> bool:
        return self.settings.speakers.needs_voices

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        encoder = models[SPEAKER_ENCODER]
        for clip in clips:
            if self.settings.speakers.embeds(clip.speaker) and clip.duration >= _SHORTEST:
                with contextlib.suppress(Unscorable):
                    clip.voice = encoder.embed_for_naming(clip.waveform, clip.sample_rate)
