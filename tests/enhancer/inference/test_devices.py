"""Workers are counted and placed by one rule. The GPUs here are simulated."""

import os
import warnings

import pytest
import torch

from configs.errors import SettingsError
from enhancer.inference.devices import automatic_gpus, resolve_device
from flows.runtime import machine
from flows.runtime.machine import WorkerResources, allocate_workers


@pytest.fixture
def install(monkeypatch, tmp_path):
    def install(capabilities, old_driver=False, cuda_build=True):
        def is_available():
            if old_driver:
                warnings.warn("The NVIDIA driver is too old (Triggered at x.cpp)", stacklevel=1)
            return bool(capabilities) and cuda_build and not old_driver

        monkeypatch.setattr("torch.cuda.is_available", is_available)
        monkeypatch.setattr("torch.cuda.device_count", lambda: len(capabilities) * cuda_build)
        monkeypatch.setattr("torch.cuda.get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "GTX 1080")
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120"])
        monkeypatch.setattr("torch.backends.cuda.is_built", lambda: cuda_build)
        listing = "".join(f"echo GPU {index}: a card\n" for index in range(len(capabilities)))
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{listing}")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(machine, "usable_cores", lambda: 4)
    monkeypatch.setattr(machine, "usable_memory", lambda: 2**40)
    automatic_gpus.cache_clear()
    yield install
    automatic_gpus.cache_clear()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"capabilities": [(8, 6)], "old_driver": True}, "driver is too old."),
        ({"capabilities": [(8, 6)], "cuda_build": False}, "built without CUDA"),
        ({"capabilities": [(6, 1)]}, "GTX 1080 is too old"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_announced_and_every_core_works(install, capsys, fault, cause):
    install(**fault)
    assert allocate_workers(None, "auto") == [WorkerResources(1)] * 4
    assert resolve_device("auto") == torch.device("cpu")
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said and said.endswith("Running on the CPU.")
    with pytest.raises(SettingsError, match=cause):
        resolve_device("cuda")


def test_an_old_card_beside_a_new_one_is_left_out(install, monkeypatch):
    install([(6, 1), (12, 0)])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    assert allocate_workers(None, "auto") == [WorkerResources(4, "5")]
    assert resolve_device("auto") == torch.device("cuda:1")


def test_working_gpus_or_none_are_not_remarked_on(install, capsys):
    install([(9, 0), (7, 5)])
    assert [worker.gpu for worker in allocate_workers(None, "auto")] == ["0", "1"]
    assert resolve_device("auto") == torch.device("cuda")
    automatic_gpus.cache_clear()
    install([], cuda_build=False)  # A login node has the driver's tools and no card.
    assert resolve_device("auto") == torch.device("cpu")
    assert not capsys.readouterr().err
