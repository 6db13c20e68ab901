"""How far up the stored audio reaches."""

from collections.abc import Sequence

from flows.cleaning.step import AudioClip, Measurement, Models


class Bandwidth(Measurement):
    name = "bandwidth"
    columns = {"bandwidth": "float64"}

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        from enhancer.spectral.bandwidth import measure_bandwidth

        for clip in clips:
            clip.columns["bandwidth"] = measure_bandwidth(clip.waveform, clip.sample_rate)
