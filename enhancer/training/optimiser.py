"""One network's optimisers, schedule and gradient step."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from enhancer.training.muon import Muon
from enhancer.training.processes import average_gradients

WARM_UP_SHARE = 0.02
HOLD_SHARE = 0.25
CLIP_NORM = 5.0
NOT_MATRICES = ("A_log", "conv1d", "dt_proj", "band_vectors", "control_")


def schedule(progress: float) -> float:
    """Warm up, hold, then fall in a line to zero, which does the work of averaging weights."""
    return max(0.0, min(0.05 + progress / WARM_UP_SHARE, 1, (1 - progress) / (1 - HOLD_SHARE)))


class Optimiser:
    """Muon and AdamW behind one schedule. Checkpoints store it under the key "descent"."""

    def __init__(
        self,
        network: nn.Module,
        algorithm: str,
        learning_rate: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.99),
        slow: Collection[nn.Parameter] = (),
        slow_share: float = 1.0,
    ) -> None:
        """The `slow` parameters learn at `slow_share` of the rate."""
        self.learning_rate = learning_rate
        named = [(name, p) for name, p in network.named_parameters() if p.requires_grad]
        self.parameters = [p for _, p in named]
        self.rate = torch.zeros((), device=self.parameters[0].device)  # There, for CUDA graphs.
        slow_ids = set(map(id, slow))
        matrices = [
            p for name, p in named if p.ndim > 1 and not any(w in name for w in NOT_MATRICES)
        ]
        matrix_ids = set(map(id, matrices))

        def groups(parameters: list[nn.Parameter], decay: float) -> list[dict[str, Any]]:
            return [
                {"params": chosen, "share": share, "weight_decay": decay}
                for is_slow, share in ((False, 1.0), (True, slow_share))
                if (chosen := [p for p in parameters if (id(p) in slow_ids) == is_slow])
            ]

        decayed = groups(matrices, weight_decay)
        rest = groups([p for p in self.parameters if id(p) not in matrix_ids], 0.0)
        adam = rest if algorithm == "muon" else rest + decayed
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adam, learning_rate, betas, fused=True)
        ]
        if algorithm == "muon":
            self.optimisers.append(Muon(decayed, learning_rate, weight_decay))

    def advance(self, progress: float) -> None:
        self.rate.fill_(self.learning_rate * schedule(progress))

    def step(self) -> Tensor:
        """Apply the gradients, and return their norm. Those that are not finite count as zero."""
        average_gradients(self.parameters)
        norm = nn.utils.clip_grad_norm_(self.parameters, CLIP_NORM)
        for parameter in self.parameters:
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group.update(lr=self.rate * group["share"], capturable=self.rate.is_cuda)
            optimiser.step()
            optimiser.zero_grad()
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {"optimisers": [optimiser.state_dict() for optimiser in self.optimisers]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
