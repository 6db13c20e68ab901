"""Scoring a clip with VQScore: from 0 to 1, and higher for cleaner speech."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from catalogs.audio.resample import resample
from enhancer.inference.chunking import overlapping_chunks
from enhancer.networks.vqscore import SAMPLE_RATE, VqAutoencoder
from enhancer.weights.checkpoint import SHIPPED, load_checkpoint
from enhancer.weights.errors import CheckpointError

CHUNK_SECONDS = 30


class VqScorer:
    def __init__(self, network: VqAutoencoder) -> None:
        self.network = network

    @property
    def cut(self) -> float:
        """Clips that score below this are too noisy to be targets. It belongs to these weights."""
        return float(self.network.cut)

    @torch.inference_mode()
    def score(self, waveform: np.ndarray, sample_rate: int) -> float:
        audio, device = resample(waveform, sample_rate, SAMPLE_RATE), self.network.cut.device
        frames = [
            self.network(torch.tensor(chunk, device=device)[None])[0]
            for chunk in overlapping_chunks([audio], CHUNK_SECONDS * SAMPLE_RATE, 0)
        ]
        return float(torch.cat(frames).mean()) if frames else 0.0


@cache
def load_vqscore(path: Path = SHIPPED / "vqscore.safetensors") -> VqScorer:
    network = load_checkpoint(path)
    if not isinstance(network, VqAutoencoder):
        raise CheckpointError(f"{path} is not a VQScore model.")
    return VqScorer(network)
