"""A training step against a discriminator: one on Whisper's features, or the paper's own."""

from typing import Any

import torch
from lightning.fabric import Fabric
from torch import Tensor, nn
from torch.nn import functional

from configs.errors import SettingsError
from configs.training import GanStage
from enhancer.networks.discriminator import MultiBandDiscriminator
from enhancer.training.batches import Batch
from enhancer.training.objectives import Depths, Regression
from enhancer.training.optimiser import Optimiser
from enhancer.training.whisper_features import WhisperFeatures

WASSERSTEIN_DRIFT, RELATIVISTIC_DRIFT = 1e-2, 1e-3  # Penalties that keep the scores near zero.


class Adversarial(Regression):
    def __init__(
        self,
        fabric: Fabric,
        network: nn.Module,
        stage: GanStage,
        discriminator: nn.Module,
        **optimiser: Any,
    ) -> None:
        super().__init__(fabric, network, stage)
        self.stage, self.discriminator = stage, discriminator
        self.critic = fabric.setup_module(discriminator)
        self.critic_optimiser = Optimiser(
            discriminator, learning_rate=stage.discriminator_learning_rate, **optimiser
        )

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "discriminator": self.discriminator,
            "critic_descent": self.critic_optimiser,
        }

    def step(self, batch: Batch, number: int, progress: float) -> dict[str, Tensor]:
        self.critic_optimiser.advance(progress)
        return super().step(batch, number, progress)


class FeatureGan(Adversarial):
    """A small discriminator on pretrained features says which of two aligned frames is real.

    Both hold the same words, so it learns what differs within a hundred steps.
    """

    def __init__(self, fabric: Fabric, network: nn.Module, stage: GanStage) -> None:
        if stage.loss.semamba:
            raise SettingsError("loss.semamba goes with discriminator=multi_band only.")
        self.features = WhisperFeatures(stage.discriminator).to(fabric.device)
        hidden = 4 * stage.discriminator_width
        head = nn.Sequential(
            nn.Linear(self.features.width, hidden), nn.GELU(), nn.Linear(hidden, 1)
        )
        super().__init__(fabric, network, stage, head, algorithm="muon", weight_decay=0.03)

    def _learn(self, batch: Batch, depths: Depths) -> dict[str, Tensor]:
        terms, estimate, target = self._reconstruct(batch, depths)
        with self.fabric.autocast():
            wanted, heard = (self.features(x, batch.sample_rate) for x in (target, estimate))

        real, fake = self.critic(torch.stack([wanted, heard.detach()])).float()
        confusion = functional.softplus(fake - real).mean()
        drift = RELATIVISTIC_DRIFT * (real + fake).square().mean()
        self.fabric.backward(confusion + drift, model=self.critic)
        self.critic_optimiser.step()

        real, fake = self.discriminator(wanted).detach(), self.discriminator(heard)
        adversarial = {
            "adversarial": self.stage.adversarial * functional.softplus(real - fake).mean(),
            "feature_matching": self.stage.feature_matching * (heard - wanted).abs().mean(),
        }
        # A discriminator's gradient grows as it learns, so its share is set, not its weight.
        faithful, natural = (
            torch.autograd.grad(torch.stack(list(group.values())).sum(), estimate)[0]
            for group in (terms, adversarial)
        )
        share = self.stage.adversarial_ratio * faithful.norm() / (natural.norm() + 1e-12)
        self.fabric.backward((estimate * (faithful + share * natural)).sum(), model=self.restorer)
        return self._update(terms) | {
            name: value.detach() for name, value in (adversarial | {"confusion": confusion}).items()
        }


class WassersteinGan(Adversarial):
    """The paper's: the multi-band discriminator, a Wasserstein loss and feature matching."""

    def __init__(self, fabric: Fabric, network: nn.Module, stage: GanStage) -> None:
        discriminator = MultiBandDiscriminator(stage.discriminator_width)
        super().__init__(fabric, network, stage, discriminator, algorithm="adamw", betas=(0.5, 0.9))

    def _learn(self, batch: Batch, depths: Depths) -> dict[str, Tensor]:
        terms, estimate, target = self._reconstruct(batch, depths)

        scores, _ = self.critic(torch.cat([target, estimate.detach()]), batch.sample_rate)
        real, fake = scores.chunk(2)
        distance = real.mean() - fake.mean()
        self.fabric.backward(
            WASSERSTEIN_DRIFT * scores.square().mean() - distance, model=self.critic
        )
        self.critic_optimiser.step()

        # Past DDP and frozen: the discriminator learns nothing from this half of the step.
        self.discriminator.requires_grad_(False).eval()
        with self.fabric.autocast():
            real, real_features = self.discriminator(target, batch.sample_rate)
            fake, fake_features = self.discriminator(estimate, batch.sample_rate)
        gaps = [(a - b).abs().mean() for a, b in zip(real_features, fake_features, strict=True)]
        terms["adversarial"] = self.stage.adversarial * (real - fake).mean()
        terms["feature_matching"] = self.stage.feature_matching * torch.stack(gaps).float().mean()
        values = self._descend(terms)
        self.discriminator.requires_grad_(True).train()
        return values | {"wasserstein_distance": distance.detach()}
