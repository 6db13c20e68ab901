"""Finding other people's models: a folder, the Hub's local cache, or one announced download."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from configs.errors import SpeechwashError

SETTINGS_FILES = ("*.json", "*.txt")
# A repository often holds its weights in several formats: the first that it has is fetched.
WEIGHTS = ("model.safetensors", "model-*.safetensors", "pytorch_model.bin")


class ModelUnavailable(SpeechwashError):
    """A pretrained model can be neither found nor downloaded."""


def fetch_pretrained(
    name: str, revision: str | None = None, weights: Sequence[str] = WEIGHTS
) -> Path:
    """The folder of a model. One that was fetched before needs no network."""
    if (local := Path(name).expanduser()).is_dir():
        return local
    from huggingface_hub import snapshot_download

    from catalogs.hub.client import BRIEFLY, HubError, Repo

    def snapshot(pattern: str, offline: bool) -> Path | None:
        wanted = [*SETTINGS_FILES, pattern]
        folder = snapshot_download(
            name, revision=revision, allow_patterns=wanted, local_files_only=offline
        )
        return Path(folder) if any(Path(folder).glob(pattern)) else None

    try:
        repo = Repo(name, "model")
        for pattern in weights:
            with contextlib.suppress(OSError):  # It is not in the cache, or not whole.
                if folder := snapshot(pattern, offline=True):
                    return folder
        print(f"Downloading {name} from the Hugging Face Hub, once.", file=sys.stderr)
        for pattern in weights:
            if folder := repo.call(functools.partial(snapshot, pattern, False), BRIEFLY):
                return folder
    except (HubError, OSError) as error:
        raise ModelUnavailable(f"{name} cannot be loaded. {_first_line(error)}") from error
    raise ModelUnavailable(f"{name} holds no {' or '.join(weights)}.")


def load_transformer(kind: str, folder: Path, **options: Any) -> Any:
    """An instance of the transformers class `kind`. A model's own code is never run."""
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(
            folder, trust_remote_code=False, **options
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelUnavailable(f"{folder} cannot be loaded. {_first_line(error)}") from error


def open_onnx(path: Path) -> Any:
    """An ONNX Runtime session on this process's share of the CPU."""
    import onnxruntime
    import torch

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no other base.
        raise ModelUnavailable(f"{path} cannot be loaded. {_first_line(error)}") from error


def package_file(package: str, *parts: str) -> Path | None:
    """A file that a package ships, found without importing it."""
    spec = find_spec(package)
    return Path(spec.origin).parent.joinpath(*parts) if spec and spec.origin else None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
