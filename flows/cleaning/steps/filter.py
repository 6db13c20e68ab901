"""Limits on what is stored. A reason reads `code: detail`, and reports count by the code."""

from collections.abc import Sequence

from configs.cleaning import CleanSettings
from configs.shaping import FilterSettings
from flows.cleaning.step import AudioClip, Models, Step
from flows.cleaning.steps.note_reading import quoted


class Filter(Step):
    name = "filter"

    def __init__(self, settings: CleanSettings) -> None:
        super().__init__(settings)
        if settings.filters.min_bandwidth is not None:  # Other rows are as version 1 made them.
            self.version = "2"

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        for clip in clips:
            clip.problem = drop_reason(self.settings.filters, clip)


def drop_reason(filters: FilterSettings, clip: AudioClip) -> str | None:
    """Why the finished clip is left out, if it is. What could not be measured drops nothing."""
    if filters.require_text and not (clip.text and clip.text.strip()):
        return "no_text: the clip has no transcript"
    measured = clip.columns.get
    bandwidth = _recorded_bandwidth(clip) if filters.min_bandwidth is not None else None
    floors = (
        ("too_short", "{:.3g} s", clip.duration, filters.min_duration),
        ("low_bandwidth", "{:.0f} Hz", bandwidth, filters.min_bandwidth),
        ("low_quality", "VQScore {:.3f}", measured("vqscore_after"), filters.min_vqscore),
        ("low_quality", "DNSMOS {:.2f}", measured("dnsmos_after"), filters.min_dnsmos),
    )
    ceilings = (
        ("too_long", "{:.4g} s", clip.duration, filters.max_duration),
        ("text_mismatch", "character error rate {:.2f}", clip.mismatch, filters.max_mismatch),
    )
    for code, shown, value, least in floors:
        if value is not None and least is not None and value < least:
            return f"{code}: {shown.format(value)}, under {least:g}"
    for code, shown, value, most in ceilings:
        if value is not None and most is not None and value > most:
            heard = (
                f"; {quoted(clip.heard)}"
                if code == "text_mismatch" and clip.heard is not None
                else ""
            )
            return f"{code}: {shown.format(value)}, over {most:g}{heard}"
    return None


def _recorded_bandwidth(clip: AudioClip) -> float | None:
    """The stored audio's, without the treble that the enhancer made up."""
    from enhancer.spectral.bandwidth import measure_bandwidth

    stored = clip.columns.get("bandwidth")
    if stored is None or not len(clip.original):
        return stored
    return min(stored, measure_bandwidth(clip.original, clip.original_rate))
