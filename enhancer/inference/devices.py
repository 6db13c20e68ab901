"""Choosing where a model runs."""

import functools
import os
import re
import shutil
import subprocess
import sys
import warnings

import torch

from configs.errors import SettingsError


def resolve_device(device: str | torch.device | None = "auto") -> torch.device:
    name = str(device or "auto")
    if name == "auto":
        gpus = automatic_gpus()
        if not gpus:
            return torch.device("cpu")
        return torch.device(f"cuda:{gpus[0]}" if gpus[0] else "cuda")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise SettingsError(f"Unknown device '{name}'. Use auto, cpu, cuda or cuda:N.")
    chosen = torch.device(name)
    if chosen.type == "cuda":
        usable, trouble = survey_gpus()
        if (chosen.index or 0) not in usable:
            why = trouble or f"PyTorch sees {len(usable)} GPUs."
            raise SettingsError(f"There is no {name}: {why} Use --device cpu.")
    return chosen


@functools.cache
def automatic_gpus() -> list[int]:
    """The GPUs that `auto` takes. It says so, once, if the machine has one that it cannot."""
    usable, trouble = survey_gpus()
    if trouble:
        print(f"{trouble} Running {'without it' if usable else 'on the CPU'}.", file=sys.stderr)
    return usable


def survey_gpus() -> tuple[list[int], str | None]:
    """The indices of the GPUs that PyTorch can compute on, and what is wrong with any other."""
    with warnings.catch_warnings(record=True) as caught:  # It tells its reasons only as warnings.
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return _new_enough()
    if torch.cuda.device_count():  # Counted through NVML, which works with any driver.
        why = str(caught[-1].message).partition(" (Triggered")[0] if caught else "CUDA cannot start"
        return [], f"PyTorch cannot use this machine's GPU: {why.rstrip('.')}."
    if not torch.backends.cuda.is_built() and _driver_lists_a_gpu():
        return [], f"This machine has a GPU, but PyTorch {torch.__version__} is built without CUDA."
    return [], None


def _new_enough() -> tuple[list[int], str | None]:
    """A GPU older than all that PyTorch was compiled for is "available" until its first kernel."""
    compiled = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    oldest = divmod(min(map(int, compiled), default=0), 10)
    usable, trouble = [], None
    for index in range(torch.cuda.device_count()):
        if torch.cuda.get_device_capability(index) >= oldest:
            usable.append(index)
        else:
            name = torch.cuda.get_device_name(index)
            trouble = f"The {name} is too old for this build of PyTorch {torch.__version__}."
    return usable, trouble


def _driver_lists_a_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    try:
        return (
            b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10).stdout
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
