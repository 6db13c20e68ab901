"""Settings from defaults, a preset or YAML file, `--set` overrides and flags, in that order."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from configs.errors import SettingsError

PRESETS = Path(__file__).parent / "presets"
FORMAT_VERSION = 1


class Settings(BaseModel):
    """Base of every group of settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)


S = TypeVar("S", bound=Settings)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for Pydantic to type, so that `no`, `off` and `007` survive."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def _as_text(_loader: _TextLoader, node: yaml.Node) -> str:
    return node.value


for _tag in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_text)


def load_settings(
    kind: type[S],
    group: str,
    config: str | Path | None = None,
    overrides: Sequence[str] | None = None,
    flags: Mapping[str, Any] | None = None,
) -> S:
    """`group` is the folder of presets. `flags` maps dotted keys to values, or to None."""
    values = read_config(group, config) if config else {}
    for override in overrides or ():
        key, equals, text = override.partition("=")
        if not equals:
            raise SettingsError(f"--set takes key=value, not '{override}'.")
        structured = text.startswith(("[", "{")) or text == "null"
        _assign(values, key.strip(), _parse(text, f"--set {key}") if structured else text)
    for key, value in (flags or {}).items():
        if value is not None:
            _assign(values, key, value)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise SettingsError(_explain(kind, error)) from None


def read_config(group: str, config: str | Path) -> dict[str, Any]:
    """The values of a preset or a file, laid over those of the preset that it `extends`."""
    presets = {path.stem: path for path in (PRESETS / group).glob("*.yaml")}
    path = presets.get(str(config), Path(config))
    if not path.is_file():
        known = f" Presets: {', '.join(sorted(presets))}." if presets else ""
        raise SettingsError(f"'{config}' is neither a preset nor a file.{known}")
    values = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(values, dict):
        raise SettingsError(f"{path} must hold 'key: value' lines.")
    version = values.pop("format_version", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise SettingsError(f"{path} has format_version {version}. Upgrade speechwash to read it.")
    parent = values.pop("extends", None)
    if parent is None:
        return values
    if str(parent) not in presets:
        raise SettingsError(f"{path} extends '{parent}'. Presets: {', '.join(sorted(presets))}.")
    return merge(read_config(group, parent), values)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def unflatten(flat: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in flat.items():
        _assign(values, key, value)
    return values


def split_names(value: Any) -> Any:
    """`nl, it` as a list. What is not text stays as it is."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SettingsError(f"{origin}{line}: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise SettingsError(f"{origin} is not UTF-8 text: {str(error).splitlines()[0]}.") from None


def merge(base: dict[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `over` on `base`, in place."""
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = merge(base[key], value) if both else value
    return base


def _assign(values: dict[str, Any], dotted: str, value: Any) -> None:
    for name in reversed(dotted.split(".")):
        value = {name: value}
    merge(values, value)


def _keys(annotation: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield prefix + name
            yield from _keys(field.annotation, f"{prefix}{name}.")
    else:
        for argument in get_args(annotation):
            yield from _keys(argument, prefix)


def _explain(kind: type[Settings], error: ValidationError) -> str:
    problems = error.errors()
    # A misspelt key also makes the real one missing: the misspelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known = list(_keys(kind))
        same_name = [name for name in known if name.endswith("." + key.rpartition(".")[2])]
        nearest = same_name or difflib.get_close_matches(key, known, n=1, cutoff=0.3)
        return f"Unknown setting '{key}'." + (f" Did you mean '{nearest[0]}'?" if nearest else "")
    if problem["type"] == "missing":
        return f"The setting '{key}' is required."
    if problem["type"] == "model_type" and (
        inner := next((name for name in _keys(kind) if name.startswith(f"{key}.")), None)
    ):
        return f"'{key}' is a group of settings, such as {inner}."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"Setting '{key}' is {problem['input']!r}: {message}." if key else f"{message}."
