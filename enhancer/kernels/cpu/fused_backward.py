"""The gradient of `x + mixer(norm(x))` from `x` alone: each sequence is run again in cache."""

from typing import NamedTuple

from enhancer.kernels.cpu import gradients, steps
from enhancer.kernels.cpu.fused import Plan, Weights, sequence_rows
from enhancer.kernels.cpu.matmul import HEIGHT, add_outer_products, multiply
from enhancer.kernels.cpu.runtime import kernel, routine
from enhancer.kernels.cpu.scratch import Shapes
from enhancer.kernels.cpu.simd import Rows, shifted
from enhancer.kernels.cpu.steps import TAPS, walk

TILE = 11 * HEIGHT  # the tokens in one matrix product; shorter sequences share a tile


class Matrices(NamedTuple):
    """The transposed weights, or the weights' gradients. The last two have a row a direction."""

    project_in: Rows
    project_out: Rows
    select: Rows
    tables: Rows


class Scratch(NamedTuple):
    inputs: Rows
    d_results: Rows
    projected: Rows
    d_projected: Rows
    y: Rows
    d_y: Rows
    v: Rows
    slopes: Rows
    d_v: Rows
    selection: Rows
    d_selection: Rows
    history: Rows
    notes: Rows
    sums: Rows


def scratch_shapes(plan: Plan, length: int) -> Shapes:
    """Those of `Scratch`, then of the rows for bfloat16 pairs."""
    rows, width, inner = length + -length % TILE, plan.width, plan.inner
    widths = [width] * 2 + [2 * inner] * 2 + [inner] * 5 + [plan.columns] * 2
    return (
        *((rows, columns) for columns in widths),
        (TAPS - 1, inner),
        *gradients.scan_scratch(length, plan.rank, plan.states),
        (TILE, max(width, 2 * inner)),
    )


@routine
def _direction(
    d: int,
    members: int,
    length: int,
    plan: Plan,
    weights: Weights,
    transposed: Matrices,
    d_weights: Matrices,
    s: Scratch,
    paired: Rows | None,
) -> None:
    """From u and the gradient of y, to this direction's share of y and of u's gradient."""
    inner, rows, reverse = plan.inner, members * length, plan.reverses >> d & 1 != 0
    sizes, chosen = (inner, plan.rank, plan.states), plan.rank + 2 * plan.states
    table = shifted(weights.tables, d, 0)[0], 4 * inner
    d_table = shifted(d_weights.tables, d, 0)[0], 4 * inner
    d_select = shifted(d_weights.select, d, 0)[0], 4 * inner
    for row in range(0, rows, length):
        steps.clear(s.history, TAPS - 1, inner)
        u, v = walk(s.projected, row, length, reverse), walk(s.v, row, length, reverse)
        slopes = walk(s.slopes, row, length, reverse)
        steps.convolve(u, table, s.history, v, slopes, length, inner, paired)
    for row in range(0, rows, TILE):
        v, selection = shifted(s.v, row, 0), shifted(s.selection, row, 0)
        packed, count = shifted(weights.select, d, 0), min(TILE, rows - row)
        multiply(v, packed, selection, count, inner, plan.columns, False, paired)
    for row in range(0, rows, length):
        gradients.scan_backward(
            walk(s.v, row, length, reverse),
            walk(s.selection, row, length, reverse),
            table,
            walk(s.d_y, row, length, reverse),
            walk(s.y, row, length, reverse),
            walk(s.d_v, row, length, reverse),
            walk(s.d_selection, row, length, reverse),
            d_table,
            s.notes,
            s.sums,
            length,
            sizes,
            d > 0,
            paired,
        )
    # So narrow that rounding to bfloat16 would cost more than it saves.
    multiply(
        s.d_selection, shifted(transposed.select, d, 0), s.d_v, rows, chosen, inner, True, None
    )
    add_outer_products(s.d_selection, s.v, d_select, rows, chosen, inner, None)
    for row in range(0, rows, length):
        u, d_u = walk(s.projected, row, length, reverse), walk(s.d_projected, row, length, reverse)
        slopes, d_v = walk(s.slopes, row, length, reverse), walk(s.d_v, row, length, reverse)
        gradients.convolve_backward(u, table, slopes, d_v, d_u, d_table, length, inner, d > 0)


@kernel
def mix_backward(
    x: Rows,
    d_out: Rows,
    d_x: Rows,
    span: tuple[int, int, int, int],
    plan: Plan,
    weights: Weights,
    transposed: Matrices,
    d_weights: Matrices,
    s: Scratch,
    paired: Rows | None,
    epsilon: float,
) -> None:
    """For one path after a norm. `span` is as in `fused.mix`, and `d_weights` are added to."""
    first, stop, length, lanes = span
    width, inner, together = plan.width, plan.inner, max(1, TILE // length)
    for group in range(first, stop, together):
        members = min(together, stop - group)
        rows = members * length
        for m in range(members):
            source = sequence_rows(x, group + m, 0, length, lanes)
            steps.gather(source, shifted(s.inputs, m * length, 0), length, width, True, epsilon)
            source = sequence_rows(d_out, group + m, 0, length, lanes)
            steps.gather(source, shifted(s.d_results, m * length, 0), length, width, False, epsilon)
        for row in range(0, rows, TILE):
            count, projected = min(TILE, rows - row), shifted(s.projected, row, 0)
            inputs, d_results = shifted(s.inputs, row, 0), shifted(s.d_results, row, 0)
            z, d_z = shifted(projected, 0, inner), shifted(s.d_projected, row, inner)
            d_y = shifted(s.d_y, row, 0)
            multiply(inputs, weights.project_in, projected, count, width, 2 * inner, False, paired)
            multiply(d_results, transposed.project_out, d_y, count, width, inner, False, paired)
            gradients.open_gate(z, d_y, z, d_y, d_z, count, inner, paired)

        for d in range(plan.directions):
            _direction(d, members, length, plan, weights, transposed, d_weights, s, paired)

        for row in range(0, rows, TILE):
            count, d_projected = min(TILE, rows - row), shifted(s.d_projected, row, 0)
            inputs, d_results = shifted(s.inputs, row, 0), shifted(s.d_results, row, 0)
            y = shifted(s.y, row, 0)
            d_z = shifted(d_projected, 0, inner)
            gradients.product(d_z, y, d_z, count, inner, False)
            gradients.product(y, shifted(s.projected, row, inner), y, count, inner, False)
            add_outer_products(d_results, y, d_weights.project_out, count, width, inner, paired)
            d_in, both = d_weights.project_in, 2 * inner
            add_outer_products(inputs, d_projected, d_in, count, width, both, paired)
            multiply(d_projected, transposed.project_in, inputs, count, both, width, False, paired)
        for m in range(members):
            gradients.norm_backward(
                sequence_rows(x, group + m, 0, length, lanes),
                shifted(s.inputs, m * length, 0),
                sequence_rows(d_out, group + m, 0, length, lanes),
                sequence_rows(d_x, group + m, 0, length, lanes),
                length,
                width,
                epsilon,
            )
