"""Our checkpoint: one safetensors file whose metadata says which network it holds."""

import contextlib
import dataclasses
import hashlib
import importlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from catalogs.atomic import replacing
from enhancer.networks.two_stage import TwoStage
from enhancer.weights.errors import CheckpointError

FORMAT_VERSION = 1
METADATA_KEY = "speechwash"
SHIPPED = Path(__file__).parent

# kind -> its module in enhancer.networks, network class and architecture class.
KINDS = {
    "compact": ("compact", "CompactNetwork", "CompactArchitecture"),
    "harmonic": ("harmonic", "HarmonicGenerator", "HarmonicArchitecture"),
    "compact_realtime": ("compact_realtime", "CompactRealtime", "CompactRealtimeArchitecture"),
    "meter": ("meter", "Meter", "MeterArchitecture"),
    "paper_offline": ("paper_offline", "PaperOffline", "PaperOfflineArchitecture"),
    "paper_realtime": ("paper_realtime", "PaperRealtime", "PaperRealtimeArchitecture"),
    "vqscore": ("vqscore", "VqAutoencoder", "VqArchitecture"),
}


def build_network(description: dict[str, Any]) -> nn.Module:
    """A network with fresh weights, from its `kind` and its architecture's fields."""
    fields = dict(description)
    kind = fields.pop("kind")
    if kind == "two_stage":
        return TwoStage(build_network(fields["regression"]), build_network(fields["generator"]))
    network, architecture = network_classes(kind)
    frozen = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
    return network(architecture(**frozen))


def network_classes(kind: str) -> tuple[Any, Any]:
    module_name, network, architecture = KINDS[kind]
    module = importlib.import_module(f"enhancer.networks.{module_name}")
    return getattr(module, network), getattr(module, architecture)


def describe_network(network: Any) -> dict[str, Any]:
    if isinstance(network, TwoStage):
        stages = {name: describe_network(stage) for name, stage in network.named_children()}
        return {"kind": "two_stage", **stages}
    kind = next(kind for kind, names in KINDS.items() if names[1] == type(network).__name__)
    return {"kind": kind, **dataclasses.asdict(network.architecture)}


def save_checkpoint(network: nn.Module, path: Path, dtype: torch.dtype = torch.float32) -> None:
    header = {"format_version": FORMAT_VERSION, "network": describe_network(network)}
    tensors = {
        name: tensor.to(
            "cpu", dtype if tensor.is_floating_point() else None, copy=True
        ).contiguous()
        for name, tensor in network.state_dict().items()
    }
    write_tensors(path, tensors, {METADATA_KEY: json.dumps(header)})


def write_tensors(
    path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Whole or not at all, and with the usual permissions, not `save_file`'s private ones."""
    with replacing(path) as partial:
        partial.touch()
        usual = partial.stat().st_mode
        save_file(tensors, partial, metadata)
        with contextlib.suppress(PermissionError):  # Some file systems have one mode for all.
            partial.chmod(usual)


def load_checkpoint(path: Path) -> nn.Module:
    """One of our checkpoints, or a bare file in a published layout. On the CPU, in float32."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise CheckpointError(f"{path} is not a whole safetensors file: {error}") from None
    if METADATA_KEY not in metadata:
        from enhancer.weights.published import network_from_published

        return network_from_published(tensors).eval()
    header = json.loads(metadata[METADATA_KEY])
    if header["format_version"] > FORMAT_VERSION:
        raise CheckpointError(
            f"{path} has checkpoint format {header['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}. Upgrade speechwash."
        )
    network = build_network(header["network"])
    network.load_state_dict(tensors)
    return network.eval()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
