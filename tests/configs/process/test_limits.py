"""Control groups, laid out as Slurm, Docker and systemd lay them out."""

from types import SimpleNamespace

import pytest

from configs.process import limits
from tests.support.corpora import write_tree

GB = 2**30
JOB = "system.slice/slurmstepd.scope/job_7"
TASK = f"{JOB}/step_batch/user/task_0"
OLD_JOB = "slurm/uid_1000/job_7"
MACHINES = {
    "slurm": (
        f"0::/{TASK}",
        {f"{JOB}/memory.max": 4 * GB, f"{TASK}/memory.max": "max", f"{TASK}/cpu.max": "max 100000"},
        (64, 4),
    ),
    "slurm on version 1": (
        f"7:memory:/{OLD_JOB}/step_0\n3:cpu,cpuacct:/\n1:name=systemd:/x\n0::/",
        {
            f"memory/{OLD_JOB}/memory.limit_in_bytes": 6 * GB,
            f"memory/{OLD_JOB}/step_0/memory.limit_in_bytes": 9223372036854771712,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
        },
        (64, 6),
    ),
    "docker": ("0::/", {"memory.max": 2 * GB, "cpu.max": "250000 100000"}, (3, 2)),
    "docker on version 1, which mounts the group as the root": (
        "7:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab",
        {
            "memory/memory.limit_in_bytes": 3 * GB,
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 100000,
        },
        (2, 3),
    ),
    "a login node that throttles its users": (
        "0::/user.slice/user-1000.slice/session-1.scope",
        {
            "user.slice/user-1000.slice/memory.high": 8 * GB,
            "user.slice/user-1000.slice/cpu.max": "400000 100000",
            "user.slice/cpu.max": "800000 100000",
        },
        (4, 8),
    ),
    "no control groups": (None, {}, (64, 512)),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_tightest_limit_over_the_process_counts(tmp_path, monkeypatch, machine):
    membership, files, granted = MACHINES[machine]
    write_tree(tmp_path / "fs", {name: f"{value}\n" for name, value in files.items()})
    if membership:
        (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(limits, "_HIERARCHY", tmp_path / "fs")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=512 * GB))
    assert (limits.usable_cores(), limits.usable_memory() / GB) == granted
