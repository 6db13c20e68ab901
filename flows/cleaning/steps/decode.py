"""Reading the source's audio, at the rate at which it is enhanced."""

from collections.abc import Sequence

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.audio.resample import resample
from catalogs.clip import LONGEST_CLIP
from configs.shaping import OutputSettings
from flows.cleaning.step import AudioClip, Models, Step


class Decode(Step):
    name = "decode"

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        for clip in clips:
            try:
                read_original(clip, self.settings.output)
                clip.waveform, clip.sample_rate = clip.original, clip.original_rate
            except UnreadableAudio as error:
                clip.problem = error.reason


def read_original(clip: AudioClip, output: OutputSettings) -> None:
    waveform, rate = read_audio(clip.audio, LONGEST_CLIP)
    clip.original_rate = working_rate(rate, output)
    clip.original = resample(waveform, rate, clip.original_rate)


def working_rate(rate: int, output: OutputSettings) -> int:
    """The rate to enhance at. A higher output rate comes first, so that bandwidth is restored."""
    return max(rate, output.sample_rate or rate)
