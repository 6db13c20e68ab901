"""What may leave the machine in a card, a report, an export or an upload. All else stays."""

import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from catalogs.hash_sampling import short_hash
from catalogs.store import schema

_RUN_FACTS = (
    "speechwash",
    "tally",
    "scores",
    "models",
    "removed",
    "profile",
    "step_columns",
    "timings",
)
_SOURCE_FACTS = ("description", "revision", "licence", "citation", "url")
# Numbers and switches are shown. Text may be a path, a token or a name, so only these are.
_TEXT_SETTINGS = {
    "guard.mode",
    "guard.recogniser.model",
    "guard.speaker_model",
    "precision",
    "source.language",
    "source.layout",
    "source.split",
    "speakers.model",
    "speakers.turn_model",
    "steps",
}

# Anything with a separator but the shape of a Hub id, which is no secret.
_PATH = re.compile(r"^(?:[/~]|\.\.?/|\w:/|[\w+]+://|[^<>]*/[^<>]*/)|\\|/.*\.safetensors$")
_FRAGMENT = re.compile(r"#(t|channel)=[^/]*$")
_SAYS_NOTHING = re.compile(
    r"\.\.|(wav|wave|audio|clip|recording|segment)s?\d*|flac|mp3|data|train|dev|test|val|valid",
    re.IGNORECASE,
)


def own_columns(run: Mapping[str, Any]) -> set[str]:
    """The columns that are known to be ours or a step's. Any other leaves only when it is named."""
    known = {schema.TEXT_ORIGIN, *run.get("own_columns", ()), *run.get("step_columns", ())}
    made = {name for name in run["columns"] if name in known or schema.is_score(name)}
    return {*schema.FIXED.names, *made.difference(run["source_columns"])}


def shown_run(run: Mapping[str, Any]) -> dict[str, Any]:
    """All of run.json that a card or a report is made from."""
    source, model = run["source"], run["model"]
    facts = {name: source.get(name) for name in _SOURCE_FACTS}
    return {
        **{name: run[name] for name in _RUN_FACTS if name in run},
        "own_columns": sorted(own_columns(run)),
        "source": {"name": without_folders(source["name"]), **facts},
        "model": {"name": without_folders(model["name"]), "digest": model["digest"]},
        "settings": _shown_settings(run["settings"]),
    }


def _shown_settings(settings: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            shown[name] = _shown_settings(value, f"{section}{name}.")
        elif isinstance(value, int | float | None) or section + name in _TEXT_SETTINGS:
            shown[name] = without_folders(value)
    return shown


def shown_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of an earlier release may name folders outside the corpus in its id and `source`."""
    clip_id, source = without_outside_folders(row["id"], row["source"])
    shown = {**row, "id": clip_id, "source": source}
    if "audio" in row and clip_id != row["id"]:
        shown["audio"] = row["audio"] | {"path": schema.audio_name(clip_id)}
    return shown


def without_outside_folders(clip_id: str, source: str) -> tuple[str, str]:
    """An id and a `source` in which a digest stands for folders that lie outside the corpus.

    Ids that differed still do, and doing it twice changes nothing.
    """
    file = _FRAGMENT.sub("", source)
    if file.startswith(("../", "~/")) or "/~/" in file:
        source, named = _with_digest(file) + source[len(file) :], clip_id.split("/")[:-1]
        if set(named) & set(file.split("/")[:-1]):
            clip_id = _with_digest(clip_id)
    return _with_digest(clip_id) if clip_id.startswith(("../", "..\\")) else clip_id, source


def _with_digest(path: str) -> str:
    folder, _, name = path.replace("\\", "/").rpartition("/")
    if all(map(_SAYS_NOTHING.fullmatch, folder.split("/"))):
        return path
    return f"{short_hash(folder)}/{name}"


def without_folders(value: Any) -> Any:
    """`value` with every local path in it cut down to its last part."""
    if isinstance(value, Mapping):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_folders(item) for item in value]
    if isinstance(value, str) and _PATH.search(value):
        return PureWindowsPath(value.partition("?")[0]).name.rpartition("@")[2]
    return value


def model_label(name: str, digest: str) -> str:
    """What the `model` column holds."""
    return name if name == "none" else f"{without_folders(name)}@{digest[:12]}"
