"""Limits on what is stored. A reason reads `code: detail`, and reports count by the code."""

from collections.abc import Mapping

from configs.shaping import FilterSettings


def drop_reason(
    filters: FilterSettings,
    *,
    duration: float,
    bandwidth: float,
    text: str | None,
    scores: Mapping[str, float | None],
    mismatch: float | None = None,
) -> str | None:
    """Why the finished clip is left out, if it is. What could not be measured drops nothing."""
    if filters.require_text and not (text and text.strip()):
        return "no_text: the clip has no transcript"
    floors = (
        ("too_short", "{:.3g} s", duration, filters.min_duration),
        ("low_bandwidth", "{:.0f} Hz", bandwidth, filters.min_bandwidth),
        ("low_quality", "VQScore {:.3f}", scores.get("vqscore"), filters.min_vqscore),
        ("low_quality", "DNSMOS {:.2f}", scores.get("dnsmos"), filters.min_dnsmos),
    )
    ceilings = (
        ("too_long", "{:.4g} s", duration, filters.max_duration),
        ("text_mismatch", "character error rate {:.2f}", mismatch, filters.max_mismatch),
    )
    for code, shown, value, least in floors:
        if value is not None and least is not None and value < least:
            return f"{code}: {shown.format(value)}, under {least:g}"
    for code, shown, value, most in ceilings:
        if value is not None and most is not None and value > most:
            return f"{code}: {shown.format(value)}, over {most:g}"
    return None
