"""Setting up Lightning Fabric: devices, processes and precision."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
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
from enhancer.kernels.precision import offered_precisions
from enhancer.training.processes import CpuProcesses

MOST_CPU_PROCESSES = 8  # Each holds its own libraries, and repeats the optimiser's step.
FEWEST_CROPS = 2  # For each process that a batch is divided among.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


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


def default_processes(device: torch.device, batch: int) -> int:
    if device.type == "cuda":
        return torch.cuda.device_count() if device.index is None else 1
    if sys.platform != "linux":  # Several have only been run there.
        return 1
    # Processes use cores better than threads do, which leave all that is Python to one core.
    cores = _first_thread_count()
    most = max(1, min(cores, MOST_CPU_PROCESSES, batch // FEWEST_CROPS))
    even = [count for count in range(1, most + 1) if batch % count == 0]
    return max(even, key=lambda count: (cores - cores % count, count))


def start_fabric(settings: MachineSettings, batch: int = 1) -> Fabric:
    """For several processes without a launcher, Fabric starts this command again.

    On a CPU, the default is as many processes as can share out the `batch`, up to one a core.
    """
    logging.getLogger("lightning").setLevel(logging.WARNING)
    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    device = resolve_device(settings.device)
    on_gpu = device.type == "cuda"
    launched = _launched_processes()
    processes, nodes = launched or (settings.processes or default_processes(device, batch), 1)
    # Left alone, Fabric takes any Slurm job for one that srun has spread over its tasks.
    plugins: list[Any] = [] if launched else [LightningEnvironment()]
    if "SLURM_NTASKS" in os.environ:
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(processes))
    bf16 = settings.precision == "bf16" or (
        settings.precision == "auto" and "bfloat16" in offered_precisions(device)
    )
    if on_gpu:
        torch.set_float32_matmul_precision("high")
    else:
        _keep_freed_memory()
    strategy: Any = "auto"
    if processes * nodes > 1:
        # A step at a low rate, or at an early exit, leaves layers unused.
        strategy = (
            DDPStrategy(find_unused_parameters=True) if on_gpu else CpuProcesses(bool(launched))
        )
    fabric = Fabric(
        accelerator=device.type,
        devices=processes if device.index is None else [device.index],
        num_nodes=nodes,
        strategy=strategy,
        plugins=[*plugins, _AutocastOnly("bf16-mixed", device.type)] if bf16 else plugins,
    )
    fabric.launch()
    return fabric


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Gradients that fade along a scan pass through them, which many processors do slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def batch_divisor(fabric: Fabric, settings: MachineSettings) -> int:
    """Processes that nobody asked for divide the batch, so that cores do not change the recipe."""
    asked_for = settings.processes or _launched_processes() or fabric.device.type == "cuda"
    return 1 if asked_for else fabric.world_size


@cache
def _first_thread_count() -> int:
    """Before any stage has lowered it. It honours the user's OMP_NUM_THREADS."""
    return min(torch.get_num_threads(), usable_cores())


def share_cores(fabric: Fabric, settings: MachineSettings) -> int:
    """Give this process its share of the cores, and return how many of them simulate."""
    local = getattr(fabric.strategy, "num_processes", 1)
    ours = local == 1 or batch_divisor(fabric, settings) > 1
    cores = max(1, (_first_thread_count() if ours else usable_cores()) // local)
    spare = cores - 1 if fabric.device.type == "cuda" else cores // 4
    workers = spare if settings.workers is None else settings.workers
    torch.set_num_threads(1 if fabric.device.type == "cuda" else max(1, cores - workers))
    return workers
