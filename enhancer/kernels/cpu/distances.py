"""`reference.compressed_errors` with its gradient, in one pass over the spectra for each."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from enhancer.kernels.cpu.bins import load_complex
from enhancer.kernels.cpu.runtime import inline, kernel, rows_of, share_out
from enhancer.kernels.cpu.simd import (
    GROUP,
    Rows,
    Vector,
    interleave,
    load,
    store,
    zeros,
)
from enhancer.kernels.cpu.steps import exp2, log2
from enhancer.kernels.operands import COMPRESSION, POWER_FLOOR

_TILE = 16  # the frames whose errors are summed in registers


@inline
def _compress(spectrum: Rows, frame: int, at: int) -> tuple[Vector, ...]:
    """Real and imaginary parts, power, compressed magnitude, and the factor that compresses."""
    real, imaginary = load_complex(spectrum, frame, at)
    power = real * real + imaginary * imaginary
    octaves = log2(power + POWER_FLOOR)
    size, shrink = exp2(octaves * (COMPRESSION / 2)), exp2(octaves * ((COMPRESSION - 1) / 2))
    return real, imaginary, power, size, shrink


@kernel
def _measure(
    heard: Rows, wanted: Rows, sums: Rows, powers: Rows, first: int, stop: int, frames: int
) -> None:
    """`sums` has three rows for each tile. `powers` holds all heard frames, then all wanted."""
    bins = powers[1] // 4
    for tile in range(first, stop):
        for start in range(0, bins, GROUP):
            at = min(start, bins - GROUP)  # The last vector overlaps the one before.
            magnitudes = values = zeros(GROUP)
            for frame in range(tile * _TILE, min((tile + 1) * _TILE, frames)):
                real, imaginary, power, size, shrink = _compress(heard, frame, at)
                other = _compress(wanted, frame, at)
                along, across = (
                    real * shrink - other[0] * other[4],
                    imaginary * shrink - other[1] * other[4],
                )
                magnitudes += (size - other[3]) * (size - other[3])
                values += along * along + across * across
                store(powers, frame, at, power)
                store(powers, frames + frame, at, other[2])
            store(sums, 3 * tile, at, magnitudes)
            store(sums, 3 * tile + 1, at, values)
            store(sums, 3 * tile + 2, at, values - magnitudes)


@kernel
def _measure_backward(
    heard: Rows, wanted: Rows, d_sums: Rows, d_power: Rows, d_heard: Rows, first: int, stop: int
) -> None:
    bins = d_sums[1] // 4
    for frame in range(first, stop):
        for start in range(0, bins, GROUP):
            at = min(start, bins - GROUP)
            real, imaginary, power, size, shrink = _compress(heard, frame, at)
            other = _compress(wanted, frame, at)
            d_value, d_phase = load(d_sums, 1, at) * 2.0, load(d_sums, 2, at) * 2.0
            along = (real * shrink - other[0] * other[4]) * shrink
            across = (imaginary * shrink - other[1] * other[4]) * shrink
            d_along, d_across = along * (d_value + d_phase), across * (d_value + d_phase)
            # Through the power, of which `size` and `shrink` are powers.
            radial = (size - other[3]) * size * load(d_sums, 0, at) * (2 * COMPRESSION)
            radial += (along * real + across * imaginary) * (d_value * (COMPRESSION - 1) - d_phase)
            radial = radial / (power + POWER_FLOOR) + load(d_power, frame, at) * 2.0
            gradient = interleave(d_along + radial * real, d_across + radial * imaginary)
            store(d_heard, frame, 2 * at, gradient)


def _pairs(spectrum: Tensor) -> Rows:
    return rows_of(torch.view_as_real(spectrum).flatten(-2))


class _CompressedErrors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, heard: Tensor, wanted: Tensor) -> tuple[Tensor, ...]:
        frames, bins = heard.shape[:-1].numel(), heard.shape[-1]
        sums, powers = torch.empty(-(-frames // _TILE), 3, bins), torch.empty(2, *heard.shape)
        operands = _pairs(heard), _pairs(wanted), rows_of(sums), rows_of(powers)
        share_out(lambda *span: _measure(*operands, *span, frames), len(sums), heard.numel())
        heard_power, wanted_power = powers
        ctx.save_for_backward(heard, wanted)
        ctx.mark_non_differentiable(wanted_power)
        ctx.set_materialize_grads(False)
        return sums.sum(0) / frames, heard_power, wanted_power

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_errors: Tensor | None, d_power: Tensor | None, _: None) -> Any:
        heard, wanted = ctx.saved_tensors
        frames, bins, d_heard = heard.shape[:-1].numel(), heard.shape[-1], torch.empty_like(heard)
        d_sums = torch.zeros(3, bins) if d_errors is None else (d_errors / frames).contiguous()
        d_powers = torch.zeros(bins) if d_power is None else d_power.contiguous()
        by_frame = (d_powers.data_ptr(), 0) if d_power is None else rows_of(d_powers)
        operands = _pairs(heard), _pairs(wanted), rows_of(d_sums), by_frame, _pairs(d_heard)
        share_out(lambda *span: _measure_backward(*operands, *span), frames, heard.numel())
        return d_heard, None


def compressed_errors(heard: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """None where the kernels do not suit the spectra."""
    alike = heard.shape == wanted.shape and heard.dtype == wanted.dtype == torch.complex64
    if not alike or wanted.requires_grad or heard.shape[-1] < GROUP:
        return None
    return _CompressedErrors.apply(heard.contiguous(), wanted.contiguous())
