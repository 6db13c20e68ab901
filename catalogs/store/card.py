"""The dataset card: README.md, whose header tells `datasets` where the rows are."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, Protocol

import yaml

from catalogs.pages.markdown import fenced, front_matter, literal, table
from catalogs.store.card_facts import columns_section, glance_section
from catalogs.store.disclosure import model_label, shown_run
from catalogs.store.statistics import (
    HEADLINE,
    amounts,
    fates,
    fates_by_language,
    score_title,
    telling_scores,
)

CARD = "README.md"

# The Hub refuses a `license` that is not on its list, so any other is given as "other".
HUB_LICENCES = {
    "apache-2.0", "bsd-2-clause", "bsd-3-clause", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0",
    "cc-by-4.0", "cc-by-nc-2.0", "cc-by-nc-3.0", "cc-by-nc-4.0", "cc-by-nc-nd-3.0",
    "cc-by-nc-nd-4.0", "cc-by-nc-sa-2.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0", "cc-by-nd-4.0",
    "cc-by-sa-3.0", "cc-by-sa-4.0", "cc0-1.0", "cdla-permissive-1.0", "cdla-permissive-2.0",
    "cdla-sharing-1.0", "gpl-2.0", "gpl-3.0", "mit", "odbl", "odc-by", "pddl", "unlicense",
}  # fmt: skip


class DataFile(Protocol):
    """One Parquet file of kept clips. Its path is relative to the dataset's root."""

    @property
    def path(self) -> str: ...
    @property
    def language(self) -> str: ...
    @property
    def split(self) -> str: ...
    @property
    def rows(self) -> int: ...
    @property
    def digest(self) -> str: ...


def render_card(
    run: Mapping[str, Any], shards: Iterable[DataFile], repo: str | None = None, selection: str = ""
) -> str:
    """The card of an output folder or, given `repo`, of its copy on the Hub."""
    files = sorted((shard for shard in shards if shard.rows), key=lambda shard: shard.path)
    run = shown_run(run)
    source = run["source"]
    title = f"{source['name']}, cleaned for text-to-speech"
    sections = [
        f"# {literal(title)}",
        _summary(run),
        glance_section(run),
        _usage(files, repo),
        selection,
        _contents(run),
        _scores(run),
        columns_section(run),
        _origin(source),
        _recipe(run),
    ]
    header = {
        "pretty_name": title,
        "task_categories": ["text-to-speech"],
        "tags": ["audio", "speech", "speechwash"],
        **_languages({file.language for file in files}),
        **licence_fields(source.get("licence")),
        # Files on the Hub are named one by one, so that an upload in progress is never read.
        "configs": _configs(files, name_each_file=repo is not None),
    }
    return front_matter(header) + "\n\n".join(filter(None, sections)) + "\n"


def licence_fields(licence: str | None) -> dict[str, str]:
    """The Hub wants a `license_name` of small letters, digits, dots and hyphens with `other`."""
    slug = licence_slug(licence or "unknown")
    if slug in HUB_LICENCES or slug == "unknown":
        return {"license": slug}
    link = {"license_link": licence} if licence and re.fullmatch(r"https://\S+", licence) else {}
    name = "custom" if link or slug in ("", "other") else slug
    return {"license": "other", "license_name": name, **link}


def licence_slug(licence: str) -> str:
    """`CC BY 4.0` as the Hub spells it: `cc-by-4.0`."""
    slug = re.sub(r"[^a-z0-9.]+", "-", licence.lower()).strip("-")
    return "cc0-1.0" if slug == "cc0" else slug


def _languages(codes: set[str]) -> dict[str, list[str]]:
    """The Hub takes only bare ISO 639 codes under `language`."""
    known = sorted(codes - {"und"})
    bare = {code.partition("-")[0] for code in known}
    fields = {
        "language": sorted(code for code in bare if re.fullmatch("[a-z]{2,3}", code)),
        "language_bcp47": [code for code in known if "-" in code],
    }
    return {name: values for name, values in fields.items() if values}


def _configs(files: Sequence[DataFile], name_each_file: bool) -> list[dict[str, Any]]:
    members: dict[str, list[DataFile]] = defaultdict(list)
    for file in files:
        members["default"].append(file)
        if file.language != "default":
            members[file.language].append(file)
    return [_config(name, members[name], name_each_file) for name in members]


def _config(name: str, files: Sequence[DataFile], name_each_file: bool) -> dict[str, Any]:
    patterns: dict[str, set[str]] = defaultdict(set)
    digest = hashlib.sha256()
    for file in files:
        folder = PurePosixPath(file.path).parent
        patterns[file.split].add(file.path if name_each_file else f"{folder}/*.parquet")
        digest.update(f"{file.path} {file.digest}\n".encode())
    rows = sum(file.rows for file in files)
    return {
        "config_name": name,
        # `datasets` keys its cache on the header: without the digest it serves stale rows.
        "description": f"{rows:,} clips, digest {digest.hexdigest()[:16]}",
        "data_files": [
            {"split": split, "path": sorted(patterns[split])}
            for split in sorted(patterns, key=lambda split: (split != "train", split))
        ],
    }


def _summary(run: Mapping[str, Any]) -> str:
    total = fates(run["tally"])
    return (
        f"{total.kept.clips:,} clips of speech ({total.kept.time}), prepared with speechwash. "
        f"{total.enhanced.clips:,} were processed by a speech enhancement model and "
        f"{total.original.clips:,} hold the original recording: the `outcome` column says which. "
        f"{_headline(run)}Columns ending in `_before` score the source's audio, and those "
        "ending in `_after` the audio stored here (mono FLAC)."
    )


def _headline(run: Mapping[str, Any]) -> str:
    if not (score := run["scores"].get(HEADLINE)):
        return ""
    return (
        f"Their mean predicted opinion score is {score['after']:.2f} out of 5, "
        f"and was {score['before']:.2f} in the source. "
    )


def _usage(files: Sequence[DataFile], repo: str | None) -> str:
    if not files:
        return ""
    where = repo or "path/to/this/folder"
    code = (
        "from datasets import Audio, load_dataset\n\n"
        f"everything = load_dataset({where!r})\n"
        f"one_language = load_dataset({where!r}, {files[0].language!r})\n\n"
        "# Decoding needs torchcodec. Without it, take each clip's FLAC bytes:\n"
        "undecoded = everything.cast_column('audio', Audio(decode=False))"
    )
    return fenced(code, "python")


def _contents(run: Mapping[str, Any]) -> str:
    languages = [
        [language]
        + [
            f"{amount.clips:,} ({amount.time})"
            for amount in (fate.given, fate.enhanced, fate.original, fate.dropped)
        ]
        for language, fate in fates_by_language(run["tally"]).items()
    ]
    reasons = [
        [outcome, reason, f"{amount.clips:,}"]
        for (outcome, reason), amount in amounts(run["tally"], "outcome", "reason").items()
        if reason
    ]
    return (
        "## Contents\n\n"
        + table(["Language", "Clips in", "Enhanced", "Original", "Dropped"], languages)
        + ("\n\n" + table(["Outcome", "Reason", "Clips"], reasons) if reasons else "")
    )


def _scores(run: Mapping[str, Any]) -> str:
    rows = [
        [
            score_title(name),
            f"{score['before']:.3f}",
            f"{score['after']:.3f}",
            f"{score['clips']:,}",
        ]
        for name, score in telling_scores(run).items()
    ]
    header = ["Score", "Mean before", "Mean after", "Clips scored"]
    return "## Before and after\n\n" + table(header, rows) if rows else ""


def _origin(source: Mapping[str, Any]) -> str:
    facts = {
        "Corpus": source["name"],
        "Home": source.get("url"),
        "Revision": source.get("revision"),
        "Licence": source.get("licence") or "not known",
    }
    lines = "\n".join(f"- {name}: {literal(value)}" for name, value in facts.items() if value)
    citation = source.get("citation")
    request = f"\n\nPlease cite the source:\n\n{fenced(citation, 'bibtex')}" if citation else ""
    return f"## Source\n\nThe source's terms apply to this copy too.\n\n{lines}{request}"


def _recipe(run: Mapping[str, Any]) -> str:
    model = run["model"]
    settings = yaml.safe_dump(run["settings"], allow_unicode=True)
    models = run.get("models", {})
    shares = ", ".join(f"{literal(label)}: {clips:,}" for label, clips in sorted(models.items()))
    is_mixed = models.keys() - {model_label(model["name"], model["digest"])}
    mixed = f"- Clips by their `model` column: {shares}\n" if is_mixed else ""
    return (
        "## How it was made\n\n"
        f"- Model: {literal(model['name'])}\n"
        f"- Weights: {literal(model['digest'])}\n"
        f"{mixed}"
        f"- speechwash: {literal(run['speechwash'])}\n\n"
        f"<details><summary>Settings</summary>\n\n{fenced(settings, 'yaml')}\n\n</details>"
    )
