"""A small network that estimates, from the two takes alone, what the dry speech would show.

README.md beside this file is its card.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from catalogs.clip import Seconds
from enhancer.weights.checkpoint import METADATA_KEY, write_tensors
from enhancer.weights.errors import CheckpointError
from flows.cleaning.guard.spectra import FEATURES, HOP_SECONDS

FORMAT_VERSION = 1  # Of the features and the network together.
SHIPPED_JUDGE = Path(__file__).with_name("judge.safetensors")
# Each kind of harm, and the seconds over which it is summed or averaged.
WINDOWS = {"missing": 0.5, "silenced": 1.5, "added": 0.4, "dulling": 10.0}
BRIEF = ("missing", "silenced", "added")  # The network gives their chance in each frame.
OUTPUTS = len(BRIEF) + 2  # And the treble's loss, with how much the frame says of it.
WIDTH = 80
DILATIONS = (1, 2, 4, 8, 16, 1)
CONTEXT = 125  # Steps of two frames, whose mean tells of the room, the noise and the voice.


@dataclass(frozen=True)
class Harm:
    amount: float  # In the unit of the setting that limits it.
    at: Seconds


@dataclass(frozen=True)
class Judgement:
    harms: dict[str, Harm]  # The worst of each kind.
    chances: np.ndarray  # For each frame, of any brief harm.


class JudgeNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(2 * FEATURES, WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in DILATIONS)
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS)
        self.context = nn.Linear(WIDTH, WIDTH)
        self.last = nn.Linear(WIDTH, 2 * OUTPUTS)

    def forward(self, features: Tensor) -> Tensor:
        """[batch, frames, FEATURES] to [batch, frames, OUTPUTS]."""
        batch, frames, _ = features.shape
        pairs = functional.pad(features, (0, 0, 0, frames % 2)).view(batch, -1, 2 * FEATURES)
        hidden = self.first(pairs).relu()
        for depth, (norm, layer) in enumerate(zip(self.norms, self.layers, strict=True)):
            if depth == 2:
                sums = running_sum(functional.pad(hidden.float(), (0, 1), value=1), CONTEXT)
                hidden = hidden + self.context(sums[..., :-1] / sums[..., -1:])
            reach, normal = DILATIONS[depth], norm(hidden)
            padded = functional.pad(normal, (0, 0, reach, reach))
            around = padded[:, : -2 * reach], normal, padded[:, 2 * reach :]
            hidden = hidden + layer(torch.cat(around, 2)).relu()
        return self.last(hidden).view(batch, -1, OUTPUTS)[:, :frames].float()


def running_sum(values: Tensor, length: int) -> Tensor:
    """Centred, along the second axis."""
    before, after = (0, 0) * (values.ndim - 2), (length // 2 + 1, (length - 1) // 2)
    total = functional.pad(values, (*before, *after)).cumsum(1)
    return total[:, length:] - total[:, :-length]


def brief_amounts(chances: Tensor) -> dict[str, Tensor]:
    """[batch, frames, BRIEF] to the harm around each frame: seconds, or for `added` a share."""
    amounts = {
        kind: running_sum(chances[..., index], round(WINDOWS[kind] / HOP_SECONDS)) * HOP_SECONDS
        for index, kind in enumerate(BRIEF)
    }
    return amounts | {"added": amounts["added"] / WINDOWS["added"]}


def amounts_of(outputs: Tensor) -> dict[str, Tensor]:
    """The network's outputs as each kind's amount around each frame, [batch, frames]."""
    loss_db, weight = 10 * outputs[..., -2], outputs[..., -1].sigmoid()
    window = round(WINDOWS["dulling"] / HOP_SECONDS)
    dulling = running_sum(loss_db * weight, window) / (running_sum(weight, window) + 1)
    return brief_amounts(outputs[..., : len(BRIEF)].sigmoid()) | {"dulling": dulling}


class Judge:
    """It takes one clip at a time, on the CPU, so that a verdict depends on nothing else."""

    def __init__(self, network: JudgeNetwork) -> None:
        self._network = network.eval()

    @torch.inference_mode()
    def __call__(self, features: np.ndarray) -> Judgement:
        outputs = self._network(torch.from_numpy(features)[None]).double()
        chances = outputs[0, :, : len(BRIEF)].sigmoid().sum(1).clamp(max=1).numpy()
        harms = {kind: _worst(amounts[0].numpy()) for kind, amounts in amounts_of(outputs).items()}
        return Judgement(harms, chances)


def _worst(amounts: np.ndarray) -> Harm:
    """At the middle of the first plateau that reaches the peak."""
    peak = int(amounts.argmax())
    edges = np.flatnonzero(np.r_[True, amounts < amounts[peak] - 0.1 * abs(amounts[peak]), True])
    after = np.searchsorted(edges, peak + 1)
    middle = (edges[after - 1] + edges[after]) / 2 - 1
    return Harm(float(amounts[peak]), float(middle * HOP_SECONDS))


def save_judge(network: JudgeNetwork, path: Path) -> None:
    tensors = {name: tensor.half() for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION})})


@functools.cache
def load_judge(path: Path = SHIPPED_JUDGE) -> Judge:
    network = JudgeNetwork()
    with safe_open(path, "pt") as file:
        if (
            version := json.loads(file.metadata()[METADATA_KEY])["format_version"]
        ) != FORMAT_VERSION:
            raise CheckpointError(f"{path} is a judge of format {version}, not {FORMAT_VERSION}.")
        network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    return Judge(network)
