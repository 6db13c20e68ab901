"""The second stage: it reshapes the estimate every 10 ms, and adds harmonics and breath to it.

A regression leaves out whatever it is unsure of, and a filter cannot bring that back. Here the
estimate's own low harmonics are distorted into a full set, which follows the talker's pitch and
pulses with no pitch tracker. The network says how much of that, and of noise, each bin gets.

Its frames are half as long as the first stage's. Two of them are interleaved along the bins, so
that they fill the same bands and share a token with the first stage's frame.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from enhancer.kernels import backends
from enhancer.networks import bands
from enhancer.networks.compact import mamba_blocks
from enhancer.spectral.stft import Stft

WINDOW_MS = 20
BIN_HZ = 1000 // WINDOW_MS
TOP_HZ = 24_000  # Where the bands end.
VOICE_HZ, VOICE_SKIRT_HZ = (60, 1_800), 300  # Where harmonics survive the worst damage.
ENVELOPE_BINS = 9  # Wider than the gap between the harmonics of a high voice.
CONTROLS = 5
FLOOR = 1e-9


@dataclass(frozen=True)
class HarmonicArchitecture:
    blocks: int = 2
    width: int = 96
    inner: int = 128
    state: int = 4
    rank: int = 4
    hidden: int = 16
    context: int = 96  # The width of the first stage's tokens.


def short_stft(sample_rate: int) -> Stft:
    return Stft(sample_rate, WINDOW_MS // 2, window_ms=WINDOW_MS)


def _analyse(stft: Stft, waveform: Tensor) -> Tensor:
    return stft.analyse(waveform)[..., : TOP_HZ // BIN_HZ + 1]


def _smooth(values: Tensor) -> Tensor:
    """The mean over neighbouring bins."""
    padded, bins = functional.pad(values, (ENVELOPE_BINS // 2,) * 2), values.shape[-1]
    threes = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    return (threes[..., :bins] + threes[..., 3 : bins + 3] + threes[..., 6:]) / ENVELOPE_BINS


def _power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square() + FLOOR


def harmonics(spectrum: Tensor, stft: Stft, samples: int) -> Tensor:
    """A flat spectrum with every harmonic of the voice in `spectrum`."""
    hertz = torch.arange(spectrum.shape[-1], device=spectrum.device) * BIN_HZ
    passed = (hertz > VOICE_HZ[0]) * ((VOICE_HZ[1] - hertz) / VOICE_SKIRT_HZ).clamp(0, 1)
    low = stft.synthesise(spectrum * (passed * _smooth(_power(spectrum)) ** -0.35), samples)
    distorted = _analyse(stft, low * low.abs()) * 100
    return distorted * _smooth(_power(distorted)).rsqrt()


class Sources(NamedTuple):
    """What the correction is mixed from: complex [batch, short frames, short bins]."""

    estimate: Tensor
    removed: Tensor  # What the first stage took out of its input.
    voiced: Tensor  # These two have the estimate's envelope.
    noise: Tensor


def _interleave(x: Tensor, frames: int, bins: int) -> Tensor:
    """[batch, short frames, short bins] -> [batch, frames, bins]."""
    x = functional.pad(x, (0, bins // 2 - x.shape[2], 0, 2 * frames - x.shape[1]))
    return x.unflatten(1, (frames, 2)).transpose(2, 3).flatten(2)


def _separate(x: Tensor, frames: int, bins: int) -> Tensor:
    """The inverse of `_interleave`."""
    x = x.unflatten(2, (-1, 2)).transpose(2, 3).flatten(1, 2)
    return functional.pad(x, (0, bins - x.shape[2], 0, frames - x.shape[1]))


def describe(estimate: Tensor, removed: Tensor, voiced: Tensor) -> tuple[Sources, list[Tensor]]:
    """The sources, and `bands.FEATURES` planes that say what they are like."""
    power = _power(estimate)
    envelope = _smooth(power).sqrt()
    flat = estimate / envelope
    # Turned into phase with the estimate, where that has harmonics, so that the two do not beat.
    likeness = _smooth(flat * voiced.conj())
    voiced = voiced * torch.sgn(likeness + 0.3)
    log_power, log_envelope = power.log(), 2 * envelope.log()
    removed_power = _power(removed)
    planes = [
        (0.15 * log_power).exp(),
        0.1 * log_envelope + 0.5,
        _power(flat) ** 0.3 - 1,
        0.1 * (removed_power.log() - log_envelope),
        (removed * estimate.conj()).real / (removed_power + power),
        _power(voiced) ** 0.3 - 1,
        0.5 * (flat * voiced.conj()).real,
        2 * _power(likeness).sqrt() - 1,
    ]
    _, frames, bins = estimate.shape
    loop = bands.excitation(estimate.device, WINDOW_MS)
    noise = loop[torch.arange(frames, device=estimate.device) % len(loop), :bins]
    return Sources(estimate, removed, voiced * envelope, noise * envelope), planes


def mix(controls: Tensor, sources: Sources) -> Tensor:
    """The correction. Controls of zero make next to none."""
    gain, turn, share, voiced, breath = controls.unbind(0)
    gain = (2 * gain.sigmoid()).square()
    return (
        sources.estimate * torch.complex(gain - 1, 0.25 * turn * gain)
        + sources.removed * (0.05 * share)
        + sources.voiced * (0.5 * voiced)
        + sources.noise * functional.softplus(2 * breath - 3.5)
    )


class HarmonicGenerator(nn.Module):
    def __init__(self, architecture: HarmonicArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        self.encoder = bands.BandEncoder(width)
        self.context_norm = nn.RMSNorm(architecture.context, eps=1e-5)
        self.context = nn.Linear(architecture.context, width, bias=False)
        sizes = architecture.inner, architecture.state, architecture.rank
        self.blocks = mamba_blocks(architecture.blocks, width, *sizes)
        self.decoder = bands.BandDecoder(width, architecture.hidden, CONTROLS)

    def forward(
        self, waveform: Tensor, sample_rate: int, estimate: Tensor, tokens: Tensor
    ) -> Tensor:
        """The correction to `estimate`, which the first stage made from `waveform` by `tokens`."""
        stft, samples = short_stft(sample_rate), waveform.shape[-1]
        level = (waveform.std(dim=-1, keepdim=True, correction=0) + 1e-9) / bands.SPECTRUM_GAIN
        spectrum, removed = (_analyse(stft, x / level) for x in (estimate, waveform - estimate))
        sources, planes = describe(spectrum, removed, harmonics(spectrum, stft, samples))

        long = Stft(sample_rate)
        frames = (spectrum.shape[1] + 1) // 2
        bins = sum(size * count for size, count in bands.tiers_for(long.bins - 1))
        features = torch.stack([_interleave(plane, frames, bins) for plane in planes], dim=-1)
        # At some rates, two short hops are a sample more or less than a long one.
        nearest = torch.arange(frames, device=tokens.device) * (2 * stft.hop / long.hop)
        context = tokens[:, nearest.round().long().clamp_max(tokens.shape[1] - 1)]
        tokens = self.encoder(features) + self.context(
            backends.rms_norm(context, self.context_norm)
        )
        controls = self.decoder(self.blocks(tokens.float()), features)
        controls = _separate(controls.flatten(0, 1), *spectrum.shape[1:])
        correction = mix(controls.unflatten(0, (CONTROLS, -1)), sources)
        return stft.synthesise(correction, samples) * level
