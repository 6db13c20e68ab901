"""The gated scan with its gradient on the CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from enhancer.kernels import differentiable, reference
from enhancer.kernels.cpu import gradients, sweeps
from enhancer.kernels.cpu.runtime import in_parallel, rows_of, thread_count
from enhancer.kernels.cpu.simd import GROUP
from enhancer.kernels.cpu.steps import QUAD, TAPS
from enhancer.kernels.differentiable import Sweep
from enhancer.kernels.operands import Direction, MambaState, ScanWeights


class NumbaKernels:
    """For sweeps with one lane, a multiple of GROUP channels, and ranks and states in fours."""

    def gradient_parts(self, sweep: Sweep) -> int:
        return thread_count(len(sweep.projected), sweep.projected.numel() // 2)

    def convolve(self, sweep: Sweep) -> Tensor:
        v = sweep.projected.new_empty(*sweep.projected.shape[:-1], sweep.sizes.inner)
        self._launch(sweeps.convolve, sweep, [v], self._scratch(sweep, (TAPS - 1, v.shape[-1])))
        return v

    def scan(self, sweep: Sweep, v: Tensor, selection: Tensor, out: Tensor) -> None:
        _, length, _, inner = v.shape
        scratch = self._scratch(sweep, (sweep.sizes.states, inner), (length, inner))
        self._launch(sweeps.scan, sweep, [v, selection, out], scratch)

    def scan_backward(
        self,
        sweep: Sweep,
        v: Tensor,
        selection: Tensor,
        d_out: Tensor,
        d_projected: Tensor,
        d_tables: Tensor,
    ) -> tuple[Tensor, Tensor]:
        length, (inner, _, rank, states) = v.shape[1], sweep.sizes
        d_v, d_selection = torch.empty_like(v), torch.zeros_like(selection)
        shapes = [(length, inner)] * 3 + [*gradients.scan_scratch(length, rank, states)]
        scratch = self._scratch(sweep, *shapes)
        tensors = [v, selection, d_out, d_projected, d_v, d_selection]
        self._launch(sweeps.scan_backward, sweep, tensors, [d_tables.zero_(), *scratch])
        return d_v, d_selection

    def convolve_backward(
        self, sweep: Sweep, d_v: Tensor, d_projected: Tensor, d_tables: Tensor
    ) -> None:
        _, length, _, inner = d_v.shape
        scratch = self._scratch(sweep, (TAPS - 1, inner), (length, inner), (length, inner))
        self._launch(sweeps.convolve_backward, sweep, [d_v, d_projected], [d_tables, *scratch])

    def _scratch(self, sweep: Sweep, *shapes: tuple[int, int]) -> list[Tensor]:
        return [sweep.table.new_empty(self.gradient_parts(sweep), *shape) for shape in shapes]

    def _launch(self, kernel: Any, sweep: Sweep, shared: list[Tensor], own: list[Tensor]) -> None:
        """The first axis of each tensor in `own` is the thread."""
        sequences, length, _, _ = sweep.projected.shape
        inner, _, rank, states = sweep.sizes
        walk = sweep.reverse, sweep.accumulate, rows_of(sweep.projected), rows_of(sweep.table)
        threads = len(own[0])

        def run(thread: int) -> None:
            first, stop = sequences * thread // threads, sequences * (thread + 1) // threads
            share = sweeps.Share(first, stop, length, inner, rank, states, *walk)
            kernel(share, *map(rows_of, shared), *(rows_of(tensor[thread]) for tensor in own))

        in_parallel(run, shares=threads, threads=threads)


def gated_scan(
    projected: Tensor, directions: Sequence[Direction], state: MambaState | None = None
) -> Tensor:
    """As `reference.gated_scan`, always in float32. Streaming is `inference.run`'s job."""
    inner, taps, rank, states = directions[0].weights.sizes
    if state is not None or taps != TAPS or not projected.numel():
        return reference.gated_scan(projected, directions, state)
    batch, length, lanes, _ = projected.shape
    sequences = projected.float().transpose(1, 2).reshape(batch * lanes, length, 1, -1)
    if extra := -inner % GROUP:
        sequences = functional.pad(sequences.unflatten(-1, (2, inner)), (0, extra)).flatten(-2)
    if extra or rank % QUAD or states % QUAD:
        directions = [Direction(_widen(weights), reverse) for weights, reverse in directions]
    out = differentiable.gated_scan(NumbaKernels(), sequences, directions)
    out = out.view(batch, lanes, length, -1).transpose(1, 2).to(projected.dtype)
    return out[..., :inner] if extra else out


def _widen(weights: ScanWeights) -> ScanWeights:
    """Add channels, ranks and states that do nothing, up to the sizes that the kernels take."""
    inner, _, rank, states = weights.sizes
    parts = weights.x_weight.split([rank, states, states])
    x_parts = [functional.pad(part, (0, -inner % GROUP, 0, -len(part) % QUAD)) for part in parts]
    wider = ScanWeights(
        *(torch.cat([w, w.new_zeros(-inner % GROUP, *w.shape[1:])]) for w in weights)
    )
    return wider._replace(
        x_weight=torch.cat(x_parts),
        dt_weight=functional.pad(wider.dt_weight, (0, -rank % QUAD)),
        a_log=functional.pad(wider.a_log, (0, -states % QUAD)),
    )
