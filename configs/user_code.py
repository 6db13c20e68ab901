"""The user's own functions, named as py:MODULE:FUNCTION."""

import ast
import hashlib
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from configs.errors import SpeechwashError

_loaded: dict[str, bytes] = {}  # The text that each module had when this process ran it.


class UserCodeError(SpeechwashError):
    """A function of the user's cannot be loaded, or has failed."""


@dataclass(frozen=True)
class UserFunction:
    """It carries its module's text, so that every worker runs the same code."""

    name: str
    folder: str  # The working folder where it was named.
    file: str = ""  # This and `text` are empty for a module that is not a Python file.
    text: bytes = b""

    @classmethod
    def find(cls, name: str) -> "UserFunction":
        """Read the module without running it."""
        parts = name.split(":")
        if len(parts) != 3 or parts[0] != "py" or not all(parts):
            raise UserCodeError(f"Write '{name}' as py:MODULE:FUNCTION.")
        module, folder = parts[1], str(Path.cwd())
        if re.search(r"^\.|[/\\]|\.py$", module):
            raise UserCodeError(
                f"In '{name}', name the module as for import, without its folder or .py."
            )
        _add_to_path(folder)
        importlib.invalidate_caches()
        try:
            file = _file_of(module)
        except Exception as error:  # Finding a submodule runs its package.
            raise UserCodeError(f"Cannot import {module} for {name}: {error}.") from error
        if not file.endswith(".py"):
            return cls(name, folder)
        return cls(name, folder, file, Path(file).read_bytes())

    def load(self) -> Callable[..., Any]:
        _, module, attribute = self.name.split(":")
        _add_to_path(self.folder)
        try:
            # A cluster's worker outlives a run, and may hold the module as it was before an edit.
            is_stale = _loaded.get(module, self.text) != self.text
            if self.text and (is_stale or module not in sys.modules):
                self._execute(module)
            function = getattr(importlib.import_module(module), attribute, None)
        except (Exception, SystemExit) as error:
            raise UserCodeError(
                f"Cannot import {module} for {self.name}: {self.explain(error)}"
            ) from error
        _loaded[module] = self.text
        if not callable(function):
            raise UserCodeError(f"{module} has no function '{attribute}'.")
        return function

    def explain(self, error: BaseException) -> str:
        """The error in one line, with the last place in the user's file that it passed."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self.file]
        place = f" ({Path(self.file).name}, line {lines[-1]})" if lines else ""
        return f"{type(error).__name__}: {error}".removesuffix(": ") + place

    def code_digest(self) -> str:
        """Of the module's code, without its comments and the functions that this one never uses."""
        try:
            statements = ast.parse(self.text).body
        except (SyntaxError, ValueError):  # `load` reports it.
            statements = []
        used = {node for node in statements if not isinstance(node, ast.FunctionDef)}
        names = {self.name.rpartition(":")[2]}
        while True:
            names |= {n.id for node in used for n in ast.walk(node) if isinstance(n, ast.Name)}
            # A decorator may register a function, which is then used without being named.
            reached = {
                node
                for node in statements
                if isinstance(node, ast.FunctionDef) and (node.name in names or node.decorator_list)
            }
            if reached <= used:
                code = "\n".join(ast.unparse(node) for node in statements if node in used)
                return hashlib.sha256(ascii(code).encode()).hexdigest()[:12]
            used |= reached

    def _execute(self, name: str) -> None:
        spec = importlib.util.spec_from_file_location(name, self.file)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(self.text, self.file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        package, _, child = name.rpartition(".")
        if package in sys.modules:  # As `import` does.
            setattr(sys.modules[package], child, module)


def _file_of(module: str) -> str:
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None) or ""
    spec = importlib.util.find_spec(module)
    if spec is None:
        raise ImportError(f"there is no {module.replace('.', '/')}.py here or on PYTHONPATH")
    return spec.origin or ""


def _add_to_path(folder: str) -> None:
    """Last, so that the user's own flows/ or configs/ cannot shadow ours."""
    if folder not in sys.path:
        sys.path.append(folder)
