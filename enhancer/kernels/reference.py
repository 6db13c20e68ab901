"""Plain PyTorch: the definitions that every fast kernel is held to."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from enhancer.kernels.operands import (
    COMPRESSION,
    NORM_EPSILON,
    POWER_FLOOR,
    Direction,
    MambaState,
    ScanWeights,
    clip_by_clip,
)

Recurrence = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def selective_scan(
    u: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, hidden: Tensor
) -> tuple[Tensor, Tensor]:
    """Run `h = exp(dt a) h + dt b u` and `y = c . h`; return `y` and the last `h`.

    `u`, `dt`: [sequences, length, inner]. `b`, `c`: [sequences, length, state].
    `a`: [state, inner]. `hidden`: [sequences, state, inner].
    """
    outputs = []
    for u_now, dt_now, b_now, c_now in zip(*(x.unbind(1) for x in (u, dt, b, c)), strict=True):
        decay = torch.exp(dt_now[:, None] * a)
        hidden = decay * hidden + (dt_now * u_now)[:, None] * b_now[..., None]
        outputs.append((hidden * c_now[..., None]).sum(1))
    return torch.stack(outputs, 1), hidden


def gated_scan(
    projected: Tensor,
    directions: Sequence[Direction],
    state: MambaState | None = None,
    recurrence: Recurrence = selective_scan,
) -> Tensor:
    """[batch, length, lanes, 2 * inner] (u, then z) -> sum of the directions' scans * silu(z)."""
    batch, length, lanes, _ = projected.shape
    u, gate = projected.transpose(1, 2).flatten(0, 1).chunk(2, dim=-1)
    scans = [
        _causal_scan(u.flip(1), weights, state, recurrence).flip(1)
        if reverse
        else _causal_scan(u, weights, state, recurrence)
        for weights, reverse in directions
    ]
    gated = sum(scans[1:], scans[0]) * functional.silu(gate)
    return gated.to(projected.dtype).reshape(batch, lanes, length, -1).transpose(1, 2)


def _causal_scan(
    u: Tensor, weights: ScanWeights, state: MambaState | None, recurrence: Recurrence
) -> Tensor:
    sequences, length, _ = u.shape
    inner, taps, rank, states = weights.sizes
    precise = torch.promote_types(u.dtype, torch.float32)
    if state is None:
        history = u.new_zeros(sequences, taps - 1, inner)
        hidden = u.new_zeros(sequences, states, inner, dtype=precise)
    else:
        history, hidden = state.history.to(u.dtype), state.hidden.clone()

    padded = torch.cat([history, u], dim=1)
    u = functional.conv1d(padded.mT, weights.conv_weight, weights.conv_bias, groups=inner).mT
    u = functional.silu(u)
    low_rank, b, c = functional.linear(u, weights.x_weight).split([rank, states, states], dim=-1)
    dt = functional.linear(low_rank, weights.dt_weight).to(precise) + weights.dt_bias
    u, b, c = u.to(precise), b.to(precise), c.to(precise)
    y, hidden = recurrence(u, functional.softplus(dt), -weights.a_log.exp().T, b, c, hidden)

    if state is not None:
        state.history.copy_(padded[:, length:].detach())
        state.hidden.copy_(hidden.detach())
    return y + weights.skip * u


def instance_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On [batch, frames, bins, channels], with statistics over all frames and bins of a clip."""
    # Not group_norm: its channels-last sums lose enough digits to miss conformance.
    centred = x - x.mean((1, 2), keepdim=True, dtype=torch.float32)
    variance = centred.square().mean((1, 2), keepdim=True)
    return torch.addcmul(bias, centred, weight * (variance + NORM_EPSILON).rsqrt())


def instance_norm_prelu(
    x: Tensor, weight: Tensor, bias: Tensor, slope: Tensor, lengths: Tensor | None = None
) -> Tensor:
    """`lengths` are the frames of each clip in a padded batch. The padding comes out as zeros."""
    if lengths is not None:
        return clip_by_clip(lambda clip: instance_norm_prelu(clip, weight, bias, slope), x, lengths)
    return functional.prelu(instance_norm(x, weight, bias).movedim(-1, 1), slope).movedim(1, -1)


def compressed_errors(heard: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Complex [batch, frames, bins] -> mean squared errors [3, bins], and the power of each.

    The errors are those of the compressed magnitude, of the spectrum with that magnitude, and of
    the phase. The last is the second less the first, and its gradient only turns a bin.
    """

    def compress(spectrum: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pairs = torch.view_as_real(spectrum)
        real, imaginary = pairs.unbind(-1)
        power = real.square() + imaginary.square()
        soft = power + POWER_FLOOR
        return power, soft ** (COMPRESSION / 2), pairs * soft[..., None].rsqrt()

    (heard_power, size, direction), (wanted_power, other_size, other_direction) = map(
        compress, (heard, wanted)
    )

    def distance(size: Tensor) -> Tensor:
        gap = size[..., None] * direction - other_size[..., None] * other_direction
        return gap.square().sum(dim=-1)

    magnitudes = (size - other_size).square()
    errors = magnitudes, distance(size), distance(size.detach()) - magnitudes.detach()
    return torch.stack(errors).mean(dim=(1, 2)), heard_power, wanted_power
