"""What one training step of an enhancer does: restore a batch, and learn from its losses."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from configs.errors import SettingsError
from configs.training import RealtimeExitsStage, StageSettings
from enhancer.networks.bands import BandEncoder
from enhancer.networks.causal import CausalNetwork
from enhancer.networks.compact import CompactNetwork
from enhancer.networks.two_stage import TwoStage
from enhancer.training.batches import Batch
from enhancer.training.graphs import GraphedStep
from enhancer.training.losses import low_pass, reconstruction_losses, semamba_losses
from enhancer.training.optimiser import Optimiser


class Objective(Protocol):
    network: nn.Module

    def state(self) -> dict[str, Any]:
        """Everything that a checkpoint must hold, by name."""

    def step(self, batch: Batch, number: int, progress: float) -> dict[str, Tensor]:
        """Learn from one batch, and return the values to log."""

    def validate(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor | None]:
        """The losses on a held-out batch, and audio to listen to."""


class Depths(NamedTuple):
    """What a causal network trains at one step. No exits: the network as it is."""

    exits: tuple[int, ...] = ()
    look_ahead: int = 0


class _Restorer(nn.Module):
    """The whole forward pass of a batch, as the one module that DDP wraps."""

    def __init__(self, network: nn.Module, polar: bool) -> None:
        super().__init__()
        self.network, self.polar = network, polar
        if polar and not hasattr(network, "predict"):
            raise SettingsError("loss.semamba needs a regression network in a published layout.")

    def forward(self, batch: Batch, depths: Depths) -> tuple[Tensor, ...]:
        """The estimate; with `polar`, also the magnitude and phase that it was made from."""
        network: Any = self.network
        exits, look_ahead = depths
        if exits and not self.polar:
            return (
                torch.cat(
                    network.forward_exits(batch.degraded, batch.sample_rate, exits, look_ahead)
                ),
            )
        if self.polar:
            setting = (exits[0], look_ahead) if exits else ()
            prediction = network.predict(batch.degraded, batch.sample_rate, *setting)
            return prediction.waveform, prediction.magnitude, prediction.phase
        first = network.regression.eval() if isinstance(network, TwoStage) else network
        guess = [batch.guess] if isinstance(first, CompactNetwork) else []
        return (network(batch.degraded, batch.sample_rate, *guess),)


class Regression:
    def __init__(self, fabric: Fabric, network: nn.Module, stage: StageSettings) -> None:
        self.fabric, self.network, self.weights = fabric, network, stage.loss.model_dump()
        self.exits = stage.exits
        self.restorer = fabric.setup_module(_Restorer(network, polar=bool(stage.loss.semamba)))
        slow: dict[str, Any] = {}
        if isinstance(stage, RealtimeExitsStage):
            causal: Any = network
            decoders = set(map(id, causal.decoder_parameters()))
            trunk = [p for p in network.parameters() if id(p) not in decoders]
            slow = {"slow": trunk, "slow_share": stage.trunk_share}
        self.optimiser = Optimiser(
            network, stage.optimiser, stage.learning_rate, stage.weight_decay, **slow
        )
        compact = any(isinstance(module, BandEncoder) for module in network.modules())
        graphed = compact and fabric.device.type == "cuda" and fabric.world_size == 1
        self.learn = GraphedStep(self._learn) if graphed else self._learn

    def state(self) -> dict[str, Any]:
        return {"network": self.network, "descent": self.optimiser}

    def step(self, batch: Batch, number: int, progress: float) -> dict[str, Tensor]:
        self.optimiser.advance(progress)
        return self.learn(batch, self._depths(number))

    def _learn(self, batch: Batch, depths: Depths) -> dict[str, Tensor]:
        return self._descend(self._reconstruct(batch, depths)[0])

    @torch.no_grad()
    def validate(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor | None]:
        terms, estimate, _ = self._reconstruct(batch, Depths())
        return terms, estimate

    def _reconstruct(
        self, batch: Batch, depths: Depths
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The losses, and the estimate and target as the losses saw them."""
        estimate, *polar = self.restorer(batch, depths)
        level = batch.degraded.std(dim=-1, keepdim=True) + 1e-9
        every = torch.cat([batch.target, estimate]).unflatten(0, (-1, len(level)))
        every = low_pass(every / level, batch.bandwidth, batch.sample_rate)
        heard, wanted = every[1:].flatten(0, 1), every[0].detach().repeat(len(every) - 1, 1)
        terms = reconstruction_losses(heard, wanted, batch.sample_rate, self.weights)
        if polar:
            published: Any = self.network
            analyse = published.stft(batch.sample_rate).analyse
            paper = semamba_losses(
                polar[0], polar[1], estimate, analyse(estimate), batch.target, analyse(batch.target)
            )
            terms |= {name: self.weights["semamba"] * value for name, value in paper.items()}
        return terms, heard, wanted

    def _depths(self, number: int) -> Depths:
        """Evenly spaced exits and a look-ahead, drawn alike in every process."""
        if not isinstance(self.network, CausalNetwork):
            return Depths()
        offered, rng = self.network.architecture, np.random.default_rng(number)
        spacing = -(-len(offered.exits) // self.exits)
        exits = offered.exits[int(rng.integers(spacing)) :: spacing]
        return Depths(tuple(exits), int(rng.choice(offered.look_aheads)))

    def _descend(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        self.fabric.backward(torch.stack(list(terms.values())).sum(), model=self.restorer)
        return self._update(terms)

    def _update(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        """Apply the gradients of `terms`, and return the values to log."""
        loss = torch.stack(list(terms.values())).sum()
        values = {"loss": loss, **terms, "gradient_norm": self.optimiser.step()}
        return {name: value.detach() for name, value in values.items()}
