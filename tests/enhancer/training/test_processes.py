"""Training on several CPU processes, as it runs by default."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from ipaddress import ip_address

import psutil
import pytest
import torch

from configs.process.limits import usable_cores
from enhancer.training import machine
from enhancer.training.batches import SimulatedBatches
from enhancer.training.loop import read_state
from enhancer.training.run import TrainingRun
from tests.support.training import quick_overrides, quick_settings, small_networks, write_sources

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the default elsewhere is one")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


@on_linux
@pytest.mark.parametrize(
    ("cores", "batch", "processes"),
    [(1, 24, 1), (2, 24, 2), (2, 2, 1), (2, 5, 1), (6, 24, 6), (8, 4, 2), (64, 24, 8), (12, 16, 4)],
)
def test_default_processes_divide_the_batch_and_use_the_cores(cores, batch, processes, monkeypatch):
    monkeypatch.setattr(machine, "_first_thread_count", lambda: cores)
    assert machine.default_processes(torch.device("cpu"), batch) == processes


def test_processes_draw_one_rate_and_different_crops(sources, tmp_path):
    run = TrainingRun(
        tmp_path, quick_settings(sources, "regression.batch=4", "regression.seconds=0.2")
    )
    whole = SimulatedBatches(run.held_out_simulator(), run.settings.regression, (0,))
    rates = set()
    for number in range(8):
        first, second = (replace(whole, process=p, divisor=2)[number] for p in (0, 1))
        assert first.sample_rate == second.sample_rate
        assert not torch.equal(first.target, second.target)
        assert abs(2 * len(first.target) - len(whole[number].target)) <= 1
        rates.add(first.sample_rate)
    assert len(rates) > 1


@on_linux
@pytest.mark.skipif(usable_cores() < 2, reason="one core runs one process")
def test_two_processes_stay_off_the_network_and_stop_and_resume_as_one(sources, tmp_path):
    def start(steps):
        more = ["regression.batch=4", "machine.checkpoint_minutes=1e-9", "curation.cut=-1"]
        more.append(f"regression.steps={steps}")
        settings = [f"--set={o}" for o in quick_overrides(sources, *small_networks(), *more)]
        command = [sys.executable, "-m", "flows.cli", "train", "regression", tmp_path, *settings]
        environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
        return psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)

    folder = tmp_path / "regression"
    with start(100_000) as first:
        try:
            while first.poll() is None and not (folder / "state.ckpt").exists():
                time.sleep(0.1)
            (second,) = first.children()
            sockets = [*first.net_connections(), *second.net_connections()]
        finally:
            first.send_signal(signal.SIGTERM)
        said = first.communicate()[1]
    assert sockets and all(ip_address(socket.laddr.ip).is_loopback for socket in sockets)
    assert first.returncode == 1 and said.count("Error") == said.count("with a checkpoint") == 1

    steps = read_state(folder)["step"] + 2
    with start(steps) as resumed:
        said = resumed.communicate()[1]
    assert resumed.returncode == 0 and "Error" not in said, said
    assert json.loads((folder / "result.json").read_text())["steps"] == steps
