"""Choosing the code that runs the scan: automatically, or as SPEECHWASH_BACKEND says."""

import functools
import importlib
import logging
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from configs.errors import SpeechwashError
from enhancer.kernels import reference
from enhancer.kernels.checking import TOLERANCES, disagreement, norm_disagreement
from enhancer.kernels.operands import Direction, GatedScan, MambaState, ScanSizes
from enhancer.kernels.precision import product_dtype

VARIABLE = "SPEECHWASH_BACKEND"
_SCANS = {
    "numba": "enhancer.kernels.cpu.launch",
    "triton": "enhancer.kernels.cuda.launch",
    "mamba-ssm": "enhancer.kernels.mamba_ssm_scan",
}
_FUSED = {"numba": "enhancer.kernels.cpu.inference", "triton": "enhancer.kernels.cuda.inference"}
_CPU_TRAINING = "enhancer.kernels.cpu.training"
_CPU_DISTANCES = "enhancer.kernels.cpu.distances"
_CPU_ENDS_TRAINING = "enhancer.kernels.cpu.clip_training"
_CPU_RMS_NORM = "enhancer.kernels.cpu.rms_norm"
_CPU_CONVOLUTION = "enhancer.kernels.cpu.convolution"
_CPU_ENDS = "enhancer.kernels.cpu.clip_ends"
_TRITON_NORMS = "enhancer.kernels.cuda.norms"
_FASTEST_FIRST = {"cpu": ["numba"], "cuda": ["triton", "mamba-ssm"]}
_Check = tuple[ScanSizes | None, bool]  # on first use: the scan (None: the norms), and its gradient

_import = functools.cache(importlib.import_module)  # late, since numba and Triton are slow to load
_log_once = functools.cache(logging.getLogger(__name__).log)
_forced: ContextVar[str | GatedScan | None] = ContextVar("backend", default=None)


class BackendError(SpeechwashError):
    """The back end that was asked for cannot be used."""


@contextmanager
def use_backend(backend: str | GatedScan) -> Iterator[None]:
    """Force a back end in this thread: by name, or as a function like `reference.gated_scan`."""
    token = _forced.set(backend)
    try:
        yield
    finally:
        _forced.reset(token)


def requested() -> str | GatedScan:
    if forced := _forced.get():
        return forced
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return "reference"  # A tracer cannot see what a kernel does.
    return os.environ.get(VARIABLE) or "auto"


def run_fused(
    mixer: nn.Module,
    x: Tensor,
    state: MambaState | None = None,
    reverse: bool = False,
    residual: bool = False,
    lengths: Tensor | None = None,
) -> Tensor | None:
    """All of a mixer that has a `layer()` and `scan_sizes`, in fused kernels; else None."""
    sizes = getattr(mixer, "scan_sizes", None)
    kernels = None if sizes is None else _fused_kernels(x, sizes)
    return None if kernels is None else kernels.run(mixer, x, state, reverse, residual, lengths)


def train_fused(mixer: nn.Module, x: Tensor) -> Tensor | None:
    """`x + mixer(x)` with its gradient, in the CPU's fused kernels; else None."""
    suits = getattr(mixer, "scan_sizes", None) is not None and _on_numba(x)
    return _import(_CPU_TRAINING).add_mixed(mixer, x) if suits else None


def compressed_errors(heard: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`reference.compressed_errors`, on the best back end."""
    on_numba = _on_numba(heard.real)
    fast = _import(_CPU_DISTANCES).compressed_errors(heard, wanted) if on_numba else None
    return fast or reference.compressed_errors(heard, wanted)


def instance_norm_prelu(
    x: Tensor, weight: Tensor, bias: Tensor, slope: Tensor, lengths: Tensor | None = None
) -> Tensor:
    """`reference.instance_norm_prelu` on the best back end, which may overwrite `x`."""
    return (_fused_kernels(x, None) or reference).instance_norm_prelu(
        x, weight, bias, slope, lengths
    )


def convolve_fused(unit: nn.Module, pieces: Sequence[Tensor]) -> Tensor | None:
    """The convolution that is a unit's `layer()`, in the CPU's kernel; else None."""
    return _import(_CPU_CONVOLUTION).convolve(unit, pieces) if _on_cpu_kernels(pieces[0]) else None


def fused_ends(network: nn.Module, *inputs: Tensor) -> Any:
    """The CPU's kernels for the `BandEnds` that are a network's `layer()`; else None."""
    training = torch.is_grad_enabled()
    if not _on_numba(inputs[0]) or (training and any(x.requires_grad for x in inputs)):
        return None
    return _import(_CPU_ENDS_TRAINING if training else _CPU_ENDS).for_network(network)


def rms_norm(x: Tensor, norm: nn.RMSNorm) -> Tensor:
    """`norm(x)`, for a matrix product to read."""
    if x.is_cuda and norm.weight.dtype == torch.float32:
        dtype = product_dtype("cuda")
        if _chosen_name(x, dtype, (None, torch.is_grad_enabled())) == "triton":
            return _import(_TRITON_NORMS).rms_norm(x, norm.weight, norm.eps, dtype)
    if norm.weight.dtype == torch.float32 and _on_numba(x):
        return _import(_CPU_RMS_NORM).rms_norm(x, norm)
    return norm(x.to(norm.weight.dtype))


def _chosen_name(x: Tensor, dtype: torch.dtype, check: _Check) -> str | None:
    backend = requested()
    if callable(backend) or backend == "reference" or x.dtype not in TOLERANCES:
        return None
    return _choose(backend, x.device, dtype, check if x.is_cuda else None)[0]


def _fused_kernels(x: Tensor, sizes: ScanSizes | None) -> ModuleType | None:
    """The chosen back end's kernels for inference, if it has any: they have no gradient."""
    if torch.is_grad_enabled():
        return None
    name = _chosen_name(x, product_dtype(x.device.type), (sizes, False))
    return _import(_FUSED[name]) if name in _FUSED else None


def _on_numba(x: Tensor) -> bool:
    if not (x.is_cpu and x.numel()):
        return False
    return _chosen_name(x, product_dtype("cpu"), (None, False)) == "numba"


def _on_cpu_kernels(x: Tensor) -> bool:
    return not torch.is_grad_enabled() and _on_numba(x)


def gated_scan(
    projected: Tensor, directions: Sequence[Direction], state: MambaState | None = None
) -> Tensor:
    """`reference.gated_scan`, on the best back end for these tensors."""
    backend = requested()
    if callable(backend):
        return backend(projected, directions, state)
    weights = directions[0].weights
    gradients = torch.is_grad_enabled() and any(x.requires_grad for x in (projected, *weights))
    if backend == "reference" or (gradients and state is not None):
        return reference.gated_scan(projected, directions, state)
    check = (weights.sizes, gradients) if projected.is_cuda else None
    _, scan = _choose(backend, projected.device, projected.dtype, check)
    return scan(projected, directions, state)


@functools.cache
def _choose(
    backend: str, device: torch.device, dtype: torch.dtype, check: _Check | None
) -> tuple[str, GatedScan]:
    possible = _FASTEST_FIRST.get(device.type, []) if dtype in TOLERANCES else []
    if device.type == "cpu" and backend in _FASTEST_FIRST["cuda"] and torch.cuda.is_available():
        backend = "auto"  # That choice is about the GPU, and some work stays on the CPU.
    if backend not in ["auto", *possible]:
        choices = ", ".join(["auto", *possible, "reference"])
        raise BackendError(
            f"'{backend}' is not a back end for {dtype} on {device}. "
            f"Set {VARIABLE} to one of: {choices}."
        )
    for name in possible if backend == "auto" else [backend]:
        try:
            scan = _load(name, device, dtype, check)
        except torch.OutOfMemoryError:
            raise  # No fault of the back end's: the caller may try a smaller batch.
        except Exception as error:  # A broken compiler or extension may raise anything.
            cause = traceback.format_exception_only(error)[-1].strip().splitlines()[-1]
            problem = f"The {name} back end does not work on {device} ({cause})."
            if backend != "auto":
                raise BackendError(f"{problem} Repair it, or unset {VARIABLE}.") from error
            _log_once(logging.WARNING, f"{problem} A slower one will be used.")
        else:
            _log_once(logging.INFO, f"Scan back end: {name}, on {device}.")
            return name, scan
    _log_once(logging.INFO, f"Scan back end: reference, on {device}.")
    return "reference", reference.gated_scan


def _load(name: str, device: torch.device, dtype: torch.dtype, check: _Check | None) -> GatedScan:
    scan = importlib.import_module(_SCANS[name]).gated_scan
    # Drivers and compilers vary, and a wrong kernel would spoil a corpus without a sound.
    if check is not None and not torch.cuda.is_current_stream_capturing():
        sizes, gradients = check
        error = 0.0
        if sizes is not None:
            error = disagreement(scan, sizes, device, dtype, gradients)
        elif name == "triton":
            error = norm_disagreement(_import(_TRITON_NORMS), device, dtype, gradients)
        if not error <= TOLERANCES[dtype]:
            raise ArithmeticError(f"it differs from the reference by {error:.1%}")
    return scan
