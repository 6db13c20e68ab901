"""What the source's audio is like: its quality, noise, room and reach, and what else is in it."""

from collections.abc import Sequence

from flows.cleaning.models import METER
from flows.cleaning.step import AudioClip, Measurement, Models, rounded


class MeasureSource(Measurement):
    name = "measure_source"
    columns = dict.fromkeys(
        ("mos_before", "snr_before", "c50_before", "bandwidth_before", "music_before", "overlap"),
        "float64",
    )
    models = (METER,)
    needs_source = True

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        for clip in clips:
            found = models[METER].measure(clip.original, clip.original_rate)
            clip.columns |= {
                "mos_before": rounded(found.mos, 3),
                "snr_before": rounded(found.snr, 1),
                "c50_before": rounded(found.c50, 1),
                "bandwidth_before": _recorded_bandwidth(clip),
                "music_before": rounded(found.music, 3),
                "overlap": rounded(found.overlap, 3),
            }


def _recorded_bandwidth(clip: AudioClip) -> float | None:
    """Treble that an earlier cleaning made up is still not the recording's."""
    from enhancer.spectral.bandwidth import measure_bandwidth

    found = measure_bandwidth(clip.original, clip.original_rate)
    return min(found, (clip.history or {}).get("bandwidth_before") or found) or None
