"""The four kernels of training, over sequences that lie one after another in memory."""

import math
from typing import NamedTuple

from enhancer.kernels.cpu import steps
from enhancer.kernels.cpu.runtime import inline, kernel
from enhancer.kernels.cpu.simd import (
    GROUP,
    Rows,
    Vector,
    load,
    scalar,
    shifted,
    store,
    total,
    zeros,
)
from enhancer.kernels.cpu.steps import DT_ROW, TAPS, exp2, over_one_plus_exp, walk

_LN_2 = math.log(2)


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


@inline
def _add(rows: Rows, row: int, at: int, value: Vector) -> None:
    store(rows, row, at, load(rows, row, at) + value)


@inline
def _sigmoid(x: Vector) -> Vector:
    return over_one_plus_exp(zeros(GROUP) + 1.0, x)


@inline
def _silu_slope(x: Vector, sigmoid_x: Vector) -> Vector:
    return sigmoid_x * (1.0 + x * (1.0 - sigmoid_x))


@kernel
def convolve(share: Share, v: Rows, history: Rows) -> None:
    for s in range(share.first, share.stop):
        steps.clear(history, TAPS - 1, share.inner)
        u, target = _sequence(share, share.projected, s), _sequence(share, v, s)
        steps.convolve(u, share.table, history, target, None, share.length, share.inner)


@kernel
def scan(share: Share, v: Rows, selection: Rows, out: Rows, hidden: Rows, y: Rows) -> None:
    _, _, length, inner, rank, states, _, accumulate, projected, table = share
    for s in range(share.first, share.stop):
        chosen, sizes = _sequence(share, selection, s), (inner, rank, states)
        steps.clear(hidden, states, inner)
        # y holds each step size until the scan replaces it with that step's result.
        steps.step_sizes(chosen, table, y, length, inner, rank)
        steps.recur(_sequence(share, v, s), y, chosen, table, hidden, y, length, sizes, False)
        z = shifted(_sequence(share, projected, s), 0, inner)
        steps.gate(y, z, _sequence(share, out, s), length, inner, accumulate)


@kernel
def convolve_backward(share: Share, d_v: Rows, d_projected: Rows, d_table: Rows) -> None:
    length, table = share.length, share.table
    for s in range(share.first, share.stop):
        u, d_u = _sequence(share, share.projected, s), _sequence(share, d_projected, s)
        d_result = _sequence(share, d_v, s)
        for at in range(0, share.inner, GROUP):
            w0, w1 = load(table, 0, at), load(table, 1, at)
            w2, w3 = load(table, 2, at), load(table, 3, at)
            u0 = u1 = u2 = d_u0 = d_u1 = d_u2 = zeros(GROUP)
            # An input's gradient is complete when it leaves the window, three steps later.
            for t in range(length + TAPS - 1):
                d_mixed = zeros(GROUP)
                if t < length:
                    u3 = load(u, t, at)
                    mixed = load(table, TAPS, at) + w0 * u0 + w1 * u1 + w2 * u2 + w3 * u3
                    d_mixed = load(d_result, t, at) * _silu_slope(mixed, _sigmoid(mixed))
                    _add(d_table, 0, at, d_mixed * u0)
                    _add(d_table, 1, at, d_mixed * u1)
                    _add(d_table, 2, at, d_mixed * u2)
                    _add(d_table, 3, at, d_mixed * u3)
                    _add(d_table, TAPS, at, d_mixed)
                    u0, u1, u2 = u1, u2, u3
                oldest, complete = t - (TAPS - 1), d_u0 + d_mixed * w0
                if oldest >= 0:
                    if share.accumulate:
                        complete += load(d_u, oldest, at)
                    store(d_u, oldest, at, complete)
                d_u0, d_u1, d_u2 = d_u1 + d_mixed * w1, d_u2 + d_mixed * w2, d_mixed * w3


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
    notes: Rows,
    sums: Rows,
    d_hidden: Rows,
) -> None:
    """For each vector of channels: walk forward, noting every state and decay; then walk back.

    The scratch is one vector wide: `notes` has 2 * states + 3 rows for each step and for one
    before, and `sums` a row for each value of the selection, to be summed over its lanes.
    """
    _, _, length, inner, rank, states, _, accumulate, projected, table = share
    columns, span, skip_row = rank + 2 * states, 2 * states + 3, DT_ROW + rank + 1
    for s in range(share.first, share.stop):
        values, d_values = _sequence(share, v, s), _sequence(share, d_v, s)
        chosen, d_gated = _sequence(share, selection, s), _sequence(share, d_out, s)
        z = shifted(_sequence(share, projected, s), 0, inner)
        d_z = shifted(_sequence(share, d_projected, s), 0, inner)
        steps.clear(sums, length * columns, GROUP)
        for at in range(0, inner, GROUP):
            skip = load(table, skip_row, at)
            for t in range(length):
                now = shifted(notes, (t + 1) * span, 0)
                raw = steps.raw_step_size(chosen, table, t, at, rank)
                store(now, 2 * states, 0, steps.softplus(raw))
                store(now, 2 * states + 1, 0, _sigmoid(raw))

            steps.clear(notes, states, GROUP)
            for t in range(length):
                before, now = shifted(notes, t * span, 0), shifted(notes, (t + 1) * span, 0)
                step, value = load(now, 2 * states, 0), load(values, t, at)
                drive, y = step * value, skip * value
                for n in range(states):
                    decay = exp2(step * load(table, skip_row + 1 + n, at))
                    state = decay * load(before, n, 0) + drive * scalar(chosen, t, rank + n)
                    store(now, n, 0, state)
                    store(now, states + n, 0, decay)
                    y += state * scalar(chosen, t, rank + states + n)
                gate, d_result = load(z, t, at), load(d_gated, t, at)
                opening = _sigmoid(gate)
                d_gate = d_result * y * _silu_slope(gate, opening)
                store(d_z, t, at, d_gate + load(d_z, t, at) if accumulate else d_gate)
                store(now, 2 * states + 2, 0, d_result * gate * opening)

            steps.clear(d_hidden, states, GROUP)
            for t in range(length - 1, -1, -1):
                before, now = shifted(notes, t * span, 0), shifted(notes, (t + 1) * span, 0)
                step, value = load(now, 2 * states, 0), load(values, t, at)
                d_y, d_chosen = load(now, 2 * states + 2, 0), shifted(sums, t * columns, 0)
                d_drive = d_step = zeros(GROUP)
                for n in range(states):
                    d_state = load(d_hidden, n, 0) + d_y * scalar(chosen, t, rank + states + n)
                    _add(d_chosen, rank + n, 0, d_state * (step * value))
                    _add(d_chosen, rank + states + n, 0, d_y * load(now, n, 0))
                    d_drive += d_state * scalar(chosen, t, rank + n)
                    d_state *= load(now, states + n, 0)
                    store(d_hidden, n, 0, d_state)
                    d_exponent = d_state * load(before, n, 0)
                    _add(d_table, skip_row + 1 + n, at, d_exponent * (step * _LN_2))
                    d_step += d_exponent * load(table, skip_row + 1 + n, at)
                d_raw = (d_step * _LN_2 + d_drive * value) * load(now, 2 * states + 1, 0)
                for r in range(rank):
                    _add(d_chosen, r, 0, d_raw * load(table, DT_ROW + r, at))
                    _add(d_table, DT_ROW + r, at, d_raw * scalar(chosen, t, r))
                _add(d_table, DT_ROW + rank, at, d_raw)
                _add(d_table, skip_row, at, d_y * value)
                store(d_values, t, at, d_y * skip + d_drive * step)

        target = _sequence(share, d_selection, s)
        for t in range(length):
            for column in range(columns):
                store(target, t, column, total(load(sums, t * columns + column, 0)))
