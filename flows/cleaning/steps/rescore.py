"""Scoring again the audio that finishing has changed since the guard scored it."""

from collections.abc import Sequence

from flows.cleaning.models import GUARD
from flows.cleaning.step import AudioClip, Models, Step
from flows.cleaning.steps.guard import pair_of


class Rescore(Step):
    name = "rescore"
    models = (GUARD,)

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        for clip in clips:
            if clip.waveform is not clip.enhanced and clip.waveform is not clip.original:
                scores = models[GUARD].scores(pair_of(clip), clip.waveform, clip.sample_rate)
                clip.columns |= {f"{name}_after": score for name, score in scores.items()}
