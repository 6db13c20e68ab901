"""An STFT whose window is 40 ms at every rate, so that a bin is always 25 Hz wide."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from enhancer.spectral.transforms import framed_spectrum, overlap_add

WINDOW_MS = 40
BIN_HZ = 1000 // WINDOW_MS


def even_samples(milliseconds: int, sample_rate: int) -> int:
    samples = milliseconds * sample_rate // 1000
    return samples + samples % 2


@lru_cache(maxsize=64)
def _window(size: int, root: bool, device: torch.device) -> Tensor:
    # Made outside inference mode: a cached window may later meet autograd.
    with torch.inference_mode(False):
        hann = torch.hann_window(size, device=device)
        return hann.sqrt() if root else hann


@dataclass(frozen=True)
class Stft:
    """Centred frames. The published networks use Hann; the compact ones its square root.

    With `root_window` the ends are padded with zeros, up to a whole hop, and bins are divided by
    the window's sum, so that a sound has the same spectrum at every rate.
    """

    sample_rate: int
    hop_ms: int = 20
    root_window: bool = True
    window_ms: int = WINDOW_MS

    @property
    def size(self) -> int:
        return even_samples(self.window_ms, self.sample_rate)

    @property
    def hop(self) -> int:
        if self.root_window:
            return self.size * self.hop_ms // self.window_ms
        return even_samples(self.hop_ms, self.sample_rate)

    @property
    def bins(self) -> int:
        return self.size // 2 + 1

    @property
    def scale(self) -> float:
        return torch.pi / (2 * self.size) if self.root_window else 1.0

    def window(self, device: torch.device) -> Tensor:
        return _window(self.size, self.root_window, device)

    def analyse(self, waveform: Tensor) -> Tensor:
        """[batch, samples] -> complex [batch, frames, bins]."""
        half, samples = self.size // 2, waveform.shape[-1]
        if self.root_window:
            padded = functional.pad(waveform, (half, half + -samples % self.hop))
        else:
            padded = functional.pad(
                waveform, (half, half), "reflect" if samples > half else "constant"
            )
        return framed_spectrum(padded.float(), self.window(padded.device) * self.scale, self.hop)

    def analyse_frames(self, frames: Tensor) -> Tensor:
        """[..., size] -> complex [..., bins]."""
        return torch.fft.rfft(frames.float() * (self.window(frames.device) * self.scale))

    def synthesise_frames(self, spectrum: Tensor) -> Tensor:
        """Complex [..., bins] -> windowed [..., size], ready to overlap and add."""
        return torch.fft.irfft(spectrum, self.size) * (self.window(spectrum.device) / self.scale)

    def synthesise(self, spectrum: Tensor, samples: int) -> Tensor:
        """Complex [batch, frames, bins] -> [batch, samples]."""
        start = self.size // 2
        waveform = overlap_add(self.synthesise_frames(spectrum), self.hop)[
            :, start : start + samples
        ]
        if self.root_window and 2 * self.hop == self.size:
            return waveform  # The squared windows sum to one.
        squared = self.window(spectrum.device).square().expand(1, spectrum.shape[1], -1)
        return waveform / overlap_add(squared, self.hop)[:, start : start + samples].clamp_min(1e-8)
