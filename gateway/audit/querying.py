"""Checks a user's SQL, runs it within its limits, and gives the result as plain JSON values."""

import json
import re
import threading
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal

import duckdb
from pydantic_core import from_json, to_json

from wakeline.contracts.audit import MAX_RESULT_BYTES, Column, Query, QueryResult
from wakeline.contracts.base import Refused
from wakeline.gateway.audit.engine import MEMORY_BYTES, OUT_OF_TIME
from wakeline.gateway.audit.projection import Projection

DAMAGE = (duckdb.IOException, duckdb.FatalException, duckdb.SerializationException)
TIMESTAMP = re.compile(r"^(\d{4}-\d\d-\d\d) ([\d:.]+)(\+00)?$")
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
# These read settings, which hold this machine's paths; plan SQL that the guard has not seen; or leave state behind.
FORBIDDEN_FUNCTIONS = {"current_setting", "getenv", "getvariable", "json_serialize_plan", "setseed", "write_log"}
QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
SYSTEM_PREFIXES = ("duckdb_", "pg_", "pragma_", "sqlite_")
ONLY_SELECT = "only a SELECT can be run: the views are read-only"


def run(projection: Projection, query: Query) -> QueryResult:
    """Raises `Refused` when the query is at fault, and DuckDB's own error when the file is."""
    seq = projection.last_seq()
    with projection.cursor() as cursor:
        timer = threading.Timer(query.max_seconds, cursor.interrupt)
        timer.start()
        try:
            return _select(cursor, query, seq)
        except duckdb.InterruptException as error:
            raise Refused("limit", OUT_OF_TIME) from error
        except (duckdb.OutOfMemoryException, MemoryError) as error:
            raise Refused("limit", f"the query needs more than its {MEMORY_BYTES // 2**30} GiB of memory") from error
        except duckdb.Error as error:
            # A bad checksum has no exception class of its own.
            if isinstance(error, DAMAGE) or str(error).startswith("Corrupt database file"):
                raise
            raise Refused("invalid", " ".join(str(error).partition("\n\nLINE ")[0].split())[:1000]) from error
        except RecursionError as error:
            raise Refused("invalid", "the query or its result is nested too deeply") from error
        finally:
            timer.cancel()
            timer.join()


def _select(cursor: duckdb.DuckDBPyConnection, query: Query, seq: int) -> QueryResult:
    sql = query.sql.removeprefix("\ufeff")
    cursor.execute("BEGIN TRANSACTION READ ONLY")
    check(cursor, sql)
    described = cursor.execute("DESCRIBE FROM query(?)", [sql]).fetchall()
    columns = tuple(Column(name=name, type=kind) for name, kind, *_ in described)
    # DuckDB can write each of its types as JSON. Python has no equal for some, and needs pytz for others.
    cursor.execute(f"SELECT to_json(COLUMNS(*)) FROM query(?) LIMIT {query.max_rows + 1}", [sql])
    rows, truncated = _take(iter(cursor.fetchone, None), columns, query.max_rows)
    return QueryResult(columns=columns, rows=rows, truncated=truncated, seq=seq)


def _take(
    found: Iterator[tuple[str | None, ...]], columns: tuple[Column, ...], max_rows: int
) -> tuple[list[list[Any]], Literal["rows", "bytes"] | None]:
    rows: list[list[Any]] = []
    size = 0
    for cells in found:
        if len(rows) == max_rows:
            return rows, "rows"
        size += sum(len((cell or "null").encode()) + 1 for cell in cells) + 2
        if size > MAX_RESULT_BYTES:
            return rows, "bytes"
        rows.append([_value(cell, column) for cell, column in zip(cells, columns, strict=True)])
    return rows, None


def _value(cell: str | None, column: Column) -> Any:
    if cell is None:
        return None
    try:
        value = _DECODER.decode(cell)
        if isinstance(value, list | dict):
            # The API's parser has a depth limit, and the result is three levels more.
            from_json(to_json([[[value]]]))
    except ValueError as error:
        raise Refused(
            "invalid", f"a value of {column.name} is too deep or long for JSON; cast it to VARCHAR"
        ) from error
    if column.type.startswith("TIMESTAMP") and isinstance(value, str):
        return TIMESTAMP.sub(r"\1T\2Z", value)
    return value


def _number(text: str) -> float | str:
    """A number that a float would round stays text, so that no digit is lost."""
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else text


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=str)


def check(cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Refuses SQL that does more than read the log, by its syntax tree. DuckDB's own settings are a second defence."""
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
