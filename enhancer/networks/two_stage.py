"""A frozen regression network, and a generator that adds a correction to its estimate."""

from typing import Any

import torch
from torch import Tensor, nn

from enhancer.networks.harmonic import HarmonicGenerator


class TwoStage(nn.Module):
    def __init__(self, regression: nn.Module, generator: nn.Module) -> None:
        super().__init__()
        self.regression: Any = regression.requires_grad_(False)
        self.generator = generator

    def forward(self, waveform: Tensor, sample_rate: int, *guide: Tensor) -> Tensor:
        """`guide` goes to the first stage."""
        with torch.no_grad():
            if isinstance(self.generator, HarmonicGenerator):
                first = self.regression.restore(waveform, sample_rate, *guide)
            else:
                first = (self.regression(waveform, sample_rate, *guide),)
        return first[0] + self.generator(waveform, sample_rate, *first)
