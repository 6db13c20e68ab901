"""Which files of a dataset hold the configs, languages and splits that were asked for."""

import glob
import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile

from babel import Locale
from fsspec.utils import glob_translate

from catalogs.corpora.catalog import Catalog
from catalogs.sources.hub.dataset_card import Config, SourceCard
from catalogs.sources.languages import UNKNOWN, covers, to_bcp47
from catalogs.sources.listing import UNSTATED, SourceError
from catalogs.sources.paths import split_in
from catalogs.store.schema import split_name
from configs.sources import SourceSettings

_MOST_NAMED = 120
_NOT_LANGUAGES = {"raw", "new", "man", "min", "mix", "mic", "old", "all", "dev", "val", "wav", "cv"}


@dataclass(frozen=True)
class Chosen:
    path: str
    language: str
    split: str


def choose_files(
    paths: Sequence[str],
    card: SourceCard,
    catalog: Catalog,
    named: Sequence[str],
    settings: SourceSettings,
) -> list[Chosen]:
    """`paths` is sorted. `named` are the configs, or else the folders, that the user gave."""
    configs = card.configs or _folders_as_configs(paths, named, card, catalog.curated)
    only = catalog.language or (card.languages[0] if len(card.languages) == 1 else None)
    chosen: dict[str, Chosen] = {}
    for config in _choose_configs(configs, catalog, named, settings, bool(card.configs)):
        language = _language_of(posixpath.basename(config.name)) or to_bcp47(only)
        for split, pattern in config.patterns:
            for path in _matches(pattern, paths):
                stated = split or _split_of(path, catalog)
                chosen.setdefault(path, Chosen(path, language, stated))
    wanted = {split_name(split) for split in settings.splits}
    if not wanted:
        return [file for file in chosen.values() if file.split not in catalog.skip_splits]
    files = [f for f in chosen.values() if f.split == UNSTATED or split_name(f.split) in wanted]
    has = {split_name(file.split) for file in chosen.values() if file.split}
    if has and (absent := wanted - has):
        raise SourceError(f"{catalog.repo} has no split {_list(absent)}. It has: {_list(has)}.")
    return files


def _choose_configs(
    configs: Sequence[Config],
    catalog: Catalog,
    named: Sequence[str],
    settings: SourceSettings,
    from_card: bool,
) -> Sequence[Config]:
    by_name = {config.name: config for config in configs}
    repo = catalog.repo
    if absent := set(named) - by_name.keys():
        has = f"config {_list(absent)}. It has: {_list(by_name)}"
        raise SourceError(f"{repo} has no {has if from_card else f'folder {_list(absent)}'}.")
    if named:
        return [by_name[name] for name in named]
    if catalog.config in by_name:
        return [by_name[catalog.config]]
    offered = [config for config in configs if config.name not in catalog.skip_configs]
    spoken = {c.name: language for c in offered if (language := _language_of(c.name))}
    default = [config for config in offered if config.is_default or len(offered) == 1][:1]
    if settings.languages and spoken:
        picked = []
        for wanted in settings.languages:
            fitting = [by_name[name] for name in spoken if covers(wanted, spoken[name])]
            if not fitting:
                has = _list(spoken.values())
                raise SourceError(f"{repo} has no language '{wanted}'. It has: {has}.")
            picked += fitting
        return picked
    # A catalog is too large to take whole by accident, and its default is one language of many.
    if default and not (catalog.curated and len(spoken) > 1):
        return default
    if not from_card and not catalog.curated:
        return offered
    if spoken:
        has = _list(spoken.values())
        raise SourceError(f"Choose among the languages of {repo} with --language: {has}.")
    raise SourceError(f"Choose a config, as in hf:{repo}:NAME. There are: {_list(by_name)}.")


def _folders_as_configs(
    paths: Sequence[str], named: Sequence[str], card: SourceCard, curated: bool
) -> list[Config]:
    """Without configs on the card: the folders that the user named, or those of languages."""
    stated = {to_bcp47(language) for language in card.languages}

    def is_config(folder: str) -> bool:
        name = folder.rpartition("/")[2]
        if named:
            return name in named or folder in named
        language = _language_of(name)
        # `ben` and `sam` are language codes too, but more often a speaker.
        return bool(language) and (curated or len(name) != 3 or language in stated)

    folders: dict[str, list[tuple[str, str]]] = defaultdict(list)
    owners = {_first_folder(parent, is_config) for parent in set(map(posixpath.dirname, paths))}
    for folder in sorted(filter(None, owners)):
        name = folder if folder in named else folder.rpartition("/")[2]
        folders[name].append((UNSTATED, f"{glob.escape(folder)}/**"))
    # Beside `db` and `df`, a folder `de` is not German.
    if not named and (not folders or (None in owners and not curated)):
        return [Config("default", [(UNSTATED, "**")], is_default=True)]
    return [Config(name, patterns) for name, patterns in folders.items()]


def _first_folder(path: str, fits: Callable[[str], bool]) -> str | None:
    return next(filter(fits, accumulate(path.split("/"), "{}/{}".format)), None)


def _matches(pattern: str, paths: Sequence[str]) -> Iterator[str]:
    """As `datasets` matches, in time that follows the number of matches."""
    start = re.split(r"[*?\[]", pattern)[0]
    first = bisect_left(paths, start)
    if start == pattern:
        return filter(pattern.__eq__, paths[first : first + 1])
    near = takewhile(
        lambda p: p.startswith(start), map(paths.__getitem__, range(first, len(paths)))
    )
    return filter(re.compile(glob_translate(pattern)).match, near)


def _split_of(path: str, catalog: Catalog) -> str:
    return next((split for split in catalog.skip_splits if f"/{split}" in path), split_in(path))


@cache
def _language_of(name: str) -> str | None:
    """The language that a config or a folder is named after, if it plainly is."""
    code = to_bcp47(name)
    language, _, rest = code.partition("-")
    is_tag = re.fullmatch(r"([A-Z][a-z]{3})?-?([A-Z]{2}|\d{3})?", rest)
    if language == UNKNOWN or name.lower() in _NOT_LANGUAGES or not is_tag:
        return None
    return code if language in Locale("en").languages else None


def _list(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    return ", ".join(distinct[:_MOST_NAMED]) + (", ..." if distinct[_MOST_NAMED:] else "")
