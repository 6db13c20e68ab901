"""The two ends of the compact networks: bins to band tokens, and tokens to a filter for each bin.

Everything here reads one frame and its neighbours, so it serves the causal network too.
Spectra are complex [batch, frames, bins], from audio near unit RMS, passed through `to_bands`.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from enhancer.kernels import backends
from enhancer.kernels.operands import (
    COMPRESSION,
    FEATURE_FLOOR,
    FEATURES,
    FILL_OFFSET,
    LOG_OFFSET,
    LOG_SCALE,
    SIDE_SCALE,
    TAP_SCALE,
    BandEnds,
)
from enhancer.spectral.stft import WINDOW_MS, Stft

# (bins in a band, bands): 100 Hz wide where harmonics matter, 2 kHz wide above 12 kHz.
TIERS = ((4, 10), (8, 10), (16, 5), (24, 5), (40, 4), (80, 6))
BANDS = sum(count for _, count in TIERS)
CONTROLS = 12
SPECTRUM_GAIN = 16.0  # Brings the compressed magnitudes of unit-RMS speech near one.
EXCITATION_FRAMES = 128


@lru_cache
def tiers_for(bins: int) -> tuple[tuple[int, int], ...]:
    """The tiers, cut to the bands that `bins` bins reach."""
    reached = []
    for size, count in TIERS:
        if bins > 0:
            reached.append((size, min(count, -(-bins // size))))
        bins -= size * count
    return tuple(reached)


def to_bands(spectrum: Tensor) -> Tensor:
    """Pad or cut to whole bands. The Nyquist bin and all above 24 kHz are left out."""
    bins = spectrum.shape[-1]
    covered = sum(size * count for size, count in tiers_for(bins - 1))
    return functional.pad(spectrum, (0, covered - bins)) * SPECTRUM_GAIN


def from_bands(spectrum: Tensor, bins: int) -> Tensor:
    return functional.pad(spectrum, (0, bins - spectrum.shape[-1])) / SPECTRUM_GAIN


def shift_frames(spectrum: Tensor, by: int) -> Tensor:
    """Frame t becomes frame t + by; zeros enter."""
    return functional.pad(spectrum, (0, 0, by, -by))


def _shift_bins(spectrum: Tensor, by: int) -> Tensor:
    return functional.pad(spectrum, (by, -by))


@lru_cache
def _hop_rotation(bins: int, device: torch.device) -> Tensor:
    """A tone at the centre of bin k turns by k half-circles in one hop."""
    with torch.inference_mode(False):
        return 1.0 - 2.0 * (torch.arange(bins, device=device) % 2)


@lru_cache
def excitation(device: torch.device, window_ms: int = WINDOW_MS) -> Tensor:
    """The spectrum of a loop of white noise: the same at every rate and in every run."""
    stft = Stft(48_000, window_ms // 2, window_ms=window_ms)
    noise = np.random.RandomState(0).standard_normal(EXCITATION_FRAMES * Stft(48_000).hop)
    looped = np.concatenate([noise, noise[: stft.hop]])
    with torch.inference_mode(False):
        spectrum = stft.analyse_frames(torch.from_numpy(looped).unfold(0, stft.size, stft.hop))
        return (spectrum / spectrum.abs().square().mean().sqrt()).to(device)


def _compress(spectrum: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Log power, magnitude ** 0.3, and the spectrum with that magnitude."""
    log_power = (spectrum.real.square() + spectrum.imag.square() + FEATURE_FLOOR).log()
    return (
        log_power,
        (COMPRESSION / 2 * log_power).exp(),
        spectrum * ((COMPRESSION - 1) / 2 * log_power).exp(),
    )


def bin_features(spectrum: Tensor, side: Tensor | None = None) -> Tensor:
    """[batch, frames, bins, FEATURES]. Frame t reads frames t - 1 and t.

    Phase enters only as differences, along time and frequency and against the `side` spectrum,
    because absolute phase tells nothing.
    """
    log_power, magnitude, compressed = _compress(spectrum)
    conjugate = compressed.conj().resolve_conj()
    rotation = _hop_rotation(spectrum.shape[-1], spectrum.device)
    advance = compressed * shift_frames(conjugate, 1) * rotation
    slope = compressed * _shift_bins(conjugate, 1)
    if side is None:
        side_magnitude = agreement = torch.zeros_like(magnitude)
    else:
        _, side_magnitude, side_compressed = _compress(side)
        agreement = (side_compressed * conjugate).real
    planes = (
        magnitude,
        LOG_SCALE * log_power + LOG_OFFSET,
        advance.real,
        advance.imag,
        slope.real,
        slope.imag,
    )
    return torch.stack([*planes, side_magnitude, agreement], dim=-1)


class BandEncoder(nn.Module):
    """[batch, frames, bins, FEATURES] -> [batch, frames, bands, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.tiers = nn.ModuleList(nn.Linear(size * FEATURES, width) for size, _ in TIERS)
        self.band_vectors = nn.Parameter(0.1 * torch.randn(BANDS, width))

    def forward(self, features: Tensor) -> Tensor:
        tiers = tiers_for(features.shape[2])
        parts = features.split([size * count for size, count in tiers], dim=2)
        tokens = [
            layer(part.contiguous().view(*part.shape[:2], count, -1))
            for layer, part, (_, count) in zip(self.tiers, parts, tiers, strict=False)
        ]
        joined = torch.cat(tokens, dim=2)
        return joined + self.band_vectors[: joined.shape[2]]


class BandDecoder(nn.Module):
    """Tokens and each bin's own features -> [controls, batch, frames, bins]."""

    def __init__(self, width: int, hidden: int = 16, controls: int = CONTROLS) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.tiers = nn.ModuleList(nn.Linear(width, size * hidden) for size, _ in TIERS)
        self.local = nn.Linear(FEATURES, hidden, bias=False)
        # Zero controls pass the input through, which is where training starts.
        self.control_weight = nn.Parameter(torch.zeros(controls, hidden))
        self.control_bias = nn.Parameter(torch.zeros(controls, 1))

    def spread(self, tokens: Tensor, bins: int) -> list[Tensor]:
        """For each tier, [batch, frames, its bins * hidden]: what the tokens say to each bin."""
        normed = backends.rms_norm(tokens, self.norm)
        parts = normed.split([count for _, count in tiers_for(bins)], dim=2)
        # Contiguous, or PyTorch multiplies frame by frame, several times slower.
        return [
            layer(part.contiguous()).flatten(2)
            for layer, part in zip(self.tiers, parts, strict=False)
        ]

    def forward(self, tokens: Tensor, features: Tensor) -> Tensor:
        batch, frames, bins, _ = features.shape
        hidden = torch.cat(self.spread(tokens, bins), dim=2).view(-1, self.local.out_features)
        hidden = functional.silu(torch.addmm(hidden, features.flatten(0, 2), self.local.weight.T))
        controls = torch.addmm(self.control_bias, self.control_weight, hidden.T)
        return controls.float().view(-1, batch, frames, bins)


def band_ends(encoder: BandEncoder, decoder: BandDecoder) -> BandEnds:
    """For the CPU's kernels, which tests hold to the definitions in this module."""
    return BandEnds(
        TIERS,
        list(encoder.tiers),
        encoder.band_vectors,
        decoder.norm,
        list(decoder.tiers),
        decoder.local.weight,
        decoder.control_weight,
        decoder.control_bias,
        excitation(torch.device("cpu")),
        encoder,
        decoder.spread,
    )


def apply_controls(
    controls: Tensor,
    spectrum: Tensor,
    before: Tensor,
    after: Tensor | None = None,
    side: Tensor | None = None,
    first_frame: int | Tensor = 0,
) -> Tensor:
    """Filter each bin with its neighbours, scale it, and add shaped noise.

    `before` and `after` hold each frame's neighbours in time. A mask alone cannot fill a bin
    that is empty, as above a band limit; the noise can.
    """
    gain, turn, side_share, fill, *taps = controls.unbind(0)
    _, frames, bins = spectrum.shape
    rotation = _hop_rotation(bins, spectrum.device)
    neighbours = [_shift_bins(spectrum, 1), _shift_bins(spectrum, -1), before * rotation]
    if after is not None:
        neighbours.append(after * rotation)
    correction = spectrum * (1j * turn)
    for index, neighbour in enumerate(neighbours):
        correction = correction + neighbour * torch.complex(taps[2 * index], taps[2 * index + 1])
    if side is not None:
        correction = correction + side * (SIDE_SCALE * side_share)
    loop = (torch.arange(frames, device=spectrum.device) + first_frame) % EXCITATION_FRAMES
    noise = excitation(spectrum.device)[loop, :bins]
    kept = (spectrum + TAP_SCALE * correction) * (2 * gain.sigmoid()).square()
    return kept + noise * functional.softplus(fill - FILL_OFFSET).pow(3)
