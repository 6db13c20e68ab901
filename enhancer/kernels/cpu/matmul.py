"""A register-blocked matrix product for a few rows that are already in cache."""

import torch
from numba.extending import register_jitable
from torch import Tensor
from torch.nn import functional

from enhancer.kernels.cpu.runtime import inline, routine
from enhancer.kernels.cpu.simd import (
    AVX512,
    GROUP,
    LANES,
    Rows,
    Vector,
    add_product,
    load,
    load_like,
    pair_up,
    scalar,
    shifted,
    store,
    to_bfloat16,
    zeros,
)

HEIGHT = 6  # Rows are taken six at a time, so buffers need room for up to five more.
PANEL = 4 * LANES if AVX512 else 2 * LANES  # Six rows of this fill three quarters of the registers.


def padded(columns: int) -> int:
    return columns + -columns % LANES


def pack(weight: Tensor, bfloat16: bool) -> Tensor:
    """A linear layer's [columns, depth] weight, as flat panels in the order that they are read."""
    weight = functional.pad(weight.float(), (0, 0, 0, padded(len(weight)) - len(weight)))
    if bfloat16:
        weight = weight.bfloat16().contiguous().view(torch.float32)
    panels = []
    while len(weight):
        panel, weight = weight.tensor_split([_panel_size(len(weight))])
        panels.append(panel.T.flatten())
    return torch.cat(panels)


@register_jitable
def _panel_size(columns_left: int) -> int:
    return PANEL if columns_left >= PANEL else GROUP if columns_left >= GROUP else LANES


@inline
def _multiply_panel(
    x: Rows,
    panel: Rows,
    out: Rows,
    count: int,
    depth: int,
    accumulate: bool,
    zero: Vector,
    paired: Rows | None,
    transposed: bool,
) -> None:
    down, across = (4, x[1]) if transposed else (x[1], 4)
    for row in range(0, count, HEIGHT):
        a = b = c = d = e = f = zero
        if accumulate:
            a, b = load_like(out, row, 0, zero), load_like(out, row + 1, 0, zero)
            c, d = load_like(out, row + 2, 0, zero), load_like(out, row + 3, 0, zero)
            e, f = load_like(out, row + 4, 0, zero), load_like(out, row + 5, 0, zero)
        for k in range(depth):
            weights, column = load_like(panel, k, 0, zero), (x[0] + k * across, down)
            a = add_product(a, weights, scalar(column, row, 0), paired)
            b = add_product(b, weights, scalar(column, row + 1, 0), paired)
            c = add_product(c, weights, scalar(column, row + 2, 0), paired)
            d = add_product(d, weights, scalar(column, row + 3, 0), paired)
            e = add_product(e, weights, scalar(column, row + 4, 0), paired)
            f = add_product(f, weights, scalar(column, row + 5, 0), paired)
        store(out, row, 0, a)
        store(out, row + 1, 0, b)
        store(out, row + 2, 0, c)
        store(out, row + 3, 0, d)
        store(out, row + 4, 0, e)
        store(out, row + 5, 0, f)


@routine
def multiply(
    x: Rows,
    packed: Rows,
    out: Rows,
    count: int,
    depth: int,
    columns: int,
    accumulate: bool,
    paired: Rows | None,
) -> None:
    """out = x @ weight.T, for padded `columns`. Bfloat16 weights need scratch rows in `paired`."""
    if paired is not None:
        for row in range(count):
            for at in range(0, depth, GROUP):
                store(paired, row, at // 2, to_bfloat16(load(x, row, at)))
        x, depth = paired, depth // 2
    at = 0
    while at < columns:
        size = _panel_size(columns - at)
        panel, part = (packed[0] + 4 * at * depth, 4 * size), shifted(out, 0, at)
        if size == LANES:
            _multiply_panel(x, panel, part, count, depth, accumulate, zeros(LANES), paired, False)
        elif size == GROUP:
            _multiply_panel(x, panel, part, count, depth, accumulate, zeros(GROUP), paired, False)
        else:
            _multiply_panel(x, panel, part, count, depth, accumulate, zeros(PANEL), paired, False)
        at += size


@routine
def _pair_rows(source: Rows, target: Rows, count: int, columns: int) -> None:
    zero = zeros(GROUP)
    for row in range(0, count, 2):
        for at in range(0, columns, GROUP):
            second = load(source, row + 1, at) if row + 1 < count else zero
            store(target, row // 2, at, pair_up(load(source, row, at), second))


@routine
def add_outer_products(
    x: Rows, y: Rows, out: Rows, count: int, height: int, columns: int, paired: Rows | None
) -> None:
    """out += x.T @ y, as a weight's gradient is. `columns` is a multiple of LANES.

    For bfloat16, it and `height` are multiples of GROUP, and `paired` has `count` rows, rounded up
    to an even number.
    """
    if paired is not None:
        pairs = (count + 1) // 2
        _pair_rows(x, paired, count, height)
        _pair_rows(y, shifted(paired, pairs, 0), count, columns)
        x, y, count = paired, shifted(paired, pairs, 0), pairs
    at = 0
    while at < columns:
        size, panel, part = _panel_size(columns - at), shifted(y, 0, at), shifted(out, 0, at)
        if size == LANES:
            _multiply_panel(x, panel, part, height, count, True, zeros(LANES), paired, True)
        elif size == GROUP:
            _multiply_panel(x, panel, part, height, count, True, zeros(GROUP), paired, True)
        else:
            _multiply_panel(x, panel, part, height, count, True, zeros(PANEL), paired, True)
        at += size
