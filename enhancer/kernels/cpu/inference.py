"""Runs a mixer through the fused kernel: packs its weights, and lends each thread its scratch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from enhancer.kernels.cpu import fused, matmul, simd
from enhancer.kernels.cpu.fused import TILE, Plan, Scratch, Weights
from enhancer.kernels.cpu.norms import instance_norm_prelu as instance_norm_prelu
from enhancer.kernels.cpu.runtime import rows_of, share_out
from enhancer.kernels.cpu.scratch import Shapes, borrow
from enhancer.kernels.cpu.simd import GROUP, LANES
from enhancer.kernels.cpu.steps import TAPS
from enhancer.kernels.operands import Layer, MambaState
from enhancer.kernels.packing import fold_join, packed_once
from enhancer.kernels.precision import product_dtype


class Packed(NamedTuple):
    plan: Plan
    weights: Weights
    epsilon: float
    bfloat16: bool
    tensors: list[Tensor]  # what `weights` points into


def run(
    mixer: nn.Module,
    x: Tensor,
    state: MambaState | None,
    reverse: bool,
    residual: bool,
    lengths: Tensor | None = None,
) -> Tensor | None:
    """`mixer(x)`, plus `x` if `residual`; None where the kernel does not suit its `layer()`."""
    packed = packed_once(mixer, pack, product_dtype("cpu"))
    if packed is None or lengths is not None or x.shape[-1] != packed.plan.width or not x.numel():
        return None
    return run_packed(packed, x.float().contiguous(), state, reverse, residual)


def run_packed(
    packed: Packed, x: Tensor, state: MambaState | None, reverse: bool, residual: bool
) -> Tensor:
    plan, out = packed.plan, torch.empty_like(x)
    length = x.shape[1]
    sequences = x.numel() // (length * plan.width)
    lanes = sequences // x.shape[0]
    carried = {}
    if state is not None:
        if plan.directions != 1:
            raise ValueError("Only a mixer with one direction can stream.")
        state.check(sequences, plan.inner, TAPS, plan.states)
        carried = {"history": rows_of(state.history), "hidden": rows_of(state.hidden)}

    shapes = scratch_shapes(plan, length)

    def run_share(first: int, stop: int) -> None:
        *buffers, paired = borrow(shapes)
        fused.mix(
            rows_of(x),
            rows_of(out),
            (first, stop, length, lanes),
            plan,
            packed.weights,
            Scratch(*buffers)._replace(**carried),
            paired if packed.bfloat16 else None,
            packed.epsilon,
            reverse,
            residual,
            state is not None,
        )

    share_out(run_share, sequences, work=sequences * length * plan.inner)
    return out


def scratch_shapes(plan: Plan, length: int) -> Shapes:
    """Those of `Scratch`, then of the rows for bfloat16 pairs."""
    whole = length + -length % TILE
    kept, inner = whole if plan.shared else TILE, plan.inner
    shapes = [(whole, plan.width), (whole, plan.width), (kept, 2 * inner), (kept, inner)]
    shapes += [(TILE, inner), (TILE, inner), (TILE, plan.columns)]
    shapes += [(TILE * (TAPS - 1), inner), (TILE * plan.states, inner)]
    return (*shapes, (TILE, max(inner, plan.width)))


def pack(layer: Layer, dtype: torch.dtype) -> Packed | None:
    paths, pre_norm, join = layer
    directions = [direction for path in paths for direction in path.directions]
    inner, taps, rank, states = directions[0].weights.sizes
    width = len(paths[0].out_weight)
    if taps != TAPS or inner % GROUP or width % LANES:
        return None
    bfloat16 = dtype == torch.bfloat16 and simd.BFLOAT16 and width % GROUP == 0

    ins, outs = [path.in_weight for path in paths], [path.out_weight for path in paths]
    bypass = finish = ins[0].new_zeros(width, width)
    epsilon = 0.0
    if pre_norm is not None:
        ins = [weight * pre_norm.weight for weight in ins]
        epsilon = pre_norm.eps or torch.finfo(torch.float32).eps
    if join is not None:
        outs, bypass = fold_join(paths, join)
        finish, epsilon = join.table(), join.norm.eps

    def stacked(weights: list[Tensor]) -> Tensor:
        return torch.stack([matmul.pack(weight, bfloat16) for weight in weights])

    tensors = [
        stacked(ins),
        stacked([weights.x_weight for weights, _ in directions]),
        torch.stack([weights.table().flatten() for weights, _ in directions]),
        stacked(outs),
        stacked([bypass]),
        finish.float(),
    ]
    plan = Plan(
        width=width,
        inner=inner,
        rank=rank,
        states=states,
        columns=matmul.padded(rank + 2 * states),
        directions=len(directions),
        shared=int(len(directions) > len(paths)),
        reverses=sum(reverse << index for index, (_, reverse) in enumerate(directions)),
        pre_norm=int(pre_norm is not None),
        joined=int(join is not None),
    )
    return Packed(plan, Weights(*map(rows_of, tensors)), epsilon, bfloat16, tensors)
