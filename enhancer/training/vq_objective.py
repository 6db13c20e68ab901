"""Training VQScore's autoencoder on clean speech, and calibrating its cut."""

from typing import Any

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import Tensor, nn
from torch.nn import functional

from configs.training import StageSettings
from enhancer.inference.vqscore import VqScorer
from enhancer.networks.vqscore import VqAutoencoder
from enhancer.simulation.degradations import add_noise
from enhancer.simulation.simulator import Simulator
from enhancer.training.batches import Batch
from enhancer.training.optimiser import Optimiser

CODE_MEMORY = 0.97
UNUSED = 0.02  # Frames a step, below which an entry is moved onto a fresh frame.
COMMITMENT = 1.0
CALIBRATION_SNR_DB = 10
CALIBRATION_CLIPS = 200


class _Reconstruction(nn.Module):
    def __init__(self, network: VqAutoencoder) -> None:
        super().__init__()
        self.network = network

    def forward(self, waveform: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        spectrogram = self.network.spectrogram(waveform)
        codes = self.network.encode(spectrogram)
        nearest = (codes.detach() @ self.network.codebook.T).argmax(dim=-1)
        entries = self.network.codebook[nearest]
        rebuilt = self.network.decoder((codes + (entries - codes).detach()).mT).float()
        terms = {
            "reconstruction": 1
            - functional.cosine_similarity(rebuilt, spectrogram, dim=1, eps=1e-5).mean(),
            "commitment": COMMITMENT * (codes - entries).square().mean(),
        }
        return terms, codes.detach().flatten(0, 1), nearest.flatten()


class VqObjective:
    def __init__(self, fabric: Fabric, network: VqAutoencoder, stage: StageSettings) -> None:
        self.fabric, self.vq = fabric, network
        self.network: nn.Module = network
        self.reconstruction = fabric.setup_module(_Reconstruction(network))
        self.optimiser = Optimiser(
            network, stage.optimiser, stage.learning_rate, stage.weight_decay
        )
        self.averages = nn.Module()
        self.averages.register_buffer("sums", torch.zeros_like(network.codebook))

    def state(self) -> dict[str, Any]:
        return {"network": self.network, "descent": self.optimiser, "averages": self.averages}

    def step(self, batch: Batch, number: int, progress: float) -> dict[str, Tensor]:
        self.optimiser.advance(progress)
        terms, codes, nearest = self.reconstruction(batch.target)
        loss = torch.stack(list(terms.values())).sum()
        self.fabric.backward(loss)
        self._move_codebook(codes, nearest, number)
        return {"loss": loss, **terms, "gradient_norm": self.optimiser.step()}

    @torch.no_grad()
    def validate(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor | None]:
        return self.reconstruction(batch.target)[0], None

    def _move_codebook(self, codes: Tensor, nearest: Tensor, number: int) -> None:
        sums, codebook = self.averages.get_buffer("sums"), self.vq.codebook
        picks = torch.from_numpy(np.random.default_rng(number).integers(len(codes), size=len(sums)))
        assigned: Any = self.fabric.all_reduce(torch.zeros_like(sums).index_add_(0, nearest, codes))
        fresh = self.fabric.broadcast(codes[picks].cpu()).to(sums.device)
        sums.lerp_(assigned, 1 - CODE_MEMORY)
        sums.copy_(torch.where(sums.norm(dim=1, keepdim=True) < UNUSED, 4 * UNUSED * fresh, sums))
        codebook.copy_(functional.normalize(sums))


def clean_and_noisy_scores(scorer: VqScorer, simulator: Simulator, seed: int) -> np.ndarray:
    """[clips, 2]: the scores of clips as they are, and with noise at 10 dB SNR."""
    rng, pool, scores = np.random.default_rng(seed), simulator.speech, []
    for entry in np.resize(rng.permutation(pool.index), CALIBRATION_CLIPS):
        clean, rate = pool.read(entry), int(entry["rate"])
        noise = simulator.draw_noise(rng, rate, 2 ** int(np.ceil(np.log2(len(clean)))))
        noisy = add_noise(clean, noise[: len(clean)], CALIBRATION_SNR_DB)
        scores.append((scorer.score(clean, rate), scorer.score(noisy, rate)))
    return np.array(scores)


def calibrate(network: VqAutoencoder, held_out: Simulator, seed: int) -> dict[str, float]:
    """Set the cut to the median score of held-out speech with noise at 10 dB SNR."""
    clean, noisy = clean_and_noisy_scores(VqScorer(network), held_out, seed).T
    network.cut.fill_(float(np.median(noisy)))
    return {
        "cut": float(network.cut),
        "clips": len(clean),
        "clean_median": float(np.median(clean)),
        "clean_above_noisy": float(np.mean(clean > noisy)),
    }
