"""Refuses SQL that does more than read the log, by its syntax tree. The database's own settings are the second line."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from wakeline.contracts.base import Refused

TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
# These read settings, which hold this machine's paths; plan SQL that the guard has not seen; or leave state behind.
FORBIDDEN_FUNCTIONS = {"current_setting", "getenv", "getvariable", "json_serialize_plan", "setseed", "write_log"}
QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
SYSTEM_PREFIXES = ("duckdb_", "pg_", "pragma_", "sqlite_")
ONLY_SELECT = "only a SELECT can be run: the views are read-only"


def check(cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
    if "\0" in sql:
        raise Refused("invalid", "the SQL holds a NUL character")
    tree = json.loads(cursor.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    if tree["error"]:
        raise Refused("invalid", tree["error_message"] if tree["error_type"] == "parser" else ONLY_SELECT)
    if (count := len(tree["statements"])) != 1:
        raise Refused("invalid", f"give one SQL statement, and not {count}")
    for node in _nodes(tree):
        if objection := _objection(node):
            raise Refused("invalid", objection)


def _objection(node: dict[str, Any]) -> str | None:
    match node:
        case {"type": str(kind)} if kind.endswith("_NODE") and kind not in QUERY_NODES:
            return ONLY_SELECT
        case {"type": "TABLE_FUNCTION", "function": {"function_name": name}} if name.lower() not in TABLE_FUNCTIONS:
            return f"{name}() is not allowed; the table functions are {', '.join(TABLE_FUNCTIONS)}"
        case {"function_name": str(name)} if name.lower() in FORBIDDEN_FUNCTIONS or _is_system(name):
            return f"{name}() is not allowed: a query reads only the log"
        case {"type": "BASE_TABLE", "table_name": name} if _is_system(name):
            return f"{name} is not allowed; SHOW TABLES and DESCRIBE give the views and their columns"
        case {"type": "SHOW_REF", "table_name": name} if name.strip('"').lower() not in ("", "tables"):
            return "the only SHOW is SHOW TABLES; DESCRIBE gives a view's columns"
    return None


def _is_system(name: str) -> bool:
    return name.lower().startswith(SYSTEM_PREFIXES)


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    unseen = [tree]
    while unseen:
        part = unseen.pop()
        if isinstance(part, dict):
            yield part
            unseen.extend(part.values())
        elif isinstance(part, list):
            unseen.extend(part)
