"""Setting up Lightning Fabric: devices, processes and precision."""

import logging
import os
from functools import cache
from typing import Any

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins import MixedPrecision
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.strategies import DDPStrategy

from configs.process.limits import usable_cores
from configs.training import MachineSettings
from enhancer.inference.devices import resolve_device


class _AutocastOnly(MixedPrecision):
    """Fabric would also round the inputs to bfloat16, which is audible in a waveform."""

    def convert_input(self, data: Any) -> Any:
        return data

    def convert_output(self, data: Any) -> Any:
        return data


def _launched_processes() -> tuple[int, int] | None:
    """(processes on each node, nodes), where torchrun or srun started this one."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        local = int(os.environ["LOCAL_WORLD_SIZE"])
        return local, int(os.environ["WORLD_SIZE"]) // local
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        nodes = int(os.environ["SLURM_STEP_NUM_NODES"])
        return int(os.environ["SLURM_STEP_NUM_TASKS"]) // nodes, nodes
    return None


def start_fabric(settings: MachineSettings) -> Fabric:
    """For several processes without a launcher, Fabric starts this command again."""
    logging.getLogger("lightning").setLevel(logging.WARNING)
    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    device = resolve_device(settings.device)
    on_gpu = device.type == "cuda"
    every_gpu = torch.cuda.device_count() if on_gpu and device.index is None else 1
    launched = _launched_processes()
    processes, nodes = launched or (settings.processes or every_gpu, 1)
    # Left alone, Fabric takes any Slurm job for one that srun has spread over its tasks.
    plugins: list[Any] = [] if launched else [LightningEnvironment()]
    if "SLURM_NTASKS" in os.environ:
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(processes))
    bf16 = settings.precision == "bf16" or (
        settings.precision == "auto" and on_gpu and torch.cuda.is_bf16_supported(False)
    )
    if on_gpu:
        torch.set_float32_matmul_precision("high")
    fabric = Fabric(
        accelerator=device.type,
        devices=processes if device.index is None else [device.index],
        num_nodes=nodes,
        # Processes at different rates, or at different exits, leave different layers unused.
        strategy=DDPStrategy(find_unused_parameters=True) if processes * nodes > 1 else "auto",
        plugins=[*plugins, _AutocastOnly("bf16-mixed", device.type)] if bf16 else plugins,
    )
    fabric.launch()
    return fabric


@cache
def _first_thread_count() -> int:
    """Before any stage has lowered it. It honours the user's OMP_NUM_THREADS."""
    return min(torch.get_num_threads(), usable_cores())


def share_cores(fabric: Fabric, settings: MachineSettings) -> int:
    """Give this process its share of the cores, and return how many of them simulate."""
    local = getattr(fabric.strategy, "num_processes", 1)
    cores = max(1, _first_thread_count() if local == 1 else usable_cores() // local)
    spare = cores - 1 if fabric.device.type == "cuda" else cores // 4
    workers = spare if settings.workers is None else settings.workers
    torch.set_num_threads(1 if fabric.device.type == "cuda" else max(1, cores - workers))
    return workers
