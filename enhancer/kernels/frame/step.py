"""`CompactRealtime.step` as one CPU kernel. The network is the definition that tests hold it to.

Spectra are those of `bands.to_bands`. Rings are indexed by the frame's number.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from enhancer.kernels.cpu import bins as per_bin
from enhancer.kernels.cpu import ends as layers
from enhancer.kernels.cpu import fused
from enhancer.kernels.cpu.ends import Ends
from enhancer.kernels.cpu.fused import Plan, Scratch, Weights
from enhancer.kernels.cpu.runtime import inline, kernel, routine
from enhancer.kernels.cpu.simd import GROUP, Rows, at_least, at_most, load, store, zeros
from enhancer.kernels.cpu.steps import exp2
from enhancer.kernels.operands import COMPRESSION, LOG_OFFSET, LOG_SCALE

RING = 4  # The look-ahead's frames, the frame itself, and the one before it.
_LOG2_E = math.log2(math.e)


class Model(NamedTuple):
    look_ahead: int
    rumble_bins: int
    power_to_variance: float
    taps: ndarray  # packed for `multiply`
    taps_bias: ndarray  # [width]
    mixers: ndarray  # [blocks, time or frequency, the Rows of `Weights`, 2]


class State(NamedTuple):
    """Whatever `multiply` touches has spare rows."""

    spectra: ndarray  # [RING, 2, columns]
    levels: ndarray  # [RING]
    features: ndarray  # [RING, bins, features]
    compressed: ndarray  # [2, columns], of the last frame
    sounding: ndarray  # [recent frames], 0 or 1
    variances: ndarray  # [recent frames]
    log_powers: ndarray  # [recent frames, bins]
    tokens: ndarray  # [bands, 3 * width], the oldest frame first
    history: ndarray  # [blocks, bands * 3, inner]
    hidden: ndarray  # [blocks, bands * states, inner]
    silence: ndarray  # [2, columns]
    # The rest is scratch.
    recency: ndarray  # [recent frames]
    planes: ndarray  # [controls, columns]
    x: ndarray  # [bands, width]
    per_bin: ndarray  # [bins, hidden]
    head: ndarray
    result: ndarray  # [2, columns]


@inline
def _rows(matrix: ndarray) -> Rows:
    return np.intp(matrix.ctypes.data), matrix.strides[0]  # type: ignore[return-value]


@routine
def _measure(model: Model, state: State, frame: int, spectrum: ndarray) -> float:
    """`LevelFreeFeatures`' level. Leaves each recent frame's weight in `state.recency`."""
    recent, power = len(state.sounding), 0.0
    for b in range(model.rumble_bins, len(spectrum)):
        power += spectrum[b].real ** 2 + spectrum[b].imag ** 2
    state.sounding[frame % recent] = power > 0
    state.variances[frame % recent] = power * model.power_to_variance
    total = variance = 0.0
    for slot in range(recent):
        state.recency[slot] = state.sounding[slot] * (recent - (frame - slot) % recent)
        total += state.recency[slot]
    for slot in range(recent):
        state.recency[slot] /= max(total, 1.0)
        variance += state.recency[slot] * state.variances[slot]
    return math.sqrt(variance)


@routine
def _describe(ends: Ends, state: State, frame: int, divisor: float) -> None:
    """`LevelFreeFeatures`' features."""
    spectrum, compressed = _rows(state.spectra[frame % RING]), _rows(state.compressed)
    planes, log_powers, offset = _rows(state.planes), _rows(state.log_powers), 2 * math.log(divisor)
    per_bin.describe(spectrum, 1 / divisor, compressed, ends.rotation, planes, ends.bins)
    for at in range(0, ends.bins, GROUP):
        log_power = (load(planes, 1, at) - LOG_OFFSET) * (1 / LOG_SCALE)
        store(log_powers, frame % len(state.recency), at, log_power + offset)
        mean = zeros(GROUP)
        for slot in range(len(state.recency)):
            mean += load(log_powers, slot, at) * state.recency[slot]
        floor = at_most(at_least(mean - offset, -23.0), 12.0)
        store(planes, 6, at, exp2(floor * (COMPRESSION / 2 * _LOG2_E)))
        store(planes, 7, at, (log_power - floor) * 0.2)
    layers.interleave(planes, _rows(state.features[frame % RING]), ends.bins)


@routine
def _enter(model: Model, ends: Ends, state: State, frame: int) -> None:
    """`BandEncoder`, then `LookAhead`, into `state.x`."""
    tokens, x, width = state.tokens, state.x, ends.width
    layers.encode(ends, _rows(state.features[frame % RING]), _rows(x), _rows(x), np.intp(1))
    own = (2 - model.look_ahead) * width
    for band in range(ends.bands):
        for c in range(width):
            tokens[band, c] = tokens[band, width + c]
            tokens[band, width + c] = tokens[band, 2 * width + c]
            tokens[band, 2 * width + c] = x[band, c]
            x[band, c] = tokens[band, own + c] + model.taps_bias[c]
    taps = _rows(model.taps)[0]
    layers.linear(_rows(tokens), taps, _rows(x), ends.bands, 3 * width, width, width > 0)


@routine
def _mix(
    model: Model, ends: Ends, state: State, block: int, in_time: bool, plan: Plan, work: Scratch
) -> None:
    at = model.mixers[block, 0 if in_time else 1]
    weights = Weights(
        (at[0, 0], at[0, 1]),
        (at[1, 0], at[1, 1]),
        (at[2, 0], at[2, 1]),
        (at[3, 0], at[3, 1]),
        (at[4, 0], at[4, 1]),
        (at[5, 0], at[5, 1]),
    )
    span, x = (0, 1, ends.bands, 1), _rows(state.x)
    if in_time:
        span = (0, ends.bands, 1, ends.bands)
        carried = _rows(state.history[block]), _rows(state.hidden[block])
        work = Scratch(*work[:-2], *carried)
    no = block < 0  # A literal would have numba compile the mixer for it alone.
    fused.mix(x, x, span, plan, weights, work, None, ends.epsilon, no, not no, in_time)


@routine
def _restore(model: Model, ends: Ends, state: State, frame: int, out: Rows) -> None:
    """`BandDecoder`, then `apply_controls` at the input's level."""
    x, hidden, planes = _rows(state.x), _rows(state.per_bin), _rows(state.planes)
    layers.decode_bands(ends, x, x, hidden, np.intp(1))
    layers.decode_bins(ends, _rows(state.features[frame % RING]), hidden, _rows(state.head), planes)
    silence, level = _rows(state.silence), np.float64(state.levels[frame % RING])
    spectra = (
        _rows(state.spectra[(frame - 1) % RING]),
        _rows(state.spectra[frame % RING]),
        _rows(state.spectra[(frame + 1) % RING]) if model.look_ahead else silence,
        silence,
        layers.noise_at(ends, frame + model.look_ahead),
    )
    result, scales = _rows(state.result), (level / (level + 1e-9), level)
    per_bin.apply_controls(planes, spectra, ends.rotation, scales, result, ends.bins)
    per_bin.write_spectrum(result, ends.bins, out)


@kernel
def advance(
    spectrum: ndarray,
    frame: int,
    model: Model,
    ends: Ends,
    state: State,
    plans: tuple[Plan, Plan],
    scratches: tuple[Scratch, Scratch],
) -> None:
    """Take in frame number `frame`, and overwrite it with the one `look_ahead` before, if any."""
    per_bin.read_spectrum(_rows(spectrum), ends.bins, 1.0, _rows(state.spectra[frame % RING]))
    state.levels[frame % RING] = level = _measure(model, state, frame, spectrum[: ends.bins])
    _describe(ends, state, frame, level + 1e-9)
    _enter(model, ends, state, frame)
    if frame < model.look_ahead:
        return
    for block in range(len(model.mixers)):
        for axis in range(2):
            _mix(model, ends, state, block, axis == 0, plans[axis], scratches[axis])
    _restore(model, ends, state, frame - model.look_ahead, _rows(spectrum))
