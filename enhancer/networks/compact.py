"""The network that trains and runs on a CPU: bidirectional Mamba over frames and bands."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from enhancer.kernels import backends
from enhancer.kernels.operands import BandEnds
from enhancer.networks import bands
from enhancer.networks.mamba import BiMamba, MambaShape, PreNorm, TimeFrequencyBlock
from enhancer.spectral.patching import guess_missing
from enhancer.spectral.stft import Stft

# Memories that settle within a training crop, so that longer chunks behave the same.
FIRST_STEPS = (0.01, 0.3)


@dataclass(frozen=True)
class CompactArchitecture:
    blocks: int = 5
    width: int = 96
    inner: int = 128
    state: int = 4
    rank: int = 4
    hidden: int = 16
    guided: bool = False  # The residual generator: also sees an estimate, and returns a correction.


def mamba_blocks(count: int, width: int, inner: int, state: int, rank: int) -> nn.Sequential:
    shape = MambaShape(width, inner, state, rank, first_steps=FIRST_STEPS)
    return nn.Sequential(
        *(
            TimeFrequencyBlock(PreNorm(width, BiMamba(shape)), PreNorm(width, BiMamba(shape)))
            for _ in range(count)
        )
    )


class CompactNetwork(nn.Module):
    def __init__(self, architecture: CompactArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        self.encoder = bands.BandEncoder(width)
        sizes = architecture.inner, architecture.state, architecture.rank
        self.blocks = mamba_blocks(architecture.blocks, width, *sizes)
        self.decoder = bands.BandDecoder(width, architecture.hidden)

    def forward(self, waveform: Tensor, sample_rate: int, guide: Tensor | None = None) -> Tensor:
        """[batch, samples] -> the same shape, at the same level.

        The generator's `guide` is the first stage's estimate. The first stage's is the guess at
        missing samples, which is made here unless a data loader has made it already.
        """
        return self.restore(waveform, sample_rate, guide)[0]

    def restore(
        self, waveform: Tensor, sample_rate: int, guide: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The result, and the last block's tokens: [batch, frames, bands, width]."""
        if guide is None:
            guesses = [guess_missing(row, sample_rate) for row in waveform.cpu().numpy()]
            guide = torch.from_numpy(np.stack(guesses)).to(waveform.device)
        if self.architecture.guided:
            corrected, tokens = self._filter(guide, waveform - guide, waveform, sample_rate)
            return corrected - guide, tokens
        return self._filter(waveform + guide, guide, waveform, sample_rate)

    def layer(self) -> BandEnds:
        return bands.band_ends(self.encoder, self.decoder)

    def _filter(
        self, main: Tensor, side: Tensor, original: Tensor, sample_rate: int
    ) -> tuple[Tensor, Tensor]:
        stft, mixed = Stft(sample_rate), []

        def blocks(tokens: Tensor) -> Tensor:
            mixed.append(self.blocks(tokens))
            return mixed[0]

        level = original.std(dim=-1, keepdim=True, correction=0) + 1e-9
        spectra = stft.analyse(main / level), stft.analyse(side / level)
        if (ends := backends.fused_ends(self, main, side)) is None:
            restored = self._around(blocks, *map(bands.to_bands, spectra))
            restored = bands.from_bands(restored, stft.bins)
        else:
            tiers = bands.tiers_for(stft.bins - 1)
            restored = ends.around(blocks, *spectra, tiers, bands.SPECTRUM_GAIN)
        return stft.synthesise(restored, main.shape[-1]) * level, mixed[0]

    def _around(self, blocks: Callable[[Tensor], Tensor], spectrum: Tensor, side: Tensor) -> Tensor:
        features = bands.bin_features(spectrum, side)
        controls = self.decoder(blocks(self.encoder(features)), features)
        before, after = bands.shift_frames(spectrum, 1), bands.shift_frames(spectrum, -1)
        return bands.apply_controls(controls, spectrum, before, after, side)
