"""The meter: one small network that hears opinion, noise, reverberation, music and overlap."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SAMPLE_RATE = 16_000
WINDOW, HOP = 512, 160
FRAME = 4 * HOP  # Samples for each of the network's readings.
FINE_BINS = 64  # Up to 2 kHz each bin is a band, so that harmonics can be told apart.
BANDS = 96
FLOOR_DB = -70  # Against the mean power of a band.
OPINION_FRAMES = 192  # What the teacher hears at once. It scores shorter clips differently.


@dataclass(frozen=True)
class MeterArchitecture:
    channels: tuple[int, int, int] = (16, 32, 48)
    width: int = 128
    dilations: tuple[int, ...] = (1, 2, 4, 1, 8, 2)


class Heard(NamedTuple):
    """Logits and decibels. The first five are (batch, frames), the next two (batch,)."""

    speech: Tensor
    music: Tensor
    overlap: Tensor
    snr: Tensor
    c50_frames: Tensor
    c50: Tensor
    opinion: Tensor  # The score is 1 + 4 sigmoid(opinion).
    features: Tensor  # (batch, frames, width)


@cache
def _band_weights() -> Tensor:
    bins = torch.arange(WINDOW // 2 + 1.0)
    steps = torch.arange(-1, BANDS - FINE_BINS + 1) / (BANDS - FINE_BINS)
    edges = (FINE_BINS + 1) * (bins[-1] / (FINE_BINS + 1)) ** steps
    low, middle, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    wide = torch.minimum((bins - low) / (middle - low), (high - bins) / (high - middle)).relu()
    return torch.cat([torch.eye(len(bins))[:FINE_BINS], wide / wide.sum(1, keepdim=True)]).T


def band_levels(waveform: Tensor) -> Tensor:
    """(samples,), a whole number of frames -> (4 frames, BANDS), in dB whatever the gain."""
    margin = (WINDOW - HOP) // 2
    windows = F.pad(waveform - waveform.mean(), (margin, margin)).unfold(0, WINDOW, HOP)
    spectrum = torch.fft.rfft(windows * torch.hann_window(WINDOW, device=waveform.device))
    power = (spectrum.real.square() + spectrum.imag.square()) @ _band_weights().to(waveform.device)
    return 10 * torch.log10(power / (power.mean() + 1e-30) + 10 ** (FLOOR_DB / 10))


def frame_power(waveform: Tensor) -> Tensor:
    return (waveform - waveform.mean()).view(-1, FRAME).square().mean(1)


def clip_snr(frame_snr: Tensor, power: Tensor, speech: Tensor) -> Tensor:
    """In dB: the speech's power while it lasts, against the mean power of all else."""
    share = torch.sigmoid(frame_snr * 0.230259)  # ln(10) / 10
    power = power / (power.mean(-1, keepdim=True) + 1e-30)
    voice = (power * share * speech).sum(-1) / (speech.sum(-1) + 1e-6)
    return 10 * torch.log10((voice + 1e-7) / ((power * (1 - share)).mean(-1) + 1e-7))


class Block(nn.Module):
    """Mixes each frame with two others, and with the clip's mean."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(width)
        self.near = nn.Linear(3 * width, width)
        self.whole = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        y, reach = self.norm(x), self.dilation
        padded = F.pad(y, (0, 0, reach, reach))
        near = torch.cat([padded[:, : -2 * reach], y, padded[:, 2 * reach :]], -1)
        return x + self.out(F.relu(self.near(near) + self.whole(y.mean(1, keepdim=True))))


class Meter(nn.Module):
    def __init__(self, architecture: MeterArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        (first, second, third), width = architecture.channels, architecture.width
        self.front = nn.Sequential(
            nn.Conv2d(2, first, (4, 5), 2, (1, 2)),
            nn.ReLU(inplace=True),
            nn.Conv2d(first, second, 3, (1, 2), 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(second, third, (4, 3), 2, 1),
            nn.ReLU(inplace=True),
        )
        self.project = nn.Linear(third * BANDS // 8, width)
        self.blocks = nn.Sequential(*(Block(width, reach) for reach in architecture.dilations))
        self.norm = nn.LayerNorm(width)
        self.readings = nn.Linear(width, 7)
        self.opinion = nn.Sequential(
            nn.Linear(2 * width + 1, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, levels: Tensor) -> Heard:
        """`levels` is (batch, 4 frames, BANDS)."""
        views = torch.stack([(levels + 20) / 20, (levels - levels.mean(1, keepdim=True)) / 10], -1)
        x = self.front(views.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(2)
        x = self.norm(self.blocks(self.project(x).float()))
        with torch.autocast(x.device.type, enabled=False):
            speech, music, overlap, snr, c50, for_c50, for_opinion = self.readings(x).unbind(-1)
            c50 = 20 + 10 * c50
            length = x.new_full((len(x), 1), min(x.shape[1] / OPINION_FRAMES, 1)).log()
            attended = (x * for_opinion.softmax(1)[..., None]).sum(1)
            opinion = self.opinion(torch.cat([x.mean(1), attended, length], 1))[:, 0]
            pooled_c50 = (c50 * for_c50.softmax(1)).sum(1)
        return Heard(speech, music, overlap, 15 * snr + 10, c50, pooled_c50, opinion, x)
