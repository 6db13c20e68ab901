"""What every back end is given. Activations are `[batch, length, lanes, channels]`.

Each (batch, lane) pair is one sequence along `length`, so a spectrogram is scanned over time
where it lies, with its bands as lanes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

NORM_EPSILON = 1e-5
COMPRESSION = 0.3  # the power that magnitudes are raised to, in features and losses
POWER_FLOOR = 1e-8  # in the losses

# What `networks.bands` and the kernels for it have in common.
FEATURES = 8
FEATURE_FLOOR = 1e-10  # of a bin's power
LOG_SCALE, LOG_OFFSET = 0.1, 0.5  # bring log power near the range of the other features
TAP_SCALE = 0.25  # of the whole correction
SIDE_SCALE = 4.0  # of the side spectrum's share in it
FILL_OFFSET = 2.5  # a control of zero adds almost no noise


class ScanSizes(NamedTuple):
    inner: int
    taps: int
    rank: int
    states: int


class ScanWeights(NamedTuple):
    """One direction of a Mamba layer, between its input and output projections."""

    conv_weight: Tensor  # [inner, 1, conv], oldest step first
    conv_bias: Tensor  # [inner]
    x_weight: Tensor  # [rank + 2 * state, inner]
    dt_weight: Tensor  # [inner, rank]
    dt_bias: Tensor  # [inner]
    a_log: Tensor  # [inner, state]
    skip: Tensor  # [inner]

    @property
    def sizes(self) -> ScanSizes:
        inner, _, taps = self.conv_weight.shape
        return ScanSizes(inner, taps, self.dt_weight.shape[1], self.a_log.shape[1])

    def table(self) -> Tensor:
        """The per-channel weights as the kernels read them: float32 [rows, inner].

        Rows: the taps, their bias, dt's weights, its bias, the skip, then A in powers of two.
        """
        columns = [
            self.conv_weight[:, 0],
            self.conv_bias[:, None],
            self.dt_weight,
            self.dt_bias[:, None],
            self.skip[:, None],
            self.a_log.float().exp() * -math.log2(math.e),
        ]
        return torch.cat([column.float() for column in columns], dim=1).T.contiguous()

    def gradients(self, d_table: Tensor, d_x_weight: Tensor) -> "ScanWeights":
        """Each weight's gradient, from that of `table()`."""
        _, taps, rank, states = self.sizes
        conv, conv_bias, dt, dt_bias, skip, rates = d_table.split([taps, 1, rank, 1, 1, states])
        a_log = self.a_log.float().exp() * -math.log2(math.e) * rates.T
        return ScanWeights(
            conv.T[:, None], conv_bias[0], d_x_weight, dt.T, dt_bias[0], a_log, skip[0]
        )


class Direction(NamedTuple):
    weights: ScanWeights
    reverse: bool


@dataclass
class MambaState:
    """What a causal layer remembers between calls. Both tensors are float32, updated in place."""

    history: Tensor  # [sequences, conv - 1, inner], the convolution's last inputs, oldest first
    hidden: Tensor  # [sequences, state, inner]

    def check(self, sequences: int, inner: int, taps: int, states: int) -> None:
        """Kernels write to a state without looking at its size."""
        found = list(self.history.shape), list(self.hidden.shape)
        wanted = [sequences, taps - 1, inner], [sequences, states, inner]
        if found != wanted:
            raise ValueError(f"This input needs a state shaped {wanted}, not {found}.")


GatedScan = Callable[[Tensor, Sequence[Direction], MambaState | None], Tensor]


class Path(NamedTuple):
    """A Mamba layer: out_weight @ (the sum of its directions' scans, gated)."""

    in_weight: Tensor
    out_weight: Tensor
    directions: list[Direction]


class Join(NamedTuple):
    """norm(projection(the concatenation of path(x) + x for each path))."""

    projection: nn.Linear
    norm: nn.LayerNorm

    def table(self) -> Tensor:
        return torch.stack([self.projection.bias, self.norm.weight, self.norm.bias]).float()


class Layer(NamedTuple):
    """All of a mixer, for a back end that runs it in one go.

    Either one path, perhaps after a norm, or paths of one direction each that are joined.
    """

    paths: list[Path]
    pre_norm: nn.RMSNorm | None = None
    join: Join | None = None


class Convolution(NamedTuple):
    """Over [batch, frames, bins, channels]. Pairs are (frames, bins)."""

    weight: Tensor  # [stretch * outputs, inputs, taps along frames, taps along bins]
    bias: Tensor
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: int  # along frames
    pieces: int  # the equal tensors that the input channels come in
    stretch: int = 1  # the frames that each frame's outputs are dealt to


class BandEnds(NamedTuple):
    """The layers on either side of a compact network's blocks, as `networks.bands` defines them."""

    tiers: Sequence[tuple[int, int]]  # bins in a band, and bands
    encoders: Sequence[Any]  # a linear layer for each tier
    band_vectors: Tensor
    norm: nn.RMSNorm
    decoders: Sequence[Any]
    local_weight: Tensor
    control_weight: Tensor
    control_bias: Tensor
    excitation: Tensor  # complex [frames, bins]
    encode: Callable[[Tensor], Tensor]  # features -> tokens, in PyTorch
    spread: Callable[[Tensor, int], list[Tensor]]  # tokens and bins -> hidden values, likewise


def frame_mask(x: Tensor, lengths: Tensor) -> Tensor:
    """[batch, frames, 1, 1]: true within each clip of a batch that is padded to one length."""
    return (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[:, :, None, None]


def clip_by_clip(function: Callable[[Tensor], Tensor], x: Tensor, lengths: Tensor) -> Tensor:
    """What a padded batch means: each clip on its own, and zeros after its end."""
    out = torch.zeros_like(x)
    for clip, length in enumerate(lengths.tolist()):
        out[clip, :length] = function(x[clip : clip + 1, :length])[0]
    return out
