"""Linear maps of waveforms whose gradients are written out, because autograd's own are slow.

For a real FFT it runs a complex one of full length, and for `unfold` it goes sample by sample.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """[batch, frames, size] -> [batch, samples], to the end of the last frame's last hop."""
    batch, count, size = frames.shape
    if size % hop:
        frames = functional.pad(frames, (0, -size % hop))
    parts = frames.unflatten(-1, (-1, hop))
    total = frames.new_zeros(batch, count + parts.shape[2] - 1, hop)
    for index, part in enumerate(parts.unbind(2)):
        total[:, index : index + count] += part
    return total.flatten(1)


def framed_spectrum(waveform: Tensor, window: Tensor, hop: int) -> Tensor:
    """[..., samples] -> complex [..., frames, bins], without padding."""
    if waveform.requires_grad and torch.is_grad_enabled():
        return _FramedSpectrum.apply(waveform, window, hop)
    return torch.fft.rfft(waveform.unfold(-1, len(window), hop) * window)


class _FramedSpectrum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, waveform: Tensor, window: Tensor, hop: int) -> Tensor:
        ctx.window, ctx.hop, ctx.shape = window, hop, waveform.shape
        return framed_spectrum(waveform, window, hop)

    @staticmethod
    def backward(ctx: Any, d_spectrum: Tensor) -> tuple[Tensor | None, ...]:
        size = len(ctx.window)
        # The inverse transform counts twice each bin that has a mirror image.
        shares = torch.ones(d_spectrum.shape[-1], device=d_spectrum.device)
        shares[1 : (size + 1) // 2] = 0.5
        d_frames = torch.fft.irfft(scale_bins(d_spectrum, shares), size, norm="forward")
        d_waveform = overlap_add(d_frames.reshape(-1, *d_frames.shape[-2:]) * ctx.window, ctx.hop)
        d_waveform = functional.pad(d_waveform, (0, ctx.shape[-1] - d_waveform.shape[-1]))
        return d_waveform.reshape(ctx.shape), None, None


def scale_bins(spectrum: Tensor, gains: Tensor) -> Tensor:
    """`spectrum * gains` for real gains, without making them complex."""
    pairs = torch.view_as_real(spectrum.resolve_conj()).flatten(-2)
    return torch.view_as_complex(
        (pairs * gains.repeat_interleave(2, dim=-1)).unflatten(-1, (-1, 2))
    )


def zero_phase_filter(waveform: Tensor, gains: Tensor) -> Tensor:
    """Circular, with a real gain for each bin of the whole waveform's FFT."""
    return _ZeroPhaseFilter.apply(waveform, gains)


class _ZeroPhaseFilter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, waveform: Tensor, gains: Tensor) -> Tensor:
        ctx.gains = gains
        return torch.fft.irfft(scale_bins(torch.fft.rfft(waveform), gains), waveform.shape[-1])

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return zero_phase_filter(d_out, ctx.gains), None  # The map is its own transpose.
