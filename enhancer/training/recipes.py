"""The record of the settings that a stage was begun with, which it keeps to the end."""

import json
from pathlib import Path
from typing import Any

from filelock import FileLock

from catalogs.atomic import replacing
from configs.errors import SettingsError
from configs.loading import flatten, merge, unflatten
from configs.training import TrainSettings

FORMAT_VERSION = 2
RECIPE_FILE = "recipe.json"

# Version 1 had none of these settings, and worked as if they had these values.
_SIMULATION_1 = {
    "vary_rooms": False,
    "colour": 0,
    "denoiser": 0,
    "gain_control": 0,
    "further_shares": [1, 1, 1, 1],
    "codec_chains": 0,
    "high_voices": 0,
}
_GAN_1 = {"discriminator": "multi_band", "loss.mel": 0}
# It also knew the shipped models by their digests.
_SHIPPED_1 = {
    "2eed3babf7477fe9f2451d137ead4ba29cb65e0591ff17106866291ea7da7f18": "compact",
    "5201787049430df0b8cd1529e697a572cca4296e14e6adf97836bc96e3af7e7a": "realtime",
}


def read_recipe(record: Path) -> dict[str, Any]:
    """By dotted names, in the present format."""
    recipe: dict[str, Any] = json.loads(record.read_bytes())
    version = recipe.pop("format_version")
    if version > FORMAT_VERSION:
        raise SettingsError(f"{record} was written by a newer speechwash. Upgrade to read it.")
    if version == 1:
        groups = {key.partition(".")[0] for key in recipe}
        for group in groups & {"simulation", "gan", "finetune", "realtime_gan"}:
            implied = _SIMULATION_1 if group == "simulation" else _GAN_1
            recipe |= {f"{group}.{key}": value for key, value in implied.items()}
        recipe |= {f"{key}_shrinkage": 1 for key in recipe if key.endswith(".loss.complex")}
        if recipe.get("starting_weights") in _SHIPPED_1:
            recipe["starting_weights"] = _SHIPPED_1[recipe["starting_weights"]]
    return recipe


def as_begun(settings: TrainSettings, recipe: dict[str, Any]) -> TrainSettings:
    """What the user did not set comes from `recipe`, so that a new default stops no run."""
    begun = {k: v for k, v in unflatten(recipe).items() if k in TrainSettings.model_fields}
    given = settings.model_dump(mode="json", exclude_unset=True)
    return TrainSettings.model_validate(merge(begun, given))


def hold_to(record: Path, settings: dict[str, Any], begun: bool = True) -> None:
    """Record `settings`. Once work under them has begun, refuse others."""
    record.parent.mkdir(parents=True, exist_ok=True)
    now = flatten(json.loads(json.dumps(settings)))
    with FileLock(record.with_suffix(".lock")):
        if not (begun and record.exists()):
            with replacing(record) as partial:
                partial.write_text(json.dumps({"format_version": FORMAT_VERSION, **now}, indent=1))
        for key, value in read_recipe(record).items():
            if now.get(key) != value:
                raise SettingsError(
                    f"{record.parent} was begun with {key} = {value}, not {now.get(key)}. "
                    "Give the same --config and --set as then, or use a new run folder."
                )
