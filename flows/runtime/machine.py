"""How many workers this machine can feed, and each one's share of it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from configs.process.limits import usable_cores, usable_memory

WORKER_MEMORY = 1.5 * 2**30
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_EVERY_WORKER = {
    "PYTHONSAFEPATH": "1",
    # Threads that spin while they wait cost tenfold on a machine that has other work.
    "OMP_WAIT_POLICY": "PASSIVE",
    # torch keeps a compiled kernel for each shape that it meets, and each clip has a new length.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
}


@dataclass(frozen=True)
class WorkerResources:
    """What one worker may use."""

    threads: int
    gpu: str | None = None

    @property
    def environment(self) -> dict[str, str]:
        """Libraries read these as they load. Left alone, each one takes every core."""
        variables = dict.fromkeys(_THREAD_VARIABLES, str(self.threads)) | _EVERY_WORKER
        return variables | ({"CUDA_VISIBLE_DEVICES": self.gpu} if self.gpu else {})


def allocate_workers(
    workers: int | None, device: str, jobs: int | None = None
) -> list[WorkerResources]:
    """One worker for each GPU, or else for each core that there is memory for.

    Where there are fewer `jobs` than that, fewer workers share all the cores.
    """
    gpus = visible_gpus() if device in ("auto", "cuda") else []
    cores = usable_cores()
    if workers is None and device.startswith("cuda"):
        workers = len(gpus) or 1
    count = workers or len(gpus) or max(1, min(cores, int(usable_memory() / WORKER_MEMORY)))
    count = min(count, jobs or count)
    threads = max(1, cores // count)
    return [
        WorkerResources(threads, gpus[index % len(gpus)] if gpus else None)
        for index in range(count)
    ]


def visible_gpus() -> list[str]:
    """Those that a worker can compute on, as CUDA_VISIBLE_DEVICES names them."""
    if not shutil.which("nvidia-smi"):  # Spares most machines the import of torch.
        return []
    from enhancer.inference.devices import automatic_gpus

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [named.split(",")[index].strip() if named else str(index) for index in automatic_gpus()]


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "speechwash")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
