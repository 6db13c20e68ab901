"""What the first layers of Whisper's encoder make of a waveform, with a gradient."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from enhancer.judges.pretrained import fetch_pretrained, load_transformer
from enhancer.spectral.transforms import framed_spectrum
from enhancer.training.losses import mel_bank

LAYERS = 3  # Later ones know more of the words, and less of how they sound.
RATE, WINDOW = 16_000, 400
LEVEL = 0.05  # The RMS of an ordinary recording.


class WhisperFeatures(nn.Module):
    """Frozen. It hears up to 8 kHz, and a crop as it is, not padded to 30 s."""

    def __init__(self, name: str) -> None:
        super().__init__()
        encoder = load_transformer("WhisperModel", fetch_pretrained(name)).encoder.float()
        self.convolutions = nn.ModuleList([encoder.conv1, encoder.conv2])
        self.positions, self.layers = encoder.embed_positions, encoder.layers[:LAYERS]
        self.width = len(self.layers) * encoder.conv2.out_channels
        self.requires_grad_(False).eval()

    def _log_mel(self, waveform: Tensor, sample_rate: int) -> Tensor:
        size, bins = 2 * round(WINDOW * sample_rate / RATE / 2), WINDOW // 2 + 1
        window = torch.hann_window(size, device=waveform.device) * (LEVEL * WINDOW / size)
        spectrum = framed_spectrum(waveform, window, sample_rate // 100)[..., :bins]
        power = spectrum.real.square() + spectrum.imag.square()
        bank = mel_bank(WINDOW, RATE, self.convolutions[0].in_channels, waveform.device)
        with torch.autocast(waveform.device.type, enabled=False):
            return (power @ bank[: power.shape[-1]] + 1e-8).log10() / 4 + 1

    def forward(self, waveform: Tensor, sample_rate: int) -> Tensor:
        """[batch, samples] near unit RMS -> [batch, frames of 20 ms, width]."""
        x = self._log_mel(waveform, sample_rate).mT
        for convolution in self.convolutions:
            x = functional.gelu(convolution(x))
        x = x.mT[:, : len(self.positions.weight)]
        x, heard = x + self.positions.weight[: x.shape[1]], []
        for layer in self.layers:
            x = layer(x, None)
            heard.append(functional.layer_norm(x, x.shape[-1:]))
        return torch.cat(heard, dim=-1).float()
