"""An RMS norm on its own, with its gradient: PyTorch makes about ten passes over memory for it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from enhancer.kernels.cpu import gradients, steps
from enhancer.kernels.cpu.runtime import kernel, rows_of, share_out
from enhancer.kernels.cpu.simd import GROUP, Rows, shifted

_TILE = 32


@kernel
def _forward(x: Rows, weight: Rows, out: Rows, first: int, stop: int, epsilon: float) -> None:
    width = x[1] // 4
    for row in range(first, stop, _TILE):
        count, part = min(_TILE, stop - row), shifted(out, row, 0)
        steps.gather(shifted(x, row, 0), part, count, width, True, epsilon)
        gradients.product(part, weight, part, count, width, False)


@kernel
def _backward(x: Rows, table: Rows, d_out: Rows, d_x: Rows, tokens: int, epsilon: float) -> None:
    """The table's rows: the weight, its gradient, and zeros."""
    width, address = x[1] // 4, table[0]
    weight, d_weight, zero = (address, 0), (address + table[1], 0), (address + 2 * table[1], 0)
    for row in range(0, tokens, _TILE):
        count, own = min(_TILE, tokens - row), shifted(x, row, 0)
        d_result, part = shifted(d_out, row, 0), shifted(d_x, row, 0)
        steps.gather(own, part, count, width, True, epsilon)
        gradients.product(part, d_result, d_weight, count, width, True)
        gradients.product(d_result, weight, part, count, width, False)
        gradients.norm_backward(own, part, zero, part, count, width, epsilon)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        out, tokens = torch.empty_like(x), x.shape[:-1].numel()
        operands = rows_of(x), (rows_of(weight)[0], 0), rows_of(out)
        share_out(lambda *span: _forward(*operands, *span, epsilon), tokens, x.numel() // 16)
        ctx.save_for_backward(x, weight)
        ctx.epsilon = epsilon
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        table = torch.cat([weight[None], weight.new_zeros(2, len(weight))])
        d_out, d_x = d_out.contiguous(), torch.empty_like(x)
        _backward(*map(rows_of, (x, table, d_out, d_x)), x.shape[:-1].numel(), ctx.epsilon)
        return d_x, table[1], None


def rms_norm(x: Tensor, norm: nn.RMSNorm) -> Tensor:
    x = x.float()
    if x.shape[-1] % GROUP or norm.weight.shape != x.shape[-1:]:
        return norm(x)
    return _RmsNorm.apply(x.contiguous(), norm.weight, norm.eps or torch.finfo(x.dtype).eps)
