"""Simulated batches: each is a function of the seed, the process and its own number."""

import itertools
import signal
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from configs.errors import SettingsError
from configs.process.stopping import STOP_SIGNALS
from configs.training import StageSettings
from enhancer.simulation.simulator import Simulator
from enhancer.spectral.patching import guess_missing

REUSE_WINDOW = 256


@dataclass(frozen=True)
class Batch:
    """Waveforms are [batch, samples], all at one rate."""

    degraded: Tensor
    target: Tensor
    guess: Tensor
    bandwidth: Tensor
    sample_rate: int

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        changed = {name: change(tensor) for name, tensor in self.tensors().items()}
        return Batch(sample_rate=self.sample_rate, **changed)

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        return self.map(Tensor.pin_memory)


@dataclass(frozen=True)
class SimulatedBatches(Dataset[Batch]):
    """Every process draws the same rate for a batch, so that none waits for a slower one."""

    simulator: Simulator
    stage: StageSettings
    seed: tuple[int, ...]
    process: int = 0
    divisor: int = 1  # The processes that share `stage.batch` between them.

    def __post_init__(self) -> None:
        if not self.rates:
            raise SettingsError(
                "No speech has the bandwidth for any rate in simulation.rates. Add a lower rate."
            )

    @cached_property
    def rates(self) -> dict[int, float]:
        return self.simulator.rates()

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([*self.seed, number])
        weights = np.array(list(self.rates.values()))
        rate = int(rng.choice(list(self.rates), p=weights / weights.sum()))
        if self.process:
            rng = np.random.default_rng([*self.seed, number, self.process])
        size = max(1, round(self.stage.batch * min(1, 16_000 / rate) ** 0.6 / self.divisor))
        samples = 2 * round(self.stage.seconds * rate / 2)
        examples = [self.simulator.example(rng, rate, samples) for _ in range(size)]
        columns = (
            [example.degraded for example in examples],
            [example.target for example in examples],
            [guess_missing(example.degraded, rate) for example in examples],
            [example.bandwidth for example in examples],
        )
        degraded, target, guess, bandwidth = (
            torch.from_numpy(np.array(c, np.float32)) for c in columns
        )
        return Batch(degraded, target, guess, bandwidth, rate)


def _ignore_stop_signals(_worker: int) -> None:
    # A scheduler signals every process; the trainer needs its workers until it has checkpointed.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def stream_batches(
    batches: SimulatedBatches, first_step: int, workers: int, device: torch.device
) -> Generator[Batch, None, None]:
    """A batch for each step. With `reuse`, recent ones come round again between fresh ones."""
    reuse = batches.stage.reuse
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=itertools.count(first_step // reuse),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_ignore_stop_signals,
    )
    recent: deque[Batch] = deque(maxlen=REUSE_WINDOW if reuse > 1 else 1)
    rng = np.random.default_rng([*batches.seed, first_step])
    for batch in loader:
        recent.append(batch.to(device))
        yield recent[-1]
        for _ in range(reuse - 1):
            yield recent[rng.integers(len(recent))]
