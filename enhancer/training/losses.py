"""Reconstruction losses. Waveforms are [batch, samples], scaled so that the input has unit RMS."""

import math
from collections.abc import Mapping
from functools import lru_cache

import torch
from torch import Tensor

from enhancer.kernels.backends import compressed_errors
from enhancer.spectral.transforms import framed_spectrum, zero_phase_filter
from enhancer.training.loudness import loudness_loss

WINDOWS_MS = (32, 12, 64)
WINDOW_SHARES = (0.5, 0.2, 0.3)
TREBLE_HZ, TREBLE_WEIGHT = 8_000, 0.3
SEMAMBA_WEIGHTS = {"magnitude": 0.9, "phase": 0.3, "complex": 0.2, "time": 0.2, "consistency": 0.2}


def low_pass(waveform: Tensor, bandwidth: Tensor, sample_rate: int) -> Tensor:
    """Cut each row at its own bandwidth, above which its target is no guide."""
    hertz = torch.linspace(0, sample_rate / 2, waveform.shape[-1] // 2 + 1, device=waveform.device)
    ramp = ((bandwidth[:, None] - hertz) / 100 + 1).clamp(0, 1)
    return zero_phase_filter(waveform, ramp)


@lru_cache
def _analysis(milliseconds: int, sample_rate: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """A window that gives one scale at every rate, and bin weights that sum to 1 up to 8 kHz."""
    size = 32 * round(milliseconds * sample_rate / 32_000)
    with torch.inference_mode(False):
        window = torch.hann_window(size, device=device) * (32 * math.sqrt(milliseconds / 40) / size)
        hertz = torch.linspace(0, sample_rate / 2, size // 2 + 1, device=device)
        return window, torch.where(hertz > TREBLE_HZ, TREBLE_WEIGHT, 1.0) * (
            sample_rate / size / TREBLE_HZ
        )


@lru_cache
def mel_bank(size: int, sample_rate: int, bands: int, device: torch.device) -> Tensor:
    """[bins, bands] up to 8 kHz, as Whisper's."""
    from transformers.audio_utils import mel_filter_bank

    top = min(TREBLE_HZ, sample_rate / 2)
    bank = mel_filter_bank(size // 2 + 1, bands, 0, top, sample_rate, "slaney", "slaney")
    with torch.inference_mode(False):
        return torch.tensor(bank, dtype=torch.float32, device=device)


def _mel_error(heard_power: Tensor, wanted_power: Tensor, bank: Tensor) -> Tensor:
    """In log band energies. Added sound is the more audible, so it counts for much more."""
    heard, wanted = (power @ (bank / bank.sum(dim=0)) for power in (heard_power, wanted_power))
    floor = 1e-5 * wanted.mean(dim=(1, 2), keepdim=True) + 1e-9
    excess = ((heard + floor) / (wanted + floor)).log()
    return (excess.abs() + 0.7 * excess).mean()


def reconstruction_losses(
    estimate: Tensor, target: Tensor, sample_rate: int, weights: Mapping[str, float]
) -> dict[str, Tensor]:
    """Each term that has a weight, already multiplied by it."""
    terms: dict[str, Tensor] = {}

    def add(name: str, value: Tensor, share: float = 1.0) -> None:
        terms[name] = value * (weights[name] * share) + terms.get(name, 0)

    for milliseconds, share in zip(WINDOWS_MS, WINDOW_SHARES, strict=True):
        window, bin_weights = _analysis(milliseconds, sample_rate, estimate.device)
        spectra = (framed_spectrum(x, window, len(window) // 2) for x in (estimate, target))
        errors, heard_power, wanted_power = compressed_errors(*spectra)
        magnitude, value, phase = errors @ bin_weights
        value = torch.lerp(magnitude + phase, value, weights["complex_shrinkage"])
        for name, error in (("magnitude", magnitude), ("complex", value)):
            if weights[name]:
                add(name, error, share)
        if weights["mel"]:
            bank = mel_bank(len(window), sample_rate, 3 * milliseconds // 2, estimate.device)
            add("mel", _mel_error(heard_power, wanted_power, bank), share)
        if milliseconds == 32 and weights["loudness"]:
            add("loudness", loudness_loss(heard_power, wanted_power, sample_rate))
        if milliseconds == 32 and weights["log_spectrum"]:
            floor = 1e-6 * wanted_power.mean(dim=(1, 2), keepdim=True) + 1e-10
            decibels = 10 * ((heard_power + floor) / (wanted_power + floor)).log10()
            add("log_spectrum", (decibels.square().mean(dim=-1) + 1e-2).sqrt().mean())
    if weights["snr"]:
        ratio = (estimate - target).square().mean(dim=-1) / (target.square().mean(dim=-1) + 1e-2)
        add("snr", 10 * (ratio + 1e-4).log10().mean() + 40)
    return terms


def _unwrapped(difference: Tensor) -> Tensor:
    return (difference - 2 * math.pi * (difference / (2 * math.pi)).round()).abs().mean()


def semamba_losses(
    magnitude: Tensor,
    phase: Tensor,
    waveform: Tensor,
    resynthesised: Tensor,
    target: Tensor,
    target_spectrum: Tensor,
) -> dict[str, Tensor]:
    """The paper's regression loss, on log1p magnitude and phase as [batch, frames, bins].

    `resynthesised` is the spectrum of `waveform`, which the prediction should agree with.
    """

    def compress(spectrum: Tensor) -> Tensor:
        size = (spectrum.real.square() + spectrum.imag.square() + 1e-9).sqrt()
        return torch.view_as_real(spectrum * (size.log1p() / size))

    predicted = torch.stack([magnitude * phase.cos(), magnitude * phase.sin()], dim=-1)
    turn = phase - target_spectrum.angle()
    terms = {
        "magnitude": (magnitude - target_spectrum.abs().log1p()).square().mean(),
        "phase": _unwrapped(turn) + _unwrapped(turn.diff(dim=1)) + _unwrapped(turn.diff(dim=2)),
        "complex": (predicted - compress(target_spectrum)).square().mean(),
        "time": (waveform - target).abs().mean(),
        "consistency": (predicted - compress(resynthesised)).square().mean(),
    }
    return {f"semamba_{name}": SEMAMBA_WEIGHTS[name] * value for name, value in terms.items()}
