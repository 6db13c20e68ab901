"""From a `--model` value to an enhancer."""

import difflib
import re
from pathlib import Path
from typing import Any

from configs.user_code import UserFunction
from enhancer.inference.base import Enhancer, FunctionEnhancer, ModelError

SHIPPED_MODELS = ("compact", "realtime")


def load(
    name: str | Path = "compact",
    device: str = "auto",
    exit_layer: int | None = None,
    look_ahead: int | None = None,
    precision: str = "float32",
) -> Enhancer:
    """Load a shipped or released model by name, a checkpoint, a Hub id, py:MODULE:FUNCTION or none.

    `exit_layer` and `look_ahead` choose a setting of a real-time model. `precision` is an offline
    network's arithmetic: also bfloat16 or, on a GPU, tf32 or float16.
    """
    name = str(name)
    if name == "none":
        return Enhancer(name, "none")
    if name.startswith("py:"):
        return FunctionEnhancer(UserFunction.find(name))

    from enhancer.inference.devices import resolve_device
    from enhancer.inference.offline import OfflineEnhancer
    from enhancer.weights.checkpoint import describe_network, file_digest, load_checkpoint

    target, path = resolve_device(device), find_weights(name)
    network: Any = load_checkpoint(path)
    description, digest = describe_network(network), file_digest(path)
    if description["kind"] in ("vqscore", "meter") or description.get("guided"):
        raise ModelError(f"{name} holds a part of the training recipe, not an enhancer.")
    if hasattr(network, "select"):
        from enhancer.inference.causal import CausalEnhancer

        if precision != "float32":
            raise ModelError(f"'{name}' is a real-time model, and those run in float32 only.")
        return CausalEnhancer(name, digest, network.select(exit_layer, look_ahead), target)
    if exit_layer is not None or look_ahead is not None:
        raise ModelError(f"'{name}' has no exits or look-ahead to choose. Use --model realtime.")
    return OfflineEnhancer(name, digest, network, target, precision)


def has_weights(name: str) -> bool:
    return name != "none" and not name.startswith("py:")


def fetch_weights(name: str) -> None:
    """For the process that has the terminal: a worker would download and state terms unheard."""
    if has_weights(name) and name not in SHIPPED_MODELS:
        find_weights(name)


def find_weights(name: str) -> Path:
    """The local file behind a model's name, fetched first where it is on the Hub."""
    from enhancer.weights.checkpoint import SHIPPED

    if name in SHIPPED_MODELS:
        return SHIPPED / f"{name}.safetensors"

    from enhancer.weights.published import RELEASES, fetch_release

    if name in RELEASES:
        return fetch_release(name)
    path = Path(name).expanduser()
    if not path.exists() and path.suffix != ".safetensors":
        repo_id, _, revision = name.partition("@")
        if re.fullmatch(r"\w[\w.-]*/[\w.-]+", repo_id):
            from catalogs.hub.models import fetch_model

            path = fetch_model(repo_id, revision or None)
    if path.is_dir():
        path /= "model.safetensors"
    if path.is_file():
        return path
    names = [*SHIPPED_MODELS, *RELEASES, "none"]
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Named models: {', '.join(names)}."
    raise ModelError(f"There is no model or file '{path}'. {hint}")
