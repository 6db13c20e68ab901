"""Writing one setting of a real-time model, without the weights that it does not use."""

from pathlib import Path

import torch

from catalogs.atomic import replacing
from configs.errors import SettingsError
from configs.streaming import ModelExportSettings
from enhancer.inference.export_onnx import onnx_bytes
from enhancer.inference.latency import load_setting
from enhancer.networks.causal import Setting
from enhancer.weights.checkpoint import save_checkpoint


def export_model(path: Path, settings: ModelExportSettings) -> Setting:
    """A .safetensors checkpoint serves every rate; an .onnx graph, `settings.sample_rate` alone."""
    suffix = path.suffix.lower()
    if suffix not in (".safetensors", ".onnx"):
        raise SettingsError(f"'{path}' must end in .safetensors or .onnx.")
    if path.exists() and not settings.overwrite:
        raise SettingsError(f"{path} exists. Name another file, or add --overwrite.")
    network = load_setting(settings, torch.device("cpu"))
    if suffix == ".safetensors":
        save_checkpoint(network, path)
    else:
        with replacing(path) as partial:
            partial.write_bytes(onnx_bytes(network, settings.sample_rate))
    return network.architecture.setting()
