"""Mamba layers, and the time-frequency block that networks of every size are built from.

A mixer runs along axis 1 of `[sequences, length, width]`, or of `[batch, length, lanes, width]`,
where each (batch, lane) pair is a sequence.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from enhancer.kernels import backends
from enhancer.kernels.operands import (
    Direction,
    Layer,
    MambaState,
    Path,
    ScanSizes,
    ScanWeights,
    clip_by_clip,
)

__all__ = ["BiMamba", "Mamba", "MambaShape", "MambaState", "PreNorm", "TimeFrequencyBlock"]


@dataclass(frozen=True)
class MambaShape:
    width: int
    inner: int
    state: int
    rank: int
    conv: int = 4
    first_steps: tuple[float, float] = (1e-3, 1e-1)  # the range of dt before training


class SelectiveScan(nn.Module):
    """The parameters of one direction, initialised as in the Mamba paper."""

    def __init__(self, shape: MambaShape) -> None:
        super().__init__()
        self.conv1d = nn.Conv1d(shape.inner, shape.inner, shape.conv, groups=shape.inner)
        self.x_proj = nn.Linear(shape.inner, shape.rank + 2 * shape.state, bias=False)
        self.dt_proj = nn.Linear(shape.rank, shape.inner)
        rates = torch.arange(1, shape.state + 1, dtype=torch.float32)
        self.A_log = nn.Parameter(rates.log().repeat(shape.inner, 1))
        self.D = nn.Parameter(torch.ones(shape.inner))
        steps = torch.empty(shape.inner).uniform_(*map(math.log, shape.first_steps)).exp()
        with torch.no_grad():
            self.dt_proj.bias.copy_(steps.expm1().log())  # the inverse of softplus

    def weights(self) -> ScanWeights:
        assert self.conv1d.bias is not None
        return ScanWeights(
            self.conv1d.weight,
            self.conv1d.bias,
            self.x_proj.weight,
            self.dt_proj.weight,
            self.dt_proj.bias,
            self.A_log,
            self.D,
        )


class _Mixer(nn.Module, ABC):
    def __init__(self, shape: MambaShape) -> None:
        super().__init__()
        self.shape = shape
        self.scan_sizes = ScanSizes(shape.inner, shape.conv, shape.rank, shape.state)
        self.in_proj = nn.Linear(shape.width, 2 * shape.inner, bias=False)
        self.out_proj = nn.Linear(shape.inner, shape.width, bias=False)

    @abstractmethod
    def directions(self) -> list[Direction]: ...

    def path(self, reverse: bool = False) -> Path:
        directions = [Direction(weights, back != reverse) for weights, back in self.directions()]
        return Path(self.in_proj.weight, self.out_proj.weight, directions)

    def layer(self) -> Layer:
        return Layer([self.path()])

    def _mix(self, x: Tensor, reverse: bool, state: MambaState | None) -> Tensor:
        if (fused := backends.run_fused(self, x, state, reverse)) is not None:
            return fused
        projected = self.in_proj(x if x.dim() == 4 else x[:, :, None])
        gated = backends.gated_scan(projected, self.path(reverse).directions, state)
        return self.out_proj(gated).reshape(x.shape)


class Mamba(_Mixer):
    """Standard Mamba-1."""

    def __init__(self, shape: MambaShape) -> None:
        super().__init__(shape)
        self.scan = SelectiveScan(shape)

    def directions(self) -> list[Direction]:
        return [Direction(self.scan.weights(), reverse=False)]

    def initial_state(self, sequences: int) -> MambaState:
        """The state before the first step; with lanes, `sequences` is batch times lanes."""
        zeros, shape = self.scan.D.new_zeros, self.shape
        return MambaState(
            history=zeros(sequences, shape.conv - 1, shape.inner, dtype=torch.float32),
            hidden=zeros(sequences, shape.state, shape.inner, dtype=torch.float32),
        )

    def forward(self, x: Tensor, reverse: bool = False, state: MambaState | None = None) -> Tensor:
        """`reverse` runs from the last step to the first. `state` continues an earlier call."""
        return self._mix(x, reverse, state)


class BiMamba(_Mixer):
    """Two directions that share their input projection, gate and output projection."""

    def __init__(self, shape: MambaShape) -> None:
        super().__init__(shape)
        self.forward_scan = SelectiveScan(shape)
        self.backward_scan = SelectiveScan(shape)

    def directions(self) -> list[Direction]:
        return [
            Direction(self.forward_scan.weights(), reverse=False),
            Direction(self.backward_scan.weights(), reverse=True),
        ]

    def forward(self, x: Tensor) -> Tensor:
        return self._mix(x, reverse=False, state=None)


class PreNorm(nn.Module):
    """RMS norm, then a mixer."""

    def __init__(self, width: int, mixer: nn.Module) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.mixer = mixer
        self.scan_sizes = mixer.scan_sizes if isinstance(mixer, _Mixer) else None

    def layer(self) -> Layer:
        assert isinstance(self.mixer, _Mixer)
        return Layer([self.mixer.path()], self.norm)

    def forward(self, x: Tensor, **options: Any) -> Tensor:
        return self.mixer(backends.rms_norm(x, self.norm), **options)


class TimeFrequencyBlock(nn.Module):
    """On [batch, frames, bands, width]: a residual mixer along frames, then one along bands."""

    def __init__(self, time: nn.Module, frequency: nn.Module) -> None:
        super().__init__()
        self.time = time
        self.frequency = frequency

    def forward(
        self, x: Tensor, state: MambaState | None = None, lengths: Tensor | None = None
    ) -> Tensor:
        """`lengths` are the frames of each clip in a padded batch, whose padding is undefined."""
        x = _add_mixed(self.time, x, state, lengths)
        return _add_mixed(self.frequency, x.flatten(0, 1)).view(x.shape)


def _add_mixed(
    mixer: nn.Module, x: Tensor, state: MambaState | None = None, lengths: Tensor | None = None
) -> Tensor:
    if (fused := backends.run_fused(mixer, x, state, residual=True, lengths=lengths)) is not None:
        return fused
    if lengths is not None:
        return clip_by_clip(lambda clip: _add_mixed(mixer, clip), x, lengths)
    if state is not None:
        return x + mixer(x, state=state)
    return x + mixer(x) if (fused := backends.train_fused(mixer, x)) is None else fused
