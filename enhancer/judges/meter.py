"""Measuring a clip with the meter: opinion score, noise, reverberation, music and overlap."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d

from catalogs.audio.resample import resample
from catalogs.clip import Seconds
from enhancer.judges.vad import runs
from enhancer.networks.meter import FRAME, SAMPLE_RATE, Heard, band_levels, clip_snr, frame_power
from enhancer.weights.checkpoint import SHIPPED, load_checkpoint

SHIPPED_METER = SHIPPED / "meter.safetensors"
FRAME_SECONDS = FRAME / SAMPLE_RATE
FEWEST_FRAMES = 7
PART_FRAMES = 300  # A longer clip is heard in equal parts, of lengths like those it was trained on.
LEAST_SPEECH_FRAMES = 3
PAUSE_FRAMES = 6  # A shorter gap is part of the speech.


@dataclass(frozen=True)
class Detector:
    """A stretch counts where its smoothed probability stays likely, and somewhere is sure."""

    frames: int
    likely: float
    sure: float

    def find(self, probabilities: np.ndarray) -> np.ndarray:
        smooth, found = (
            uniform_filter1d(probabilities, self.frames),
            np.zeros(len(probabilities), bool),
        )
        for start, end in runs(smooth > self.likely):
            peak = smooth[start:end].max()
            # What the network is sure of in one place, it half suspects in the rest of the clip.
            found[start:end] = (peak >= self.sure) & (smooth[start:end] > 0.6 * peak)
        return found


MUSIC = Detector(frames=25, likely=0.25, sure=0.35)
OVERLAP = Detector(frames=11, likely=0.4, sure=0.5)


@dataclass(frozen=True)
class Measurements:
    """None is what the clip does not show: it is too short or silent, or nobody speaks."""

    mos: float | None = None
    music: float | None = None  # This and `overlap` are shares of the clip.
    overlap: float | None = None
    snr: float | None = None
    c50: float | None = None
    speech: Seconds | None = None


class ClipMeter:
    def __init__(self, path: Path = SHIPPED_METER, device: torch.device | str = "cpu") -> None:
        self.network, self.device = load_checkpoint(path).to(device), device

    @torch.inference_mode()
    def hear(self, waveform: np.ndarray, sample_rate: int) -> list[tuple[Heard, torch.Tensor]]:
        """What the network makes of each part that is not silent, and the power of its frames."""
        audio = resample(waveform, sample_rate, SAMPLE_RATE)
        frames = audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME)
        if len(frames) < FEWEST_FRAMES or waveform.min() == waveform.max():
            return []
        scaled = torch.tensor(frames / (np.abs(frames).max() + 1e-30), device=self.device)
        parts = (p.flatten() for p in scaled.tensor_split(math.ceil(len(frames) / PART_FRAMES)))
        return [(self.network(band_levels(p)[None]), frame_power(p)) for p in parts if p.any()]

    def measure(self, waveform: np.ndarray, sample_rate: int) -> Measurements:
        parts = self.hear(waveform, sample_rate)
        if not parts:
            return Measurements()
        heard = Heard(
            *(
                torch.cat([x.flatten() for x in field]).cpu()
                for field in zip(*(h for h, _ in parts), strict=True)
            )
        )
        frames = int(len(waveform) / sample_rate / FRAME_SECONDS)

        def share(detector: Detector, logits: torch.Tensor) -> float:
            return min(1.0, int(detector.find(logits.sigmoid().numpy()).sum()) / frames)

        mos = 1 + 4 * float(heard.opinion.sigmoid().mean())
        shares = share(MUSIC, heard.music), share(OVERLAP, heard.overlap)
        spoken = np.flatnonzero(heard.speech > 0)
        if len(spoken) < LEAST_SPEECH_FRAMES:
            return Measurements(mos, *shares)
        power = torch.cat([power for _, power in parts]).cpu()
        snr = float(clip_snr(heard.snr, power, heard.speech.sigmoid()))
        c50 = np.average(heard.c50, weights=[float(h.speech.sigmoid().sum()) for h, _ in parts])
        steps = np.diff(spoken)
        seconds = (1 + np.where(steps <= PAUSE_FRAMES, steps, 1).sum()) * FRAME_SECONDS
        return Measurements(mos, *shares, snr, float(c50), float(seconds))
