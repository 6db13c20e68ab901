"""The gradients of the steps of a Mamba layer, each over the whole of one sequence.

Ranks and states are taken four at a time, which keeps them in registers, so both are multiples of
four. `d_table` has the rows of `table`, and is added to.
"""

import math

from enhancer.kernels.cpu import steps
from enhancer.kernels.cpu.runtime import inline, routine
from enhancer.kernels.cpu.scratch import Shapes
from enhancer.kernels.cpu.simd import (
    GROUP,
    LANES,
    Rows,
    Vector,
    halves,
    load,
    load_like,
    quarter_totals,
    scalar,
    shifted,
    store,
    total,
    zeros,
)
from enhancer.kernels.cpu.steps import DT_ROW, QUAD, TAPS, Rough, exp2, silu_and_slope

_LN_2 = math.log(2)
_FOUR_SUMS = QUAD * LANES
# The columns of `notes`. Each of four states has its decay, then what that kept of the state.
_STEP, _STEP_SLOPE, _D_STEP, _D_DRIVE, _STATES = range(0, 5 * GROUP, GROUP)


def scan_scratch(length: int, rank: int, states: int) -> Shapes:
    """The shapes of the `notes` and `sums` of `scan_backward`."""
    return (length, _STATES + 2 * QUAD * GROUP), (length, (rank + 2 * states) * LANES)


@inline
def _add(rows: Rows, row: int, at: int, value: Vector) -> None:
    store(rows, row, at, load(rows, row, at) + value)


@inline
def _add_products(sums: Rows, t: int, column: int, a: Vector, b: Vector) -> None:
    """Towards a sum over channels. Its lanes are added up once, when all channels are in."""
    (a_low, a_high), (b_low, b_high) = halves(a), halves(b)
    so_far = load_like(sums, t, column * LANES, a_low)
    store(sums, t, column * LANES, so_far + a_low * b_low + a_high * b_high)


@routine
def open_gate(
    z: Rows, d_gated: Rows, silu: Rows, d_y: Rows, d_z: Rows, count: int, inner: int, rough: Rough
) -> None:
    """All of the gate's gradient that does not need y: `d_z` is yet to be multiplied by it."""
    for t in range(count):
        for at in range(0, inner, GROUP):
            opening, slope = silu_and_slope(load(z, t, at), rough)
            d_result = load(d_gated, t, at)
            store(silu, t, at, opening)
            store(d_y, t, at, d_result * opening)
            store(d_z, t, at, d_result * slope)


@routine
def product(a: Rows, b: Rows, out: Rows, count: int, inner: int, accumulate: bool) -> None:
    for t in range(count):
        for at in range(0, inner, GROUP):
            value = load(a, t, at) * load(b, t, at)
            store(out, t, at, value + load(out, t, at) if accumulate else value)


@inline
def _advance(
    state: Vector,
    y: Vector,
    k: int,
    t: int,
    now: tuple[Vector, ...],
    rows: tuple[Rows, ...],
    rough: Rough,
) -> tuple[Vector, Vector]:
    step, drive, d_y = now
    rates, b, c, _, d_c, notes = rows
    decay = exp2(step * load(rates, k, 0), rough)
    kept = decay * state
    store(notes, t, _STATES + 2 * k * GROUP, decay)
    store(notes, t, _STATES + (2 * k + 1) * GROUP, kept)
    state = kept + drive * scalar(b, t, k)
    _add_products(d_c, t, k, d_y, state)
    return state, y + state * scalar(c, t, k)


@inline
def _retreat(
    own: tuple[Vector, Vector],
    shared: tuple[Vector, Vector],
    k: int,
    t: int,
    now: tuple[Vector, ...],
    rows: tuple[Rows, ...],
) -> tuple[tuple[Vector, Vector], tuple[Vector, Vector]]:
    """The gradients of one state and its rate, and those of the step size and the drive."""
    (d_state, d_rate), (d_step, d_drive), (step, drive, d_y) = own, shared, now
    rates, b, c, d_b, _, notes = rows
    d_state += d_y * scalar(c, t, k)
    _add_products(d_b, t, k, d_state, drive)
    d_exponent = d_state * load(notes, t, _STATES + (2 * k + 1) * GROUP)
    return (
        (d_state * load(notes, t, _STATES + 2 * k * GROUP), d_rate + d_exponent * step),
        (d_step + d_exponent * load(rates, k, 0), d_drive + d_state * scalar(b, t, k)),
    )


@routine
def _four_states(
    channels: tuple[Rows, Rows, Rows],
    rows: tuple[Rows, ...],
    skip: Rows,
    d_rates: Rows,
    length: int,
    first: bool,
    accumulate: bool,
    rough: Rough,
) -> None:
    """For one vector of channels: walk forward, noting every decay; then walk back."""
    (v, d_y, y), notes, zero = channels, rows[5], zeros(GROUP)
    h0 = h1 = h2 = h3 = zero
    through = load(skip, 0, 0) if first else zero
    for t in range(length):
        step, value = load(notes, t, _STEP), load(v, t, 0)
        now = step, step * value, load(d_y, t, 0)
        result = (load(y, t, 0) if accumulate else zero) + through * value
        h0, result = _advance(h0, result, 0, t, now, rows, rough)
        h1, result = _advance(h1, result, 1, t, now, rows, rough)
        h2, result = _advance(h2, result, 2, t, now, rows, rough)
        h3, result = _advance(h3, result, 3, t, now, rows, rough)
        store(y, t, 0, result)

    d0 = d1 = d2 = d3 = zero, zero
    for t in range(length - 1, -1, -1):
        step = load(notes, t, _STEP)
        now = step, step * load(v, t, 0), load(d_y, t, 0)
        shared = (zero, zero) if first else (load(notes, t, _D_STEP), load(notes, t, _D_DRIVE))
        d0, shared = _retreat(d0, shared, 0, t, now, rows)
        d1, shared = _retreat(d1, shared, 1, t, now, rows)
        d2, shared = _retreat(d2, shared, 2, t, now, rows)
        d3, shared = _retreat(d3, shared, 3, t, now, rows)
        store(notes, t, _D_STEP, shared[0])
        store(notes, t, _D_DRIVE, shared[1])
    _add(d_rates, 0, 0, d0[1] * _LN_2)
    _add(d_rates, 1, 0, d1[1] * _LN_2)
    _add(d_rates, 2, 0, d2[1] * _LN_2)
    _add(d_rates, 3, 0, d3[1] * _LN_2)


@routine
def scan_backward(
    v: Rows,
    selection: Rows,
    table: Rows,
    d_y: Rows,
    y: Rows,
    d_v: Rows,
    d_selection: Rows,
    d_table: Rows,
    notes: Rows,
    sums: Rows,
    length: int,
    sizes: tuple[int, int, int],
    accumulate: bool,
    rough: Rough,
) -> None:
    """The gradient of `step_sizes` and `recur`. It also writes their `y`, or adds to it."""
    inner, rank, states = sizes
    columns, skip_row = rank + 2 * states, DT_ROW + rank + 1
    steps.clear(sums, length, columns * LANES)
    for at in range(0, inner, GROUP):
        first = steps.first_step_weights(table, at, rank)
        for t in range(length):
            raw = steps.raw_step_size(first, selection, table, t, at, rank)
            step, slope = steps.softplus_and_slope(raw, rough)
            store(notes, t, _STEP, step)
            store(notes, t, _STEP_SLOPE, slope)

        for n in range(0, states, QUAD):
            b, c, rate_row = rank + n, rank + states + n, skip_row + 1 + n
            rows = (
                shifted(table, rate_row, at),
                shifted(selection, 0, b),
                shifted(selection, 0, c),
                shifted(sums, 0, b * LANES),
                shifted(sums, 0, c * LANES),
                notes,
            )
            channels = shifted(v, 0, at), shifted(d_y, 0, at), shifted(y, 0, at)
            skip, d_rates = shifted(table, skip_row, at), shifted(d_table, rate_row, at)
            _four_states(channels, rows, skip, d_rates, length, n == 0, accumulate | (n > 0), rough)

        for r in range(0, rank, QUAD):
            weights, d_weights = shifted(table, DT_ROW + r, at), shifted(d_table, DT_ROW + r, at)
            w0, w1, w2 = load(weights, 0, 0), load(weights, 1, 0), load(weights, 2, 0)
            w3, through = load(weights, 3, 0), load(table, skip_row, at)
            d_w0 = d_w1 = d_w2 = d_w3 = d_bias = d_skip = zeros(GROUP)
            for t in range(length):
                value, d_result, d_drive = (
                    load(v, t, at),
                    load(d_y, t, at),
                    load(notes, t, _D_DRIVE),
                )
                d_step = load(notes, t, _D_STEP) * _LN_2 + d_drive * value
                d_raw = d_step * load(notes, t, _STEP_SLOPE)
                store(d_v, t, at, d_result * through + d_drive * load(notes, t, _STEP))
                d_bias, d_skip = d_bias + d_raw, d_skip + d_result * value
                d_w0 += d_raw * scalar(selection, t, r)
                d_w1 += d_raw * scalar(selection, t, r + 1)
                d_w2 += d_raw * scalar(selection, t, r + 2)
                d_w3 += d_raw * scalar(selection, t, r + 3)
                _add_products(sums, t, r, d_raw, w0)
                _add_products(sums, t, r + 1, d_raw, w1)
                _add_products(sums, t, r + 2, d_raw, w2)
                _add_products(sums, t, r + 3, d_raw, w3)
            _add(d_weights, 0, 0, d_w0)
            _add(d_weights, 1, 0, d_w1)
            _add(d_weights, 2, 0, d_w2)
            _add(d_weights, 3, 0, d_w3)
            if r == 0:
                _add(d_table, DT_ROW + rank, at, d_bias)
                _add(d_table, skip_row, at, d_skip)

    four = zeros(_FOUR_SUMS)
    for t in range(length):
        for column in range(0, columns, QUAD):
            store(d_selection, t, column, quarter_totals(load_like(sums, t, column * LANES, four)))


@routine
def convolve_backward(
    u: Rows,
    table: Rows,
    slopes: Rows,
    d_v: Rows,
    d_u: Rows,
    d_table: Rows,
    length: int,
    inner: int,
    accumulate: bool,
) -> None:
    """The gradient of `convolve` from an empty history, given the `slopes` that it noted."""
    for at in range(0, inner, GROUP):
        w0, w1 = load(table, 0, at), load(table, 1, at)
        w2, w3 = load(table, 2, at), load(table, 3, at)
        # Tap 3 carries an input to its own step, and tap 0 to the third step after.
        d0 = d1 = d2 = d_w0 = d_w1 = d_w2 = d_w3 = d_bias = zero = zeros(GROUP)
        for t in range(length - 1, -1, -1):
            value, d3 = load(u, t, at), load(d_v, t, at) * load(slopes, t, at)
            so_far = load(d_u, t, at) if accumulate else zero
            store(d_u, t, at, so_far + d0 * w0 + d1 * w1 + d2 * w2 + d3 * w3)
            d_w0, d_w1 = d_w0 + d0 * value, d_w1 + d1 * value
            d_w2, d_w3 = d_w2 + d2 * value, d_w3 + d3 * value
            d0, d1, d2, d_bias = d1, d2, d3, d_bias + d3
        _add(d_table, 0, at, d_w0)
        _add(d_table, 1, at, d_w1)
        _add(d_table, 2, at, d_w2)
        _add(d_table, 3, at, d_w3)
        _add(d_table, TAPS, at, d_bias)


@routine
def norm_backward(
    x: Rows, d_normed: Rows, d_out: Rows, d_x: Rows, count: int, width: int, epsilon: float
) -> None:
    """d_x = d_out + the gradient through the norm of `gather`."""
    zero = zeros(LANES)
    for t in range(count):
        squares = products = zero
        for at in range(0, width, LANES):
            value = load_like(x, t, at, zero)
            squares += value * value
            products += value * load_like(d_normed, t, at, zero)
        inverse = 1 / (total(squares) / width + epsilon)
        scale, along = math.sqrt(inverse), total(products) / width * inverse
        for at in range(0, width, LANES):
            across = load_like(d_normed, t, at, zero) - load_like(x, t, at, zero) * along
            store(d_x, t, at, load_like(d_out, t, at, zero) + across * scale)
