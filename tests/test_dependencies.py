"""What pyproject.toml declares is what the source imports."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = SETTINGS["tool"]["importlinter"]["root_packages"]
FOR_THEIR_FILES = {"silero-vad", "speechmos", "tzdata"}
PART_OF_TORCH = {"triton"}


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def imported():
    """For each module of others, the distributions that provide it."""
    graph = grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)
    modules = {name.partition(".")[0] for name in graph.modules}
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            modules.update(re.findall(r'import_(?:extra|module)\("(\w+)', path.read_text()))
    providers = packages_distributions()
    return {
        module: names(providers.get(module, [module]))
        for module in modules - {*PACKAGES, *sys.stdlib_module_names, *PART_OF_TORCH}
    }


def test_every_import_is_declared_and_every_base_dependency_is_used():
    project, used = SETTINGS["project"], imported()
    base = names(project["dependencies"])
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    declared = base.union(*map(names, extras))
    assert [module for module, providers in used.items() if not providers & declared] == []
    assert base.difference(FOR_THEIR_FILES, *used.values()) == set()
