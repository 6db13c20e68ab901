"""The cores and memory that this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_HIERARCHY = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Slurm and containers grant fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    limits = [
        *_limits("", "memory.max"),
        *_limits("", "memory.high"),
        *_limits("memory", "memory.limit_in_bytes"),
    ]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for each control group over this process that sets them."""
    for group in _groups(controller):
        try:
            numbers = [int(word) for name in files for word in (group / name).read_bytes().split()]
        except (OSError, ValueError):  # Version 2 says "max" for no limit, and version 1 says -1.
            continue
        if numbers and numbers[0] > 0:
            yield numbers


def _groups(controller: str) -> Iterator[Path]:
    """Ours and all above it: Slurm limits the job, and runs us in a task some levels down.

    In version 1 each controller has a tree. Version 2 has one, whose controller is named "".
    """
    try:
        lines = os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            yield from (_HIERARCHY / controller / group for group in (own, *own.parents))
