"""A compact network's two ends over whole clips, a few frames at a time while they are in cache.

Each bin's features are computed at both ends: that is quicker than a trip through memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from enhancer.kernels.cpu import bins as per_bin
from enhancer.kernels.cpu import ends as layers
from enhancer.kernels.cpu.bins import Around, spectrum_columns
from enhancer.kernels.cpu.ends import CONTROLS, Ends
from enhancer.kernels.cpu.matmul import HEIGHT
from enhancer.kernels.cpu.runtime import inline, kernel, routine, rows_of, share_out
from enhancer.kernels.cpu.scratch import Shapes, borrow
from enhancer.kernels.cpu.simd import Rows, shifted
from enhancer.kernels.cpu.steps import clear
from enhancer.kernels.operands import FEATURES, BandEnds
from enhancer.kernels.packing import packed_once

_TILE = 2 * HEIGHT
_RING = 3  # the frame in hand and its neighbours
_SIDE, _COMPRESSED, _RESULT, _SPECTRA = range(_RING, _RING + 4)


class Clip(NamedTuple):
    """Each has a row for each frame. Spectra are complex."""

    spectrum: Rows
    side: Rows
    tokens: Rows
    frames: int
    bins: int  # of the spectra, that lie in a band
    gain: float


class Scratch(NamedTuple):
    spectra: Rows  # the ring, and those named after it
    planes: Rows
    features: Rows
    tokens: Rows
    hidden: Rows
    head: Rows


@inline
def _spectrum(scratch: Scratch, slot: int) -> Rows:
    return shifted(scratch.spectra, 2 * slot, 0)


@routine
def describe(ends: Ends, clip: Clip, scratch: Scratch, frame: int, features: Rows) -> None:
    """Also reads the next frame into the ring, and this one's side spectrum."""
    after, side = _spectrum(scratch, (frame + 1) % _RING), _spectrum(scratch, _SIDE)
    if 0 <= frame + 1 < clip.frames:
        per_bin.read_spectrum(shifted(clip.spectrum, frame + 1, 0), clip.bins, clip.gain, after)
    else:
        clear(after, np.intp(2), spectrum_columns(ends.bins))
    if frame >= 0:
        now, compressed = _spectrum(scratch, frame % _RING), _spectrum(scratch, _COMPRESSED)
        per_bin.read_spectrum(shifted(clip.side, frame, 0), clip.bins, clip.gain, side)
        per_bin.describe(now, 1.0, compressed, ends.rotation, scratch.planes, ends.bins)
        per_bin.describe_side(side, compressed, scratch.planes, ends.bins)
        layers.interleave(scratch.planes, features, ends.bins)


@routine
def begin(ends: Ends, clip: Clip, scratch: Scratch, first: int) -> None:
    """Make the scratch ready for `describe` to go on from frame `first`."""
    clear(scratch.spectra, np.intp(2 * _SPECTRA), spectrum_columns(ends.bins))
    for frame in range(first - 2, first):
        describe(ends, clip, scratch, frame, scratch.features)


@inline
def result_spectrum(scratch: Scratch) -> Rows:
    return _spectrum(scratch, _RESULT)


@inline
def spectra_around(ends: Ends, scratch: Scratch, frame: int) -> Around:
    return (
        _spectrum(scratch, (frame - 1) % _RING),
        _spectrum(scratch, frame % _RING),
        _spectrum(scratch, (frame + 1) % _RING),
        _spectrum(scratch, _SIDE),
        layers.noise_at(ends, frame),
    )


@routine
def restore(ends: Ends, clip: Clip, scratch: Scratch, frame: int, hidden: Rows, out: Rows) -> None:
    describe(ends, clip, scratch, frame, scratch.features)
    layers.decode_bins(ends, scratch.features, hidden, scratch.head, scratch.planes)
    spectra = spectra_around(ends, scratch, frame)
    result, scales = result_spectrum(scratch), (1 / clip.gain, 1 / clip.gain)
    per_bin.apply_controls(scratch.planes, spectra, ends.rotation, scales, result, ends.bins)
    per_bin.write_spectrum(result, clip.bins, shifted(out, frame, 0))


@kernel
def _run(ends: Ends, clip: Clip, scratch: Scratch, out: Rows, first: int, stop: int) -> None:
    """Write the clip's tokens if `out` has no address; else read them, and write `out`."""
    begin(ends, clip, scratch, first)
    for start in range(first, stop, _TILE):
        count, tokens = min(_TILE, stop - start), shifted(clip.tokens, start, 0)
        if out[0] == 0:
            for row in range(count):
                describe(ends, clip, scratch, start + row, shifted(scratch.features, row, 0))
            layers.encode(ends, scratch.features, scratch.tokens, tokens, count)
        else:
            layers.decode_bands(ends, tokens, scratch.tokens, scratch.hidden, count)
            for row in range(count):
                restore(ends, clip, scratch, start + row, shifted(scratch.hidden, row, 0), out)


def scratch_shapes(ends: Ends) -> Shapes:
    columns, bins = spectrum_columns(ends.bins), ends.bins + HEIGHT  # with the head's spare rows
    shapes = [(2 * _SPECTRA, columns), (CONTROLS, columns), (_TILE, bins * FEATURES)]
    shapes += [(_TILE, ends.bands * ends.width), (_TILE, bins * ends.hidden), layers.HEAD_SHAPE]
    return tuple(shapes)


def as_pairs(spectrum: Tensor, side: Tensor) -> tuple[Tensor, Tensor]:
    """Complex [batch, frames, bins] -> real [batch, frames, 2 * bins]."""
    if side.shape != spectrum.shape:
        raise ValueError(f"The spectra differ in shape: {spectrum.shape} and {side.shape}.")
    spectrum, side = (torch.view_as_real(x).flatten(2).contiguous() for x in (spectrum, side))
    return spectrum, side


def _run_clip(ends: Ends, clip: Clip, out: Rows) -> None:
    def run_share(first: int, stop: int) -> None:
        scratch = Scratch(*borrow(scratch_shapes(ends)))
        _run(ends, clip, scratch, out, first * _TILE, min(stop * _TILE, clip.frames))

    share_out(run_share, -(-clip.frames // _TILE), work=clip.frames * ends.bins * 4)


class ClipEnds(NamedTuple):
    ends: Ends
    held: list[Tensor]  # what `ends` points into

    def around(
        self,
        blocks: Callable[[Tensor], Tensor],
        spectrum: Tensor,
        side: Tensor,
        tiers: Sequence[tuple[int, int]],
        gain: float,
    ) -> Tensor:
        """Complex [batch, frames, bins] to tokens, through `blocks`, and back to that shape."""
        ends = self.ends.reaching(tiers)
        batch, frames, bins = spectrum.shape
        spectrum, side = as_pairs(spectrum, side)
        banded = min(bins, ends.bins)

        def clip(index: int, tokens: Tensor) -> Clip:
            own, beside, rows = (rows_of(x[index].flatten(1)) for x in (spectrum, side, tokens))
            return Clip(own, beside, rows, frames, banded, gain)

        tokens = spectrum.new_empty(batch, frames, ends.bands, ends.width)
        for index in range(batch):
            _run_clip(ends, clip(index, tokens), out=(0, 0))
        tokens, out = blocks(tokens).float().contiguous(), torch.empty_like(spectrum)
        out[..., 2 * banded :] = 0
        for index in range(batch):
            _run_clip(ends, clip(index, tokens), rows_of(out[index]))
        return torch.view_as_complex(out.unflatten(2, (bins, 2)))


def for_network(network: nn.Module) -> ClipEnds | None:
    """Always in float32."""
    return packed_once(network, _pack, torch.float32)


def _pack(layer: BandEnds, _: torch.dtype) -> ClipEnds | None:
    packed = layers.pack(layer)
    return None if packed is None else ClipEnds(*packed)
