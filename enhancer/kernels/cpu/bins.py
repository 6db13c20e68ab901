"""What `networks.bands` does to each bin of a frame, in vectors of bins.

A spectrum here is two rows, real and imaginary. Each is `spectrum_columns` wide with zeros on both
sides, so that the outermost bins have neighbours. `planes` has a row for each feature or control.
"""

import math

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor
from torch.nn import functional

from enhancer.kernels.cpu.runtime import inline, routine
from enhancer.kernels.cpu.simd import (
    GROUP,
    Rows,
    Vector,
    interleave,
    load,
    load_like,
    scalar,
    store,
    uninterleave,
    zeros,
)
from enhancer.kernels.cpu.steps import exp2, log2, over_one_plus_exp, softplus, softplus_and_slope
from enhancer.kernels.operands import (
    COMPRESSION,
    FEATURE_FLOOR,
    FILL_OFFSET,
    LOG_OFFSET,
    LOG_SCALE,
    SIDE_SCALE,
    TAP_SCALE,
)

_MARGIN = GROUP
_PAIRS = 2 * GROUP
_LN_2 = math.log(2)

Complex = tuple[Vector, Vector]
Around = tuple[Rows, Rows, Rows, Rows, Rows]  # spectra: before, now, after, side and noise
# Rows of the controls. A tap has two: its real part, then its imaginary part.
_GAIN, _TURN, _SHARE, _FILL = range(4)
_BELOW, _ABOVE, _BEFORE, _AFTER = range(4, 12, 2)


@register_jitable
def spectrum_columns(bins: int) -> int:
    return bins + -bins % GROUP + 2 * _MARGIN


def as_spectra(spectrum: Tensor) -> Tensor:
    """Complex [frames, bins] -> [frames, 2, columns]."""
    spare = spectrum_columns(spectrum.shape[1]) - spectrum.shape[1] - _MARGIN
    return functional.pad(torch.view_as_real(spectrum).mT, (_MARGIN, spare)).contiguous()


@inline
def load_complex(pairs: Rows, row: int, at: int) -> Complex:
    """From numbers as PyTorch stores them, with each imaginary part after its real one."""
    return uninterleave(load_like(pairs, row, 2 * at, zeros(_PAIRS)))


@routine
def read_spectrum(pairs: Rows, count: int, gain: float, spectrum: Rows) -> None:
    """From one row of `count` complex numbers. The rest of `spectrum` is left as it is."""
    whole = count - count % GROUP
    for at in range(0, whole, GROUP):
        real, imaginary = load_complex(pairs, 0, at)
        _store(spectrum, at, real * gain, imaginary * gain)
    for b in range(whole, count):
        store(spectrum, 0, _MARGIN + b, scalar(pairs, 0, 2 * b) * np.float32(gain))
        store(spectrum, 1, _MARGIN + b, scalar(pairs, 0, 2 * b + 1) * np.float32(gain))


@routine
def write_spectrum(spectrum: Rows, count: int, pairs: Rows) -> None:
    whole = count - count % GROUP
    for at in range(0, whole, GROUP):
        real, imaginary = _load(spectrum, at)
        store(pairs, 0, 2 * at, interleave(real, imaginary))
    for b in range(whole, count):
        store(pairs, 0, 2 * b, scalar(spectrum, 0, _MARGIN + b))
        store(pairs, 0, 2 * b + 1, scalar(spectrum, 1, _MARGIN + b))


@inline
def _load(spectrum: Rows, at: int) -> Complex:
    return load(spectrum, 0, _MARGIN + at), load(spectrum, 1, _MARGIN + at)


@inline
def _store(spectrum: Rows, at: int, real: Vector, imaginary: Vector) -> None:
    store(spectrum, 0, _MARGIN + at, real)
    store(spectrum, 1, _MARGIN + at, imaginary)


@inline
def _times_conjugate(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] + a[1] * b[1], a[1] * b[0] - a[0] * b[1]


@inline
def _compress(spectrum: Rows, at: int, scale: float) -> tuple[Vector, Vector, Complex]:
    """Log2 of the power, magnitude ** 0.3, and the spectrum with that magnitude."""
    real, imaginary = _load(spectrum, at)
    real, imaginary = real * scale, imaginary * scale
    octaves = log2(real * real + imaginary * imaginary + FEATURE_FLOOR)
    shrink = exp2(octaves * ((COMPRESSION - 1) / 2))
    return octaves, exp2(octaves * (COMPRESSION / 2)), (real * shrink, imaginary * shrink)


@routine
def describe(
    spectrum: Rows, scale: float, compressed: Rows, rotation: Rows, planes: Rows, bins: int
) -> None:
    """The first six of `bin_features`. `compressed` goes from the last frame's to this one's."""
    turn = load(rotation, 0, 0)
    for at in range(0, bins, GROUP):
        octaves, magnitude, now = _compress(spectrum, at, scale)
        advance = _times_conjugate(now, _load(compressed, at))
        _store(compressed, at, now[0], now[1])
        store(planes, 0, at, magnitude)
        store(planes, 1, at, octaves * (LOG_SCALE * _LN_2) + LOG_OFFSET)
        store(planes, 2, at, advance[0] * turn)
        store(planes, 3, at, advance[1] * turn)
    for at in range(0, bins, GROUP):
        slope = _times_conjugate(_load(compressed, at), _load(compressed, at - 1))
        store(planes, 4, at, slope[0])
        store(planes, 5, at, slope[1])


@routine
def describe_side(side: Rows, compressed: Rows, planes: Rows, bins: int) -> None:
    """The last two of `bin_features`, after `describe`."""
    for at in range(0, bins, GROUP):
        _, magnitude, value = _compress(side, at, 1.0)
        store(planes, 6, at, magnitude)
        store(planes, 7, at, _times_conjugate(value, _load(compressed, at))[0])


@inline
def _add_tap(sums: Complex, neighbour: Complex, planes: Rows, row: int, at: int) -> Complex:
    real, imaginary = load(planes, row, at), load(planes, row + 1, at)
    return (
        sums[0] + neighbour[0] * real - neighbour[1] * imaginary,
        sums[1] + neighbour[0] * imaginary + neighbour[1] * real,
    )


@inline
def _filtered(planes: Rows, spectra: Around, sign: Vector, at: int) -> Complex:
    before, now, after, side, _ = spectra
    own, turn = _load(now, at), load(planes, _TURN, at)
    sums = _add_tap((turn * 0.0, turn * 0.0), _load(before, at), planes, _BEFORE, at)
    sums = _add_tap(sums, _load(after, at), planes, _AFTER, at)
    share, extra = load(planes, _SHARE, at) * SIDE_SCALE, _load(side, at)
    sums = (
        sums[0] * sign - own[1] * turn + extra[0] * share,
        sums[1] * sign + own[0] * turn + extra[1] * share,
    )
    sums = _add_tap(sums, _load(now, at - 1), planes, _BELOW, at)
    sums = _add_tap(sums, _load(now, at + 1), planes, _ABOVE, at)
    return own[0] + sums[0] * TAP_SCALE, own[1] + sums[1] * TAP_SCALE


@routine
def apply_controls(
    planes: Rows, spectra: Around, rotation: Rows, scales: tuple[float, float], out: Rows, bins: int
) -> None:
    """`scales`: of what is kept, and of noise."""
    for at in range(0, bins, GROUP):
        real, imaginary = _filtered(planes, spectra, load(rotation, 0, 0), at)
        root = over_one_plus_exp(2.0, load(planes, _GAIN, at))
        fill, hiss = softplus(load(planes, _FILL, at) - FILL_OFFSET), _load(spectra[4], at)
        gain, fill = root * root * scales[0], fill * fill * fill * scales[1]
        _store(out, at, real * gain + hiss[0] * fill, imaginary * gain + hiss[1] * fill)


@inline
def _store_tap(planes: Rows, row: int, at: int, tap: Complex) -> None:
    store(planes, row, at, tap[0])
    store(planes, row + 1, at, tap[1])


@routine
def apply_controls_backward(
    planes: Rows, spectra: Around, rotation: Rows, d_out: Rows, bins: int
) -> None:
    """Replace each control with its gradient, for scales of one."""
    before, now, after, side, noise = spectra
    sign = load(rotation, 0, 0)
    for at in range(0, bins, GROUP):
        d_result, filtered = _load(d_out, at), _filtered(planes, spectra, sign, at)
        root = over_one_plus_exp(2.0, load(planes, _GAIN, at))
        fill, slope = softplus_and_slope(load(planes, _FILL, at) - FILL_OFFSET, None)
        d_gain, d_fill = (
            _times_conjugate(d_result, filtered)[0],
            _times_conjugate(d_result, _load(noise, at))[0],
        )
        store(planes, _GAIN, at, d_gain * root * root * (2.0 - root))
        store(planes, _FILL, at, d_fill * fill * fill * slope * 3.0)
        scale = root * root * TAP_SCALE
        d_sums = d_result[0] * scale, d_result[1] * scale
        d_turned = d_sums[0] * sign, d_sums[1] * sign
        store(planes, _TURN, at, _times_conjugate(d_sums, _load(now, at))[1])
        store(planes, _SHARE, at, _times_conjugate(d_sums, _load(side, at))[0] * SIDE_SCALE)
        _store_tap(planes, _BELOW, at, _times_conjugate(d_sums, _load(now, at - 1)))
        _store_tap(planes, _ABOVE, at, _times_conjugate(d_sums, _load(now, at + 1)))
        _store_tap(planes, _BEFORE, at, _times_conjugate(d_turned, _load(before, at)))
        _store_tap(planes, _AFTER, at, _times_conjugate(d_turned, _load(after, at)))
