"""What a compact network's ends do to each bin, with its gradient. The spectra have none.

The products between bands and tokens stay with PyTorch, which is quicker for a whole batch.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from enhancer.kernels.cpu import bins as per_bin
from enhancer.kernels.cpu import clip_ends, matmul, steps
from enhancer.kernels.cpu import ends as layers
from enhancer.kernels.cpu.clip_ends import Clip, Scratch
from enhancer.kernels.cpu.ends import CONTROLS, Ends, HeadGradients
from enhancer.kernels.cpu.matmul import HEIGHT
from enhancer.kernels.cpu.runtime import in_parallel, kernel, rows_of, thread_count
from enhancer.kernels.cpu.scratch import borrow
from enhancer.kernels.cpu.simd import Rows, shifted
from enhancer.kernels.operands import FEATURES, BandEnds


@kernel
def _features(ends: Ends, clip: Clip, scratch: Scratch, features: Rows) -> None:
    clip_ends.begin(ends, clip, scratch, np.intp(0))
    for frame in range(clip.frames):
        clip_ends.describe(ends, clip, scratch, frame, shifted(features, frame, 0))


@kernel
def _restore(ends: Ends, clip: Clip, scratch: Scratch, hidden: Rows, out: Rows) -> None:
    clip_ends.begin(ends, clip, scratch, np.intp(0))
    for frame in range(clip.frames):
        steps.copy(shifted(hidden, frame, 0), scratch.hidden, ends.bins * ends.hidden)
        clip_ends.restore(ends, clip, scratch, frame, scratch.hidden, out)


@kernel
def _restore_backward(
    ends: Ends,
    clip: Clip,
    scratch: Scratch,
    hidden: Rows,
    d_out: Rows,
    d_hidden: Rows,
    head: HeadGradients,
) -> None:
    clip_ends.begin(ends, clip, scratch, np.intp(0))
    features, values, planes = scratch.features, scratch.hidden, scratch.planes
    for frame in range(clip.frames):
        slopes, d_result = shifted(d_hidden, frame, 0), clip_ends.result_spectrum(scratch)
        steps.copy(shifted(hidden, frame, 0), values, ends.bins * ends.hidden)
        clip_ends.describe(ends, clip, scratch, frame, features)
        layers.decode_bins(ends, features, values, scratch.head, planes, slopes)
        per_bin.read_spectrum(shifted(d_out, frame, 0), clip.bins, 1 / clip.gain, d_result)
        spectra = clip_ends.spectra_around(ends, scratch, frame)
        per_bin.apply_controls_backward(planes, spectra, ends.rotation, d_result, ends.bins)
        layers.decode_bins_backward(ends, features, values, scratch.head, planes, slopes, head)


class _Spectra(NamedTuple):
    """A batch of spectra and side spectra, and the packed layers that will filter them."""

    ends: Ends
    held: list[Tensor]  # what `ends` points into
    spectrum: Tensor  # [batch, frames, 2 * bins]
    side: Tensor
    gain: float

    def for_each_clip(
        self, run: Any, tensors: list[Tensor], own: Callable[[int], list[Any]] = lambda _: []
    ) -> None:
        """`run` gets the clip's part of each tensor, then whatever `own(clip)` gives."""
        batch, frames, columns = self.spectrum.shape
        bins = min(columns // 2, self.ends.bins)

        def run_clip(index: int) -> None:
            spectra = rows_of(self.spectrum[index]), rows_of(self.side[index])
            clip = Clip(*spectra, (0, 0), frames, bins, self.gain)
            scratch = Scratch(*borrow(clip_ends.scratch_shapes(self.ends)))
            run(self.ends, clip, scratch, *(rows_of(x[index]) for x in tensors), *own(index))

        in_parallel(run_clip, batch, thread_count(batch, self.spectrum.numel()))


class _Restore(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spectra: _Spectra, *tensors: Tensor) -> Tensor:
        spread, out = tensors[3:], torch.zeros_like(spectra.spectrum)
        ctx.spectra, ctx.dtype = spectra, spread[0].dtype
        ctx.sizes = [part.shape[2] for part in spread]
        hidden = out.new_empty(*out.shape[:2], sum(ctx.sizes))
        for target, part in zip(hidden.split(ctx.sizes, dim=2), spread, strict=True):
            target.copy_(part)
        spectra.for_each_clip(_restore, [hidden, out])
        ctx.save_for_backward(hidden, tensors[1])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        hidden, control_weight = ctx.saved_tensors
        (controls, width), d_hidden = control_weight.shape, torch.empty_like(hidden)
        transposed = matmul.pack(control_weight.T, False)
        # Sums for each clip, so that a step repeats exactly on any number of threads.
        shapes = (FEATURES + HEIGHT, width), (controls + HEIGHT, width), (1, CONTROLS)
        sums = [hidden.new_zeros(len(hidden), *shape) for shape in shapes]

        def own(clip: int) -> list[Any]:
            return [HeadGradients(controls, rows_of(transposed), *(rows_of(x[clip]) for x in sums))]

        ctx.spectra.for_each_clip(_restore_backward, [hidden, d_out.contiguous(), d_hidden], own)
        d_local, d_control, d_bias = (x.sum(0) for x in sums)
        d_spread = [part.to(ctx.dtype) for part in d_hidden.split(ctx.sizes, dim=2)]
        return None, d_local[:FEATURES].T, d_control[:controls], d_bias.T[:controls], *d_spread


class TrainedEnds(NamedTuple):
    layer: BandEnds
    ends: Ends
    held: list[Tensor]

    def around(
        self,
        blocks: Callable[[Tensor], Tensor],
        spectrum: Tensor,
        side: Tensor,
        tiers: Sequence[tuple[int, int]],
        gain: float,
    ) -> Tensor:
        """As `ClipEnds.around`."""
        if spectrum.requires_grad or side.requires_grad:
            raise ValueError("These kernels give no gradient for the spectra.")
        layer, ends = self.layer, self.ends.reaching(tiers)
        spectra = _Spectra(ends, self.held, *clip_ends.as_pairs(spectrum, side), gain)
        features = spectra.side.new_empty(*side.shape[:2], ends.bins, FEATURES)
        spectra.for_each_clip(_features, [features.flatten(2)])
        spread = layer.spread(blocks(layer.encode(features)), ends.bins)
        head = layer.local_weight, layer.control_weight, layer.control_bias
        return torch.view_as_complex(_Restore.apply(spectra, *head, *spread).unflatten(2, (-1, 2)))


def for_network(network: Any) -> TrainedEnds | None:
    """None where the kernels do not suit the sizes."""
    layer: BandEnds = network.layer()
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        packed = layers.pack(layer, with_tiers=False)
    return None if packed is None else TrainedEnds(layer, *packed)
