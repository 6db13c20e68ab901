"""`BandEncoder` and `BandDecoder`, for one frame of a stream or a few frames of a clip.

A frame's features, tokens or hidden values are one row. `multiply` rounds its count up to
HEIGHT, so there must be room for that many more bins in a row, and frames or bands after the last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from enhancer.kernels.cpu import bins as per_bin
from enhancer.kernels.cpu import matmul
from enhancer.kernels.cpu.matmul import HEIGHT, add_outer_products, multiply
from enhancer.kernels.cpu.runtime import inline, routine, rows_of
from enhancer.kernels.cpu.simd import (
    BLOCK,
    GROUP,
    LANES,
    Rows,
    load,
    load_like,
    shifted,
    store,
    transpose_block,
    zeros,
)
from enhancer.kernels.cpu.steps import gather, over_one_plus_exp, silu_and_slope
from enhancer.kernels.operands import FEATURES, BandEnds

CONTROLS = 16  # with padding
_STRETCH = 8 * HEIGHT  # the bins that go through the decoder's head together
HEAD_SHAPE = _STRETCH, CONTROLS  # of the scratch for that
_ENCODER, _DECODER = 2, 3  # columns of `Ends.tiers`


class Ends(NamedTuple):
    """Packed for every band. `reaching` cuts it to those of one rate."""

    bins: int
    bands: int
    width: int
    hidden: int
    epsilon: float
    tiers: np.ndarray  # a row each: bins in a band, bands, the encoder's address, the decoder's
    noise_frames: int
    token_bias: Rows  # [1, bands * width]
    hidden_bias: Rows  # [1, bins * hidden]
    local: Rows
    control: Rows
    control_bias: Rows
    rotation: Rows  # 1 and -1 in turn
    noise: Rows  # a spectrum for each frame

    def reaching(self, tiers: Sequence[tuple[int, int]]) -> "Ends":
        table = self.tiers[: len(tiers)].copy()
        table[:, 1] = [count for _, count in tiers]
        bins, bands = sum(size * count for size, count in tiers), sum(n for _, n in tiers)
        return self._replace(bins=bins, bands=bands, tiers=table)


def pack(layers: BandEnds, with_tiers: bool = True) -> tuple[Ends, list[Tensor]] | None:
    """With the tensors that it points into; None where the kernels do not suit the sizes.

    Without tiers, their products and biases are the caller's job.
    """
    width, hidden = layers.band_vectors.shape[1], len(layers.local_weight)
    if width % LANES or hidden % LANES:
        return None
    held, table, token_bias, hidden_bias = [], [], [], []
    for (size, count), inward, outward in zip(
        layers.tiers, layers.encoders, layers.decoders, strict=True
    ):
        addresses = [0, 0]
        if with_tiers:
            matrices = inward.weight, outward.weight * layers.norm.weight
            held += [matmul.pack(matrix, False) for matrix in matrices]
            addresses = [matrix.data_ptr() for matrix in held[-2:]]
        table.append((size, count, *addresses))
        token_bias.append(inward.bias.repeat(count))
        hidden_bias.append(outward.bias.repeat(count) * with_tiers)
    spare = CONTROLS - len(layers.control_weight)
    tensors = [
        torch.cat(token_bias).float() + layers.band_vectors.flatten().float(),
        torch.cat(hidden_bias).float(),
        matmul.pack(layers.local_weight, False),
        matmul.pack(functional.pad(layers.control_weight, (0, 0, 0, spare)), False),
        torch.cat([layers.control_bias.flatten().float(), torch.zeros(spare)]),
        torch.tensor([1.0, -1.0]).repeat(GROUP // 2),
        per_bin.as_spectra(layers.excitation),
    ]
    ends = Ends(
        0,
        0,
        width,
        hidden,
        layers.norm.eps or torch.finfo(torch.float32).eps,
        np.array(table, np.intp),
        len(layers.excitation),
        *map(rows_of, tensors),
    )
    return ends.reaching(layers.tiers), held + tensors


@routine
def linear(x: Rows, packed: int, out: Rows, count: int, depth: int, size: int, add: bool) -> None:
    multiply(x, (packed, 0), out, count, depth, size, add, None)


@routine
def _by_tier(ends: Ends, which: int, source: Rows, target: Rows, frames: int) -> None:
    """Each band through its tier's matrix. A product runs over frames, or else over bands."""
    inward, no = which == _ENCODER, frames < 0  # A literal would be compiled for separately.
    for tier in range(len(ends.tiers)):
        size, count, packed = ends.tiers[tier, 0], ends.tiers[tier, 1], ends.tiers[tier, which]
        depth = size * FEATURES if inward else ends.width
        columns = ends.width if inward else size * ends.hidden
        if frames == 1:
            x, out = (source[0], 4 * depth), (target[0], 4 * columns)
            linear(x, packed, out, count, depth, columns, no)
        else:
            for band in range(count):
                x, out = shifted(source, 0, band * depth), shifted(target, 0, band * columns)
                linear(x, packed, out, frames, depth, columns, no)
        source, target = shifted(source, 0, count * depth), shifted(target, 0, count * columns)


@routine
def interleave(planes: Rows, features: Rows, bins: int) -> None:
    """A frame's planes, as the row that the encoder and decoder read."""
    for at in range(0, bins, BLOCK):
        transpose_block(shifted(planes, 0, at), shifted((features[0], 4 * FEATURES), at, 0))


@routine
def encode(ends: Ends, features: Rows, spare: Rows, tokens: Rows, frames: int) -> None:
    """`tokens` needs no spare rows, and may be `spare`."""
    _by_tier(ends, np.intp(_ENCODER), features, spare, frames)
    zero = zeros(LANES)
    for frame in range(frames):
        for at in range(0, ends.bands * ends.width, LANES):
            bias = load_like(ends.token_bias, 0, at, zero)
            store(tokens, frame, at, load_like(spare, frame, at, zero) + bias)


@routine
def decode_bands(ends: Ends, tokens: Rows, spare: Rows, hidden: Rows, frames: int) -> None:
    """Tokens -> each bin's hidden values, less their bias. `spare` may be `tokens`."""
    for frame in range(frames):
        source = shifted(tokens, frame, 0)[0], 4 * ends.width
        target = shifted(spare, frame, 0)[0], 4 * ends.width
        gather(source, target, ends.bands, ends.width, frames > 0, ends.epsilon)
    _by_tier(ends, np.intp(_DECODER), spare, hidden, frames)


@routine
def decode_bins(
    ends: Ends, features: Rows, hidden: Rows, head: Rows, planes: Rows, slopes: Rows | None = None
) -> None:
    """One frame's hidden values and features -> its controls. `hidden` is left activated."""
    for start in range(0, ends.bins, _STRETCH):
        count = min(_STRETCH, ends.bins - start)
        own = shifted((features[0], 4 * FEATURES), start, 0)
        values = shifted((hidden[0], 4 * ends.hidden), start, 0)
        linear(own, ends.local[0], values, count, np.intp(FEATURES), ends.hidden, count > 0)
        for at in range(0, count * ends.hidden, GROUP):
            value = load(values, 0, at) + load(ends.hidden_bias, 0, start * ends.hidden + at)
            if slopes is None:
                store(values, 0, at, over_one_plus_exp(value, value))
            else:
                silu, slope = silu_and_slope(value, None)
                store(values, 0, at, silu)
                store(slopes, 0, start * ends.hidden + at, slope)
        bias = load_like(ends.control_bias, 0, 0, zeros(CONTROLS))
        for row in range(_STRETCH):
            store(head, row, 0, bias)
        linear(values, ends.control[0], head, count, ends.hidden, np.intp(CONTROLS), count > 0)
        for row in range(0, count, BLOCK):
            for at in range(0, CONTROLS, BLOCK):
                transpose_block(shifted(head, row, at), shifted(planes, at, start + row))


class HeadGradients(NamedTuple):
    """The last three are added to, and the first two of those have spare rows."""

    controls: int
    transposed: Rows  # the controls' weights, packed for the way back
    d_local: Rows  # [features, hidden]
    d_control: Rows
    d_control_bias: Rows


@routine
def decode_bins_backward(
    ends: Ends,
    features: Rows,
    hidden: Rows,
    head: Rows,
    planes: Rows,
    slopes: Rows,
    sums: HeadGradients,
) -> None:
    """After `decode_bins`, from the controls' gradients in `planes` to `hidden`'s in `slopes`."""
    width, d_bias = ends.hidden, load_like(sums.d_control_bias, 0, 0, zeros(CONTROLS))
    for start in range(0, ends.bins, _STRETCH):
        count = min(_STRETCH, ends.bins - start)
        own = shifted((features[0], 4 * FEATURES), start, 0)
        values = shifted((hidden[0], 4 * width), start, 0)
        d_values = shifted((slopes[0], 4 * width), start, 0)
        for row in range(0, count, BLOCK):
            for at in range(0, CONTROLS, BLOCK):
                transpose_block(shifted(planes, at, start + row), shifted(head, row, at))
        for row in range(count):
            d_bias += load_like(head, row, 0, d_bias)
        add_outer_products(head, values, sums.d_control, count, sums.controls, width, None)
        linear(head, sums.transposed[0], values, count, sums.controls, width, count < 0)
        for at in range(0, count * width, GROUP):
            store(d_values, 0, at, load(d_values, 0, at) * load(values, 0, at))
        add_outer_products(own, d_values, sums.d_local, count, np.intp(FEATURES), width, None)
    store(sums.d_control_bias, 0, 0, d_bias)


@inline
def noise_at(ends: Ends, frame: int) -> Rows:
    return shifted(ends.noise, 2 * (frame % ends.noise_frames), 0)
