"""The regression stage on a CPU: python -m tests.benchmarks.training PART [SETTING=VALUE ...]

`cost` is a training second in inference seconds, in CPU time on one core. `cores` is the speed
on two cores over that on one, by the clock. Settings are the defaults, and every step simulates its
batch. Inference is the same network on the same batches, in its default float32. `ends` times
that inference with and without the kernels around the blocks.
"""

import copy
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch

from configs.loading import load_settings
from configs.training import TrainSettings
from enhancer.kernels import backends
from enhancer.training import machine
from enhancer.training.batches import SimulatedBatches
from enhancer.training.objectives import Regression
from enhancer.training.run import TrainingRun
from enhancer.weights.checkpoint import SHIPPED, load_checkpoint
from tests.support.training import write_sources

WARM_UP, STEPS = 2, 5


def start(folder, overrides):
    sources = [f"data.speech={folder / 'speech.jsonl'}", f"data.noise={folder / 'noise'}"]
    fixed = ["data.rooms=[]", "data.simulated_rooms=8", "curation.cut=-1", "machine.device=cpu"]
    settings = load_settings(TrainSettings, "train", None, [*sources, *fixed, *overrides])
    run, stage = TrainingRun(folder / "run", settings), settings.regression
    fabric = machine.start_fabric(settings.machine, stage.batch)
    machine.share_cores(fabric, settings.machine)
    network = load_checkpoint(SHIPPED / "compact.safetensors").regression.requires_grad_().train()
    batches = SimulatedBatches(run.simulator(run.training_speech()), stage, (0,))
    divisor = machine.batch_divisor(fabric, settings.machine)
    batches = replace(batches, process=fabric.global_rank, divisor=divisor)
    return fabric, Regression(fabric, network, stage), batches


def train(objective, batches, clock):
    """The timed batches, the seconds that they took, and those of their simulation."""
    timed, total, simulating = [], 0, 0
    with machine.flushing_denormals():
        for number in range(WARM_UP + STEPS):
            began = clock()
            batch = batches[number]
            simulated = clock()
            objective.step(batch, number, 0.0)
            if number >= WARM_UP:
                timed.append(batch)
                total, simulating = total + clock() - began, simulating + simulated - began
    return timed, total, simulating


def audio_seconds(batches):
    return sum(batch.degraded.numel() / batch.sample_rate for batch in batches)


def cost(folder, overrides):
    torch.set_num_threads(1)
    _, objective, batches = start(folder, overrides)
    timed, training, simulating = train(objective, batches, time.process_time)
    frozen, inference = copy.deepcopy(objective.network).requires_grad_(False), 0
    with torch.no_grad():
        frozen(timed[0].degraded[:1], timed[0].sample_rate)
        for batch in timed:
            began = time.process_time()
            frozen(batch.degraded, batch.sample_rate)
            inference += time.process_time() - began
    audio = audio_seconds(timed)
    print(
        f"Rates {[batch.sample_rate for batch in timed]}: training {audio / training:.1f}x real "
        f"time ({simulating / training:.0%} of it simulation), inference {audio / inference:.0f}x. "
        f"A training second costs {training / inference:.2f} inference seconds."
    )


@torch.no_grad()
def ends(folder, overrides):
    torch.set_num_threads(1)
    network = load_checkpoint(SHIPPED / "compact.safetensors").regression

    def seconds(waveform, rate):
        began = time.process_time()
        network(waveform, rate)
        return time.process_time() - began

    for rate in (16_000, 48_000):
        waveform, fused, plain = torch.randn(1, 8 * rate), [], []
        for _ in range(4):
            fused.append(seconds(waveform, rate))
            with mock.patch.object(backends, "fused_ends", return_value=None):
                plain.append(seconds(waveform, rate))
        print(f"{rate} Hz: {8 / min(fused):.0f}x real time, and {8 / min(plain):.0f}x without.")


def throughput(folder, overrides):
    fabric, objective, batches = start(folder, overrides)
    timed, seconds, _ = train(objective, batches, time.perf_counter)
    if fabric.is_global_zero:
        print(fabric.world_size * audio_seconds(timed) / seconds)


def cores(folder, overrides):
    command = [sys.executable, "-m", __spec__.name, "throughput", folder, *overrides]
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    usable, speeds = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        os.sched_setaffinity(0, usable[:count])
        speeds.append(float(subprocess.check_output(command, env=environment).split()[-1]))
    one, two = speeds
    print(f"One core {one:.1f}x real time, two cores {two:.1f}x, ratio {two / one:.2f}.")


if __name__ == "__main__":
    part, *rest = sys.argv[1:]
    if part == "throughput":
        throughput(Path(rest[0]), rest[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            {"cost": cost, "cores": cores, "ends": ends}[part](write_sources(Path(scratch)), rest)
