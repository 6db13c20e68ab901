"""`speechwash clean` with real worker processes and its own Prefect server."""

import os
import socket
import subprocess

import psutil
import pytest

from flows.runtime import machine
from flows.runtime.server import ServerError, prefect_session
from tests.support.cleaning import (
    COMMAND,
    is_running,
    listening_hosts,
    rows_of,
    speechwash,
    wait_for,
)
from tests.support.enhancers import WATCHED


def test_a_killed_run_leaves_no_process_and_resumes_quietly(clean, corpus, out, diary, tmp_path):
    clean(corpus.manifest, tmp_path / "unbroken")
    diary.take()
    for package in ("flows", "configs"):  # The user's own, in the working folder.
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('shadowed')")
    options = ["--model", WATCHED, "--guard", "off", "--set", "guard.dnsmos_per_hour=0"]
    arguments = ["clean", "corpus/manifest.jsonl", out.name, *options, "--workers", "2"]
    shards = {1: range(4), 5: range(4, 8), 9: range(8, 12)}  # By a clip in each.
    holds = {number: diary.trap("hold", number) for number in shards}

    def reached():
        assert run.poll() is None
        return sorted(shards.keys() & {number for number, _, _ in diary.calls()})

    with psutil.Popen([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        try:
            # Any two shards may start first. One is let finish, and its worker takes the third.
            wait_for(lambda: len(reached()) == 2)
            finished = reached()[0]
            holds.pop(finished).unlink()
            wait_for(lambda: len(reached()) == 3)
            family = run.children(recursive=True)
            assert listening_hosts(run) == {"127.0.0.1"}
        finally:
            run.kill()
    wait_for(lambda: not any(map(is_running, family)), 30)
    share = str(max(1, machine.usable_cores() // 2))
    assert {threads for _, _, threads in diary.calls()} == {share}
    assert len({pid for _, pid, _ in diary.calls()}) == 2
    diary.take()
    for hold in holds.values():
        hold.unlink()

    diary.trap("die-once", max(holds))
    resumed = speechwash(*arguments[:-1], "1", cwd=tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert [line for line in resumed.stderr.splitlines() if not line.endswith("left")] == []
    assert resumed.stdout.startswith("Source") and "chatter" not in resumed.stdout
    assert rows_of(out) == rows_of(tmp_path / "unbroken")
    assert set(diary.take()) == set(range(12)) - set(shards[finished])
    assert (out / "report.html").exists()


def test_a_typo_is_one_line():
    result = speechwash("clean", "a", "b", "--set", "guard.mod=off")
    assert result.returncode == 1
    assert result.stderr == "Error: Unknown setting 'guard.mod'. Did you mean 'guard.mode'?\n"


def test_a_configured_server_is_used(prefect):
    from prefect import settings

    url = settings.get_current_settings().api.url
    with prefect_session():
        assert settings.get_current_settings().api.url == url
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = {settings.PREFECT_API_URL: f"http://127.0.0.1:{deaf.getsockname()[1]}/api"}
        with (
            settings.temporary_settings(dead),
            pytest.raises(ServerError, match="does not answer"),
            prefect_session(),
        ):
            pass


def test_each_gpu_gets_a_worker_and_each_worker_its_share_of_cores(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    monkeypatch.setattr(machine.shutil, "which", lambda _: "nvidia-smi")
    monkeypatch.setattr("enhancer.inference.devices.automatic_gpus", lambda: [0, 1])
    monkeypatch.setitem(os.environ, "CUDA_VISIBLE_DEVICES", "3,5")
    assert machine.allocate_workers(None, "auto") == [
        machine.WorkerResources(4, "3"),
        machine.WorkerResources(4, "5"),
    ]
    assert [resources.gpu for resources in machine.allocate_workers(3, "cuda")] == ["3", "5", "3"]
    assert machine.allocate_workers(None, "cuda:1") == [machine.WorkerResources(8)]
    assert machine.allocate_workers(4, "cpu") == [machine.WorkerResources(2)] * 4
    assert machine.allocate_workers(4, "cpu", jobs=1) == [machine.WorkerResources(8)]
