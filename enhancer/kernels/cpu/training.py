"""`x + mixer(norm(x))` with its gradient, in the fused kernels. Only `x` is kept in between."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from enhancer.kernels.cpu import fused_backward, inference, matmul
from enhancer.kernels.cpu.fused_backward import Matrices, Scratch
from enhancer.kernels.cpu.inference import Packed
from enhancer.kernels.cpu.matmul import HEIGHT
from enhancer.kernels.cpu.runtime import in_parallel, rows_of, thread_count
from enhancer.kernels.cpu.scratch import borrow
from enhancer.kernels.cpu.steps import QUAD
from enhancer.kernels.operands import Layer, ScanWeights
from enhancer.kernels.packing import packed_once
from enhancer.kernels.precision import product_dtype


def add_mixed(mixer: Any, x: Tensor) -> Tensor | None:
    """`x + mixer(x)`; None where the kernels do not suit its `layer()`."""
    layer: Layer = mixer.layer()
    if layer.pre_norm is None or mixer.scan_sizes.rank % QUAD or mixer.scan_sizes.states % QUAD:
        return None
    with torch.no_grad():
        packed = packed_once(mixer, inference.pack, product_dtype("cpu"))
    if packed is None or x.shape[-1] != packed.plan.width:
        return None
    (path,) = layer.paths
    scans = [weight for weights, _ in path.directions for weight in weights]
    weights = layer.pre_norm.weight, path.in_weight, path.out_weight, *scans
    return _AddMixed.apply(packed, x.float().contiguous(), *weights)


class _AddMixed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, packed: Packed, x: Tensor, *weights: Tensor) -> Tensor:
        ctx.packed = packed
        ctx.save_for_backward(x, *weights)
        return inference.run_packed(packed, x, None, reverse=False, residual=True)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, norm_weight, in_weight, out_weight, *rest = ctx.saved_tensors
        each = len(ScanWeights._fields)
        scans = [ScanWeights(*rest[at : at + each]) for at in range(0, len(rest), each)]
        transposed = [
            matmul.pack((in_weight * norm_weight).T, ctx.packed.bfloat16),
            matmul.pack(out_weight.T, ctx.packed.bfloat16),
            torch.stack([matmul.pack(scan.x_weight.T, False) for scan in scans]),
        ]
        d_x, d_in, d_out_weight, d_selects, d_tables = _gradients(
            ctx.packed, transposed, x, d_out.contiguous()
        )
        d_scans = [
            gradient
            for scan, d_select, d_table in zip(scans, d_selects, d_tables, strict=True)
            for gradient in scan.gradients(d_table, d_select)
        ]
        return None, d_x, (d_in * in_weight).sum(0), d_in * norm_weight, d_out_weight, *d_scans


def _gradients(
    packed: Packed, transposed: list[Tensor], x: Tensor, d_out: Tensor
) -> tuple[Tensor, ...]:
    """Of `x`, the input projection times the norm's weight, the output's, x_weights and tables."""
    plan, length, d_x = packed.plan, x.shape[1], torch.empty_like(x)
    width, inner, chosen = plan.width, plan.inner, plan.rank + 2 * plan.states
    sequences = x.numel() // (length * width)
    threads = thread_count(sequences, sequences * length * inner)
    # Each thread has a fixed share and sums of its own, so that a step repeats exactly.
    d_in = x.new_zeros(threads, width + HEIGHT, 2 * inner)
    d_out_weight = x.new_zeros(threads, width + HEIGHT, inner)
    d_selects = x.new_zeros(threads, plan.directions, (chosen + HEIGHT) * inner)
    d_tables = x.new_zeros(threads, plan.directions, packed.weights.tables[1] // 4)
    sums = d_in, d_out_weight, d_selects, d_tables

    def run(thread: int) -> None:
        first, stop = sequences * thread // threads, sequences * (thread + 1) // threads
        *buffers, paired = borrow(fused_backward.scratch_shapes(plan, length))
        fused_backward.mix_backward(
            rows_of(x),
            rows_of(d_out),
            rows_of(d_x),
            (first, stop, length, sequences // len(x)),
            plan,
            packed.weights,
            Matrices._make([*map(rows_of, transposed), packed.weights.tables]),
            Matrices(*(rows_of(tensor[thread]) for tensor in sums)),
            Scratch(*buffers),
            paired if packed.bfloat16 else None,
            packed.epsilon,
        )

    in_parallel(run, shares=threads, threads=threads)
    d_in, d_out_weight, d_selects, d_tables = (tensor.sum(0) for tensor in sums)
    d_selects, d_tables = (tensor.unflatten(1, (-1, inner)) for tensor in (d_selects, d_tables))
    return d_x, d_in[:width].T, d_out_weight[:width], d_selects[:, :chosen], d_tables
