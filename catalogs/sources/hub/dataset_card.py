"""What the card of someone's dataset says: where its files are, its licence and its citation."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

import yaml
from huggingface_hub.repocard import REGEX_YAML_BLOCK

from catalogs.sources.listing import UNSTATED, SourceError

_BIBTEX = re.compile(r"^(`{3,})\w*\s*(@\w+\s*\{.*?)\s*^\1", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Config:
    name: str
    patterns: list[tuple[str, str]]  # Split and glob. Without a split, each path names its own.
    is_default: bool = False


@dataclass(frozen=True)
class SourceCard:
    configs: list[Config] = field(default_factory=list)
    languages: list[str] = field(default_factory=list)
    licence: str | None = None
    citation: str | None = None


def parse_card(content: bytes, repo: str) -> SourceCard:
    text = content.decode("utf-8-sig", errors="replace")
    block = REGEX_YAML_BLOCK.search(text)
    try:
        # This loader leaves every scalar as text: the language `no` is not False.
        header = yaml.load(block[2] if block else "", yaml.BaseLoader) or {}
        entries = [entry for entry in header.get("configs") or () if isinstance(entry, dict)]
        configs = [_config(e) for e in entries if e.get("data_files") or e.get("data_dir")]
        licences = _listed(header.get("license_name") or header.get("license"))
        known = ", ".join(name for name in licences if name not in ("unknown", "other"))
        languages = [str(language) for language in _listed(header.get("language"))]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise SourceError(
            f"The header of {repo}'s README.md cannot be read ({cause}). "
            "Download the dataset with `hf download`, and clean that folder."
        ) from None
    citation = _BIBTEX.search(text)
    return SourceCard(configs, languages, known or None, citation[2] if citation else None)


def _config(entry: dict[str, Any]) -> Config:
    patterns = []
    for files in _listed(entry.get("data_files")):
        if isinstance(files, str):
            patterns.append(("train", files))
        else:
            patterns += [(files["split"], path) for path in _listed(files["path"])]
    folder = entry.get("data_dir") or ""
    return Config(
        entry["config_name"],
        [
            (split, posixpath.normpath(posixpath.join(folder, pattern)))
            for split, pattern in patterns or [(UNSTATED, "**")]
        ],
        entry["config_name"] == "default" or entry.get("default", "").lower() == "true",
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
