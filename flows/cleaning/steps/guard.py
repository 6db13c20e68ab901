"""Going back to the original where enhancement did harm, and scoring both."""

from collections.abc import Sequence

from flows.cleaning.guard.pair import SCORE_NAMES, Pair
from flows.cleaning.models import GUARD
from flows.cleaning.step import AudioClip, Models, Step


class Guard(Step):
    name = "guard"
    columns = {f"{name}_{when}": "float64" for name in SCORE_NAMES for when in ("before", "after")}
    models = (GUARD,)

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        verdicts = models[GUARD].review([pair_of(clip) for clip in clips])
        for clip, verdict in zip(clips, verdicts, strict=True):
            clip.outcome, clip.reason, clip.guard = verdict.outcome, verdict.reason, verdict.summary
            clip.columns |= {f"{name}_before": score for name, score in verdict.before.items()}
            clip.columns |= {f"{name}_after": score for name, score in verdict.after.items()}
            if verdict.reason:
                clip.waveform = clip.original
            if self.settings.model == "none":
                clip.outcome, clip.reason = "original", "no_model"


def pair_of(clip: AudioClip) -> Pair:
    audio = clip.original, clip.enhanced, clip.original_rate
    return Pair(clip.id, *audio, clip.text, clip.language, clip.heard)
