"""The one training loop: steps, logs, validation, checkpoints, and stopping on a signal."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.fabric import Fabric
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from catalogs.atomic import replacing
from configs.errors import SpeechwashError
from configs.process.stopping import on_stop
from configs.training import MachineSettings
from enhancer.training.batches import Batch, SimulatedBatches, stream_batches
from enhancer.training.machine import batch_divisor, flushing_denormals, share_cores
from enhancer.training.objectives import Objective

STATE_FILE = "state.ckpt"
STATE_VERSION = 1
LOG_EVERY = 20

Report = Callable[[float, str], None]  # The share that is done, and a label.


class Interrupted(SpeechwashError):
    """Training stopped at a signal, with its checkpoint written."""


class Loop:
    def __init__(
        self,
        fabric: Fabric,
        objective: Objective,
        folder: Path,
        machine: MachineSettings,
        report: Report,
    ) -> None:
        self.fabric, self.objective, self.folder = fabric, objective, folder
        self.machine, self.report = machine, report
        self.step, self.seconds = 0, 0.0
        if (folder / STATE_FILE).exists():
            saved = read_state(folder)
            for name, part in objective.state().items():
                part.load_state_dict(saved[name])
            self.step, self.seconds = saved["step"], saved["seconds"]

    def run(self, batches: SimulatedBatches, held_out: list[Batch]) -> dict[str, float]:
        """Train to the end of the schedule, and return the last held-out losses."""
        fabric, stage = self.fabric, batches.stage
        workers = share_cores(fabric, self.machine)
        divisor = batch_divisor(fabric, self.machine)
        batches = replace(batches, process=fabric.global_rank, divisor=divisor)
        log = (
            SummaryWriter(self.folder / "tensorboard", purge_step=self.step + 1)
            if fabric.is_global_zero
            else None
        )
        began, saved_at = time.monotonic() - self.seconds, self.seconds
        recent: list[dict[str, Tensor]] = []
        stops: list[bool] = []
        self.objective.network.train()
        with (
            flushing_denormals(),
            on_stop(lambda: stops.append(True)),
            closing(stream_batches(batches, self.step, workers, fabric.device)) as stream,
        ):
            while True:
                stop, self.seconds = self._agree(bool(stops), time.monotonic() - began)
                progress = max(
                    self.step / stage.steps, self.seconds / 60 / (stage.minutes or float("inf"))
                )
                if (
                    progress >= 1
                    or stop
                    or self.seconds - saved_at > 60 * self.machine.checkpoint_minutes
                ):
                    self._save()
                    saved_at = self.seconds
                if progress >= 1 or stop:
                    break
                values = self.objective.step(next(stream), self.step, progress)
                self.step += 1
                recent.append({name: value.detach() for name, value in values.items()})
                if self.step % LOG_EVERY == 0:
                    means = self._log(log, "train", recent)
                    if not math.isfinite(means["gradient_norm"]):
                        raise SpeechwashError(
                            f"Training diverged by step {self.step}. Lower the learning_rate."
                        )
                    self.report(progress, f"step {self.step}, loss {means['loss']:.3f}")
                    recent.clear()
                if self.step % self.machine.validate_every == 0:
                    self._validate(log, held_out)
        losses = {} if progress < 1 else self._validate(log, held_out)
        if log:
            log.close()
        if progress < 1:
            raise Interrupted(
                f"Stopped at step {self.step}, with a checkpoint. Run the same command to go on."
            )
        return losses

    def _agree(self, stop: bool, seconds: float) -> tuple[bool, float]:
        """Processes must stop, checkpoint and decay their learning rates at the same step."""
        if self.fabric.world_size == 1:
            return stop, seconds
        both = torch.tensor([stop, seconds], dtype=torch.float64, device=self.fabric.device)
        torch.distributed.all_reduce(both, torch.distributed.ReduceOp.MAX)
        return bool(both[0]), float(both[1])

    def _save(self) -> None:
        state = {name: part.state_dict() for name, part in self.objective.state().items()}
        state |= {"format_version": STATE_VERSION, "step": self.step, "seconds": self.seconds}
        if self.fabric.is_global_zero:
            with replacing(self.folder / STATE_FILE) as partial:
                torch.save(state, partial)
        self.fabric.barrier()

    def _validate(self, log: SummaryWriter | None, held_out: list[Batch]) -> dict[str, float]:
        self.objective.network.eval()
        results = [self.objective.validate(batch.to(self.fabric.device)) for batch in held_out]
        self.objective.network.train()
        batch, audio = held_out[0], results[0][1]
        if log and audio is not None:
            for name, rows in (
                ("input", batch.degraded),
                ("output", audio),
                ("target", batch.target),
            ):
                for index, row in enumerate(rows[:3]):
                    peak = row.abs().max() + 1e-9
                    log.add_audio(f"clip{index}/{name}", row / peak, self.step, batch.sample_rate)
        totals = [terms | {"loss": torch.stack(list(terms.values())).sum()} for terms, _ in results]
        return self._log(log, "held_out", totals)

    def _log(
        self, log: SummaryWriter | None, group: str, steps: list[dict[str, Tensor]]
    ) -> dict[str, float]:
        series = defaultdict(list)
        for values in steps:
            for name, value in values.items():
                series[name].append(value)
        means = {
            name: float(torch.stack(history).nan_to_num(math.nan, math.nan).nanmean())
            for name, history in series.items()
        }
        if log:
            for name, mean in means.items():
                log.add_scalar(f"{group}/{name}", mean, self.step)
        return means


def read_state(folder: Path) -> dict[str, Any]:
    state = torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True)
    if state["format_version"] > STATE_VERSION:
        raise SpeechwashError(f"{folder} was written by a newer speechwash. Upgrade to resume it.")
    return state
