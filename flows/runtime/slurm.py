"""Slurm jobs as Dask workers: what each one asks for, and keeping their number up."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed.core import Status

from configs.cleaning import SlurmSettings
from flows.runtime.machine import WorkerResources, cache_folder

POLL_SECONDS = 20.0
TRIES = 3  # Of each job, while no worker at all is connected.


class _Job(SLURMJob):
    async def close(self) -> None:
        await super().close()
        self.status = Status.closed  # Or Dask fails an assertion as it closes the cluster.


def slurm_cluster(slurm: SlurmSettings, dashboard: str) -> SLURMCluster:
    """With no jobs yet. `dashboard` is the address of the status pages that Dask insists on."""
    if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
        raise OSError(f"there is no {missing[0]} here. Run this where Slurm jobs can be submitted.")
    seconds = round(slurm.minutes * 60)
    exports = [
        f"export {k}={shlex.quote(v)}" for k, v in WorkerResources(slurm.cores).environment.items()
    ]
    margin = min(seconds // 4, 600)
    return SLURMCluster(
        job_cls=_Job,  # type: ignore[arg-type]  # It is annotated as an instance, and takes a class.
        job_name="speechwash",
        queue=slurm.partition,
        account=slurm.account,
        cores=1,
        processes=1,
        job_cpu=slurm.cores,
        memory=slurm.memory,
        walltime=f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}",
        job_extra_directives=["--gpus=1"] * slurm.gpu + slurm.directives,
        job_script_prologue=[*slurm.prologue, *exports],
        python=shlex.quote(sys.executable),
        nanny=False,
        worker_extra_args=[
            f"--lifetime={seconds - margin}s",
            f"--lifetime-stagger={margin // 2}s",
            # Dask pauses a worker at 80% of its limit until memory is freed. Models never are.
            "--memory-limit=0",
            "--no-dashboard",
            f"--dashboard-address={dashboard}",
        ],
        interface=slurm.interface,
        security=True,  # A scheduler runs what it is sent, so only our jobs may connect.
        shared_temp_directory=str(cache_folder()),
        scheduler_options={"dashboard": False, "dashboard_address": dashboard},
    )


@contextlib.contextmanager
def keeping_jobs(cluster: Any, count: int, give_up: Callable[[str], None]) -> Iterator[None]:
    """Submit `count` jobs, and another for each that ends.

    Dask's own `adapt` never asks Slurm, so it waits for ever on a job that died before connecting.
    """
    cluster.sync(_replace, cluster, [], count)
    stop = threading.Event()
    keeper = threading.Thread(target=_keep, args=(cluster, count, stop, give_up), daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _keep(cluster: Any, count: int, stop: threading.Event, give_up: Callable[[str], None]) -> None:
    lost = 0
    while not stop.wait(POLL_SECONDS):
        jobs, connected = cluster.sync(_survey, cluster)
        absent = [name for name in jobs if name not in connected]
        queued = _queued() if absent else None
        ended = [] if queued is None else [name for name in absent if jobs[name] not in queued]
        lost = 0 if connected else lost + len(ended)
        if lost >= TRIES * count:
            last = jobs[ended[-1]]
            why = f"slurm-{last}.out says why" if last else "sbatch now refuses them"
            give_up(f"{lost} Slurm jobs in a row ended without joining the run: {why}.")
            return
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # It is then a job with no id.
            cluster.sync(_replace, cluster, ended, count)


async def _survey(cluster: Any) -> tuple[dict[str, str | None], set[str]]:
    """The id of each worker's job, and the workers that are connected."""
    jobs = {name: job.job_id for name, job in cluster.workers.items()}
    return jobs, {worker.name for worker in cluster.scheduler.workers.values()}


async def _replace(cluster: Any, ended: list[str], count: int) -> None:
    cluster.scale(count + len(ended))  # First, or a new job would take an old one's name and place.
    for name in ended:
        del cluster.worker_spec[name]
    await cluster._correct_state()  # In the background, a refusal would only be logged.


def _queued() -> set[str] | None:
    """The ids of this user's jobs that wait or run. None when Slurm does not answer."""
    command = ["squeue", "--all", "--noheader", "--format=%A", f"--user={os.getuid()}"]
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        return set(
            subprocess.check_output(
                command, env=unfiltered, stderr=subprocess.DEVNULL, text=True, timeout=60
            ).split()
        )
    except (OSError, subprocess.SubprocessError):
        return None
