"""Going back to the original where enhancement did harm, and scoring both."""

from collections.abc import Mapping, Sequence
from typing import Any

from catalogs.store.schema import MODEL, TEXT_ORIGIN
from configs.cleaning import CleanSettings
from flows.cleaning.guard.pair import SCORE_NAMES, Pair
from flows.cleaning.models import GUARD, guard_settings
from flows.cleaning.step import AudioClip, Models, Step


class Guard(Step):
    name = "guard"
    columns = {f"{name}_{when}": "float64" for name in SCORE_NAMES for when in ("before", "after")}
    models = (GUARD,)

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        if guard_settings(settings).mode != "off":  # Other rows are as version 1 made them.
            self.version = "3"

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        verdicts = models[GUARD].review([pair_of(clip) for clip in clips])
        for clip, verdict in zip(clips, verdicts, strict=True):
            clip.outcome, clip.reason, clip.guard = verdict.outcome, verdict.reason, verdict.summary
            clip.columns |= {f"{name}_before": score for name, score in verdict.before.items()}
            clip.columns |= {f"{name}_after": score for name, score in verdict.after.items()}
            if verdict.reason:
                clip.waveform = clip.original
            elif verdict.mended:
                clip.waveform = clip.enhanced = verdict.mended.waveform
            if self.settings.model == "none":
                clip.outcome, clip.reason = "original", "no_model"
            if clip.history:
                _carry_over(clip, clip.history)


def _carry_over(clip: AudioClip, history: Mapping[str, Any]) -> None:
    """The original of a clip that was cleaned before may itself be enhanced, or transcribed."""
    if history.get(TEXT_ORIGIN):
        clip.columns[TEXT_ORIGIN] = history[TEXT_ORIGIN]
    was_enhanced = history["outcome"] == "enhanced"
    if clip.outcome == "enhanced" and was_enhanced:
        clip.columns[MODEL] = f"{history[MODEL]}+{clip.columns[MODEL]}"
    elif was_enhanced or clip.reason == "no_model":
        clip.outcome, clip.reason = history["outcome"], history["reason"]
        clip.guard, clip.columns[MODEL] = history["guard"], history[MODEL]
        clip.enhanced = clip.waveform  # The report must not play a refused take as the stored one.


def pair_of(clip: AudioClip) -> Pair:
    audio = clip.original, clip.enhanced, clip.original_rate
    return Pair(clip.id, *audio, clip.text, clip.language, clip.heard)
