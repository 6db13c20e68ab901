"""A user's condition, in SQL. It may compare the columns of one row, and do nothing else.

DuckDB parses it, each node is checked against a list, and what runs is printed from that tree.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from catalogs.selection.errors import SelectionError

_NODES = {
    "BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION",
    "OPERATOR", "TYPE",
}  # fmt: skip
_SIGNS = {"+", "-", "*", "/", "//", "%", "~~", "!~~", "~~*", "!~~*"}  # `~~` is LIKE.
FUNCTIONS = (
    "abs", "contains", "ends_with", "greatest", "least", "length", "lower", "regexp_matches",
    "round", "starts_with", "trim", "upper",
)  # fmt: skip
_NULL_TESTS = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_COALESCE"}
_SWITCHED_OFF = (
    "autoinstall_known_extensions",
    "autoload_known_extensions",
    "enable_external_access",
    "enable_progress_bar",
    "python_enable_replacements",
)
_START = "SELECT 1 WHERE "
_EXAMPLE = "A condition reads like: mos_after > 4 and language in ('nl', 'it')"

Node = dict[str, Any]


@dataclass(frozen=True)
class Condition:
    sql: str
    columns: frozenset[str]  # In lower case, since SQL ignores it.
    tested_for_null: frozenset[str]  # Those of them whose missing values it deals with.

    def __str__(self) -> str:
        return self.sql[1:-1] if self.sql.startswith("(") else self.sql


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    """A database in memory that can reach no file, network, extension or Python variable."""
    database = duckdb.connect(config=config)
    for setting in _SWITCHED_OFF:
        database.execute(f"SET {setting} = false")
    database.execute("SET lock_configuration = true")
    return database


def parse_conditions(text: str) -> list[Condition]:
    """The parts of `text` that `and` joins."""
    if not text.strip():
        return []
    with connect(threads=1) as database:

        def call(function: str, argument: str) -> str:
            return database.execute(f"SELECT {function}({quoted(argument)})").fetchall()[0][0]

        def printed(node: Node) -> str:
            bare = json.loads(call("json_serialize_sql", f"{_START}1"))
            bare["statements"][0]["node"]["where_clause"] = node
            return call("json_deserialize_sql", json.dumps(bare)).removeprefix(_START)

        try:
            serialised = call("json_serialize_sql", _START + text)
            tree = json.loads(serialised)
            if tree["error"]:
                raise _unreadable(text, tree["error_message"])
            root = tree["statements"][0]["node"].get("where_clause")
            if not root or call("json_deserialize_sql", serialised) != _START + printed(root):
                raise _unreadable(text, "it holds more than a condition")
            for node in _nodes(root):
                _check(node, text)
            return [Condition(printed(part), *_columns(part)) for part in _joined_by_and(root)]
        except (duckdb.Error, RecursionError, UnicodeError) as error:
            raise _unreadable(text, str(error)) from None


def quoted(text: str) -> str:
    """As text in SQL. Binding a parameter would import pandas."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict) and "class" in value:
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _nodes(child)


def _check(node: Node, text: str) -> None:
    if node["class"] not in _NODES or len(node.get("column_names", ())) > 1:
        raise _unreadable(text, "it may only compare a clip's own columns")
    if node["class"] == "FUNCTION":
        name = ".".join(node["qualified_name"]["path"]).lower()
        if name not in _SIGNS and name not in FUNCTIONS:
            raise _unreadable(text, f"{name} is not among the functions {', '.join(FUNCTIONS)}")


def _joined_by_and(node: Node) -> list[Node]:
    if node["type"] != "CONJUNCTION_AND":
        return [node]
    return [part for child in node["children"] for part in _joined_by_and(child)]


def _columns(root: Node) -> tuple[frozenset[str], frozenset[str]]:
    def named(value: Any) -> frozenset[str]:
        found = (node for node in _nodes(value) if node["class"] == "COLUMN_REF")
        return frozenset(node["column_names"][0].lower() for node in found)

    return named(root), named([node for node in _nodes(root) if node["type"] in _NULL_TESTS])


def _unreadable(text: str, cause: str) -> SelectionError:
    cause = cause.partition("\n")[0].rstrip(".")
    return SelectionError(f"Cannot use the condition {text!r}: {cause}. {_EXAMPLE}")
