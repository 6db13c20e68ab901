"""The four kernels of `differentiable`, over sequences that lie one after another in memory.

They train the layers that `fused_backward` does not.
"""

from typing import NamedTuple

from enhancer.kernels.cpu import gradients, steps
from enhancer.kernels.cpu.runtime import inline, kernel
from enhancer.kernels.cpu.simd import Rows, shifted
from enhancer.kernels.cpu.steps import TAPS, walk


class Share(NamedTuple):
    """One thread's part of a `Sweep`."""

    first: int
    stop: int
    length: int
    inner: int
    rank: int
    states: int
    reverse: bool
    accumulate: bool
    projected: Rows
    table: Rows


@inline
def _sequence(share: Share, tokens: Rows, sequence: int) -> Rows:
    return walk(tokens, sequence * share.length, share.length, share.reverse)


@kernel
def convolve(share: Share, v: Rows, history: Rows) -> None:
    for s in range(share.first, share.stop):
        steps.clear(history, TAPS - 1, share.inner)
        u, target = _sequence(share, share.projected, s), _sequence(share, v, s)
        steps.convolve(u, share.table, history, target, None, share.length, share.inner, None)


@kernel
def scan(share: Share, v: Rows, selection: Rows, out: Rows, hidden: Rows, y: Rows) -> None:
    _, _, length, inner, rank, states, _, accumulate, projected, table = share
    for s in range(share.first, share.stop):
        chosen, sizes = _sequence(share, selection, s), (inner, rank, states)
        steps.clear(hidden, states, inner)
        # y holds each step size until the scan replaces it with that step's result.
        steps.step_sizes(chosen, table, y, length, inner, rank, None)
        steps.recur(_sequence(share, v, s), y, chosen, table, hidden, y, length, sizes, False, None)
        z = shifted(_sequence(share, projected, s), 0, inner)
        steps.gate(y, z, _sequence(share, out, s), length, inner, accumulate, None)


@kernel
def convolve_backward(
    share: Share, d_v: Rows, d_projected: Rows, d_table: Rows, history: Rows, v: Rows, slopes: Rows
) -> None:
    _, _, length, inner, _, _, _, accumulate, projected, table = share
    for s in range(share.first, share.stop):
        u, d_u = _sequence(share, projected, s), _sequence(share, d_projected, s)
        steps.clear(history, TAPS - 1, inner)
        steps.convolve(u, table, history, v, slopes, length, inner, None)
        d_result = _sequence(share, d_v, s)
        gradients.convolve_backward(
            u, table, slopes, d_result, d_u, d_table, length, inner, accumulate
        )


@kernel
def scan_backward(
    share: Share,
    v: Rows,
    selection: Rows,
    d_out: Rows,
    d_projected: Rows,
    d_v: Rows,
    d_selection: Rows,
    d_table: Rows,
    y: Rows,
    d_y: Rows,
    d_gate: Rows,
    notes: Rows,
    sums: Rows,
) -> None:
    _, _, length, inner, rank, states, _, accumulate, projected, table = share
    for s in range(share.first, share.stop):
        z = shifted(_sequence(share, projected, s), 0, inner)
        gradients.open_gate(z, _sequence(share, d_out, s), y, d_y, d_gate, length, inner, None)
        gradients.scan_backward(
            _sequence(share, v, s),
            _sequence(share, selection, s),
            table,
            d_y,
            y,
            _sequence(share, d_v, s),
            _sequence(share, d_selection, s),
            d_table,
            notes,
            sums,
            length,
            (inner, rank, states),
            False,
            None,
        )
        d_z = shifted(_sequence(share, d_projected, s), 0, inner)
        gradients.product(d_gate, y, d_z, length, inner, accumulate)
