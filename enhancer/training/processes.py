"""Several processes that train one network on CPUs."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.strategies import DDPStrategy
from torch import distributed, nn

_STORE_VARIABLE = "SPEECHWASH_RENDEZVOUS"


class CpuProcesses(DDPStrategy):
    """Fabric's launcher and collectives, with `average_gradients` in place of DDP.

    DDP sends gradients during the backward pass, which gains nothing when every core is busy.
    """

    def __init__(self, launched: bool) -> None:
        super().__init__()
        if not launched and "LOCAL_RANK" not in os.environ:  # This one starts the others.
            _meet_privately()

    def setup_environment(self) -> None:
        if store := os.environ.get(_STORE_VARIABLE):
            distributed.init_process_group(
                "gloo", store, world_size=self.num_processes, rank=self.local_rank
            )
        super().setup_environment()

    def setup_module(self, module: nn.Module) -> Any:
        for tensor in module.state_dict().values():
            distributed.broadcast(tensor, src=0)
        return module


def _meet_privately() -> None:
    """In a folder of their own and over loopback, so that no port faces the network."""
    folder = tempfile.mkdtemp(prefix="speechwash-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ[_STORE_VARIABLE] = Path(folder, "store").as_uri()
    if sys.platform != "win32":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def average_gradients(parameters: Sequence[nn.Parameter]) -> None:
    """Over `CpuProcesses`, in one exchange. A parameter that none of them used has no gradient."""
    if not (parameters[0].is_cpu and distributed.is_available() and distributed.is_initialized()):
        return
    pieces = [p.new_zeros(p.numel()) if p.grad is None else p.grad.flatten() for p in parameters]
    pieces.append(torch.tensor([p.grad is not None for p in parameters], dtype=torch.float32))
    flat = torch.cat(pieces)
    distributed.all_reduce(flat)
    *means, used = flat.div_(distributed.get_world_size()).split([len(piece) for piece in pieces])
    for parameter, mean, share in zip(parameters, means, used.tolist(), strict=True):
        if share:
            parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape))
