"""The steps of a Mamba layer, each over a few tokens of one sequence.

`table` is `ScanWeights.table()` with TAPS taps. `inner` is a multiple of GROUP.
"""

import math

from enhancer.kernels.cpu.runtime import inline, routine
from enhancer.kernels.cpu.simd import (
    AVX512,
    GROUP,
    LANES,
    Rows,
    Vector,
    add_to_exponent,
    at_least,
    at_most,
    fraction,
    load,
    load_like,
    magnitude,
    one_if_positive,
    scalar,
    shifted,
    split_exponent,
    store,
    times_power_of_two,
    total,
    zeros,
)
from enhancer.kernels.polynomials import EXP2, LOG1P, ROUGH_EXP2, ROUGH_LOG1P

TAPS = 4
DT_ROW = TAPS + 1
QUAD = 4  # the states that are held in registers together
_LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**23  # A sum with this is whole, and holds the integer in its lowest bits.
_EXPONENT_LIMIT = 80.0  # well short of denormals, which are very slow on some processors


Rough = Rows | None  # Unless None, the shorter polynomials are used. Known when compiling.


@inline
def exp2(x: Vector, rough: Rough = None) -> Vector:
    """For x up to _EXPONENT_LIMIT."""
    x = at_least(x, -_EXPONENT_LIMIT)
    if rough is not None:
        whole = x + _ROUNDER
        f = x - (whole - _ROUNDER)
        series = ((f * ROUGH_EXP2[0] + ROUGH_EXP2[1]) * f + ROUGH_EXP2[2]) * f + ROUGH_EXP2[3]
        return add_to_exponent(series, whole)
    f = fraction(x)
    series = ((((f * EXP2[0] + EXP2[1]) * f + EXP2[2]) * f + EXP2[3]) * f + EXP2[4]) * f + EXP2[5]
    return times_power_of_two(series, x)


@inline
def over_one_plus_exp(numerator: Vector, x: Vector, rough: Rough = None) -> Vector:
    """numerator * sigmoid(x)."""
    exponent = x * -_LOG2_E
    if rough is not None or not AVX512:
        exponent = at_most(exponent, _EXPONENT_LIMIT)
    return numerator / (1.0 + exp2(exponent, rough))


@inline
def silu_and_slope(x: Vector, rough: Rough) -> tuple[Vector, Vector]:
    sigmoid = over_one_plus_exp(1.0, x, rough)
    silu = x * sigmoid
    return silu, sigmoid + silu * (1.0 - sigmoid)


@inline
def _log1p_over(x: Vector, rough: Rough = None) -> Vector:
    """log(1 + x) / x, for x from 0 to 1."""
    if rough is not None:
        return ((x * ROUGH_LOG1P[0] + ROUGH_LOG1P[1]) * x + ROUGH_LOG1P[2]) * x + ROUGH_LOG1P[3]
    series = (((x * LOG1P[0] + LOG1P[1]) * x + LOG1P[2]) * x + LOG1P[3]) * x + LOG1P[4]
    return ((series * x + LOG1P[5]) * x + LOG1P[6]) * x + LOG1P[7]


@inline
def softplus_and_slope(x: Vector, rough: Rough) -> tuple[Vector, Vector]:
    e = exp2(magnitude(x) * -_LOG2_E, rough)
    return _log1p_over(e, rough) * e + at_least(x, 0.0), one_if_positive(x, e) / (1.0 + e)


@inline
def softplus(x: Vector, rough: Rough = None) -> Vector:
    return softplus_and_slope(x, rough)[0]


@inline
def log2(x: Vector) -> Vector:
    """For finite, normal, positive x."""
    exponent, mantissa = split_exponent(x)
    rest = mantissa - 1.0
    return _log1p_over(rest) * (rest * _LOG2_E) + exponent


@inline
def walk(rows: Rows, first: int, count: int, reverse: bool) -> Rows:
    """`count` rows from `first` on, in the order in which a direction meets them."""
    address, pitch = rows
    if reverse:
        return address + (first + count - 1) * pitch, -pitch
    return address + first * pitch, pitch


@routine
def clear(rows: Rows, count: int, columns: int) -> None:
    for row in range(count):
        for column in range(0, columns, GROUP):
            store(rows, row, column, zeros(GROUP))


@routine
def copy(source: Rows, target: Rows, columns: int) -> None:
    for column in range(0, columns, GROUP):
        store(target, 0, column, load(source, 0, column))


@routine
def gather(x: Rows, inputs: Rows, count: int, width: int, normalise: bool, epsilon: float) -> None:
    """Copy tokens, and perhaps divide each by its root mean square."""
    zero = zeros(LANES)
    for t in range(count):
        squares = zero
        for at in range(0, width, LANES):
            value = load_like(x, t, at, zero)
            squares += value * value
        scale = 1 / math.sqrt(total(squares) / width + epsilon) if normalise else 1.0
        for at in range(0, width, LANES):
            store(inputs, t, at, load_like(x, t, at, zero) * scale)


@routine
def convolve(
    u: Rows,
    table: Rows,
    history: Rows,
    v: Rows,
    slopes: Rows | None,
    count: int,
    inner: int,
    rough: Rough,
) -> None:
    """v = silu(conv(u)). `history` holds the three inputs before, and is brought up to date."""
    for at in range(0, inner, GROUP):
        u0, u1, u2 = load(history, 0, at), load(history, 1, at), load(history, 2, at)
        w0, w1, w2 = load(table, 0, at), load(table, 1, at), load(table, 2, at)
        w3, bias = load(table, 3, at), load(table, TAPS, at)
        for t in range(count):
            u3 = load(u, t, at)
            mixed = bias + w0 * u0 + w1 * u1 + w2 * u2 + w3 * u3
            if slopes is None:
                store(v, t, at, over_one_plus_exp(mixed, mixed, rough))
            else:
                silu, slope = silu_and_slope(mixed, rough)
                store(v, t, at, silu)
                store(slopes, t, at, slope)
            u0, u1, u2 = u1, u2, u3
        store(history, 0, at, u0)
        store(history, 1, at, u1)
        store(history, 2, at, u2)


@inline
def first_step_weights(table: Rows, at: int, rank: int) -> tuple[Vector, ...]:
    """What `raw_step_size` keeps in registers: dt's bias, and four rows of its weights."""
    rows = shifted(table, DT_ROW, at)
    return (
        load(rows, rank, 0),
        load(rows, 0, 0),
        load(rows, 1, 0),
        load(rows, 2, 0),
        load(rows, 3, 0),
    )


@inline
def raw_step_size(
    first: tuple[Vector, ...], selection: Rows, table: Rows, t: int, at: int, rank: int
) -> Vector:
    raw, w0, w1, w2, w3 = first
    if rank == QUAD:
        raw = raw + w0 * scalar(selection, t, 0) + w1 * scalar(selection, t, 1)
        return raw + w2 * scalar(selection, t, 2) + w3 * scalar(selection, t, 3)
    for r in range(rank):
        raw += load(table, DT_ROW + r, at) * scalar(selection, t, r)
    return raw


@routine
def step_sizes(
    selection: Rows, table: Rows, dt: Rows, count: int, inner: int, rank: int, rough: Rough
) -> None:
    for at in range(0, inner, GROUP):
        first = first_step_weights(table, at, rank)
        for t in range(count):
            raw = raw_step_size(first, selection, table, t, at, rank)
            store(dt, t, at, softplus(raw, rough))


@inline
def _advance(
    state: Vector,
    y: Vector,
    n: int,
    t: int,
    now: tuple[Vector, Vector],
    rows: tuple[Rows, ...],
    rough: Rough,
) -> tuple[Vector, Vector]:
    (step, drive), (rates, b, c) = now, rows
    state = exp2(step * load(rates, n, 0), rough) * state + drive * scalar(b, t, n)
    return state, y + state * scalar(c, t, n)


@routine
def recur(
    v: Rows,
    dt: Rows,
    selection: Rows,
    table: Rows,
    hidden: Rows,
    y: Rows,
    count: int,
    sizes: tuple[int, int, int],
    accumulate: bool,
    rough: Rough,
) -> None:
    """The scan and its skip, from the state in `hidden`, which is brought up to date."""
    inner, rank, states = sizes
    skip_row = DT_ROW + rank + 1
    b, c = shifted(selection, 0, rank), shifted(selection, 0, rank + states)
    for at in range(0, inner, GROUP):
        rows, skip = (shifted(table, skip_row + 1, at), b, c), load(table, skip_row, at)
        if states == QUAD:  # So few stay in registers.
            h0, h1 = load(hidden, 0, at), load(hidden, 1, at)
            h2, h3 = load(hidden, 2, at), load(hidden, 3, at)
            for t in range(count):
                step, value = load(dt, t, at), load(v, t, at)
                now, result = (step, step * value), skip * value
                if accumulate:
                    result += load(y, t, at)
                h0, result = _advance(h0, result, 0, t, now, rows, rough)
                h1, result = _advance(h1, result, 1, t, now, rows, rough)
                h2, result = _advance(h2, result, 2, t, now, rows, rough)
                h3, result = _advance(h3, result, 3, t, now, rows, rough)
                store(y, t, at, result)
            for n, state in enumerate((h0, h1, h2, h3)):
                store(hidden, n, at, state)
            continue
        for t in range(count):
            step, value = load(dt, t, at), load(v, t, at)
            now, result = (step, step * value), skip * value
            if accumulate:
                result += load(y, t, at)
            for n in range(states):
                state, result = _advance(load(hidden, n, at), result, n, t, now, rows, rough)
                store(hidden, n, at, state)
            store(y, t, at, result)


@routine
def gate(
    y: Rows, z: Rows, out: Rows, count: int, inner: int, accumulate: bool, rough: Rough
) -> None:
    for t in range(count):
        for at in range(0, inner, GROUP):
            opening = load(z, t, at)
            gated = over_one_plus_exp(load(y, t, at) * opening, opening, rough)
            store(out, t, at, gated + load(out, t, at) if accumulate else gated)
