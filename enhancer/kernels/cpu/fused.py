"""A whole mixer in one pass over memory: a tile of tokens takes every step while in cache."""

import math
from typing import NamedTuple

from enhancer.kernels.cpu import steps
from enhancer.kernels.cpu.matmul import HEIGHT, multiply
from enhancer.kernels.cpu.runtime import kernel, routine
from enhancer.kernels.cpu.simd import LANES, Rows, load_like, shifted, store, total, zeros
from enhancer.kernels.cpu.steps import TAPS, walk

TILE = 8 * HEIGHT


class Plan(NamedTuple):
    width: int
    inner: int
    rank: int
    states: int
    columns: int  # of the selection, padded
    directions: int
    shared: int  # whether the directions have one input projection, gate and output projection
    reverses: int  # a bit for each direction
    pre_norm: int
    joined: int  # whether a linear map of the input is added, and a LayerNorm follows


class Weights(NamedTuple):
    """The first four have a row for each direction."""

    project_in: Rows
    select: Rows
    tables: Rows
    project_out: Rows
    bypass: Rows
    finish: Rows  # the bypass's bias, then the LayerNorm's weight and bias


class Scratch(NamedTuple):
    inputs: Rows
    results: Rows
    projected: Rows
    y: Rows
    v: Rows
    dt: Rows
    selection: Rows
    history: Rows
    hidden: Rows


@routine
def _layer_norm(results: Rows, finish: Rows, count: int, width: int, epsilon: float) -> None:
    zero = zeros(LANES)
    for t in range(count):
        sums = squares = zero
        for at in range(0, width, LANES):
            value = load_like(results, t, at, zero) + load_like(finish, 0, at, zero)
            store(results, t, at, value)
            sums += value
        mean = total(sums) / width
        for at in range(0, width, LANES):
            value = load_like(results, t, at, zero) - mean
            squares += value * value
        scale = 1 / math.sqrt(total(squares) / width + epsilon)
        for at in range(0, width, LANES):
            value = (load_like(results, t, at, zero) - mean) * scale
            weight, bias = load_like(finish, 1, at, zero), load_like(finish, 2, at, zero)
            store(results, t, at, value * weight + bias)


@routine
def _scatter(results: Rows, x: Rows, out: Rows, count: int, width: int, residual: bool) -> None:
    zero = zeros(LANES)
    for t in range(count):
        for at in range(0, width, LANES):
            value = load_like(results, t, at, zero)
            store(out, t, at, value + load_like(x, t, at, zero) if residual else value)


@routine
def sequence_rows(tokens: Rows, sequence: int, start: int, length: int, lanes: int) -> Rows:
    first = (sequence // lanes * length + start) * lanes + sequence % lanes
    return tokens[0] + first * tokens[1], lanes * tokens[1]


@kernel
def mix(
    x: Rows,
    out: Rows,
    span: tuple[int, int, int, int],
    plan: Plan,
    weights: Weights,
    scratch: Scratch,
    paired: Rows | None,
    epsilon: float,
    flip: bool,
    residual: bool,
    streaming: bool,
) -> None:
    """A tile is several short sequences, or a stretch of one long one.

    `span` is (first sequence, one past the last, length, lanes). When `streaming`, the scratch's
    history and hidden state are the caller's, with rows for every sequence.
    """
    first, stop, length, lanes = span
    width, inner, rank, states, columns, directions, _, _, _, _ = plan
    shared, joined, pre_norm = plan.shared != 0, plan.joined != 0, plan.pre_norm != 0
    together, tiles = max(1, TILE // length), (length + TILE - 1) // TILE
    for group in range(first, stop, together):
        members = min(together, stop - group)
        for d in range(directions):
            reverse, last = (plan.reverses >> d & 1) != flip, d == directions - 1
            table, kept = (shifted(weights.tables, d, 0)[0], 4 * inner), shared and d > 0
            for turn in range(tiles):
                start = TILE * (tiles - 1 - turn if reverse else turn)
                count = min(TILE, length - start)
                rows = members * count
                inputs = shifted(scratch.inputs, start, 0)
                results = shifted(scratch.results, start, 0)
                # Only directions that share them need these for more than the tile in hand.
                projected = shifted(scratch.projected, start if shared else 0, 0)
                y = shifted(scratch.y, start if shared else 0, 0)

                if d == 0:
                    for m in range(members):
                        source = sequence_rows(x, group + m, start, length, lanes)
                        part = shifted(inputs, m * count, 0)
                        steps.gather(source, part, count, width, pre_norm, epsilon)
                    if joined:
                        multiply(inputs, weights.bypass, results, rows, width, width, False, paired)
                if not kept:
                    packed = shifted(weights.project_in, d, 0)
                    multiply(inputs, packed, projected, rows, width, 2 * inner, False, paired)

                for m in range(members):
                    slot = group + m if streaming else m
                    history = shifted(scratch.history, slot * (TAPS - 1), 0)
                    if turn == 0 and not streaming:
                        steps.clear(history, TAPS - 1, inner)
                    u = walk(projected, m * count, count, reverse)
                    steps.convolve(
                        u,
                        table,
                        history,
                        shifted(scratch.v, m * count, 0),
                        None,
                        count,
                        inner,
                        paired,
                    )
                packed = shifted(weights.select, d, 0)
                multiply(scratch.v, packed, scratch.selection, rows, inner, columns, False, paired)
                steps.step_sizes(scratch.selection, table, scratch.dt, rows, inner, rank, paired)
                for m in range(members):
                    hidden = shifted(scratch.hidden, (group + m if streaming else m) * states, 0)
                    if turn == 0 and not streaming:
                        steps.clear(hidden, states, inner)
                    row = m * count
                    v, dt = shifted(scratch.v, row, 0), shifted(scratch.dt, row, 0)
                    selection, part = (
                        shifted(scratch.selection, row, 0),
                        walk(y, row, count, reverse),
                    )
                    sizes = inner, rank, states
                    steps.recur(v, dt, selection, table, hidden, part, count, sizes, kept, paired)

                if last or not shared:
                    steps.gate(y, shifted(projected, 0, inner), y, rows, inner, False, paired)
                    packed = shifted(weights.project_out, 0 if shared else d, 0)
                    multiply(y, packed, results, rows, inner, width, joined, paired)
                if last:
                    if joined:
                        _layer_norm(results, weights.finish, rows, width, epsilon)
                    for m in range(members):
                        source = sequence_rows(x, group + m, start, length, lanes)
                        target = sequence_rows(out, group + m, start, length, lanes)
                        part = shifted(results, m * count, 0)
                        _scatter(part, source, target, count, width, residual)
