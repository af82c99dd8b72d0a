"""Turns an SQLite file into lines of JSON and back. Its pages could not be masked, since a value may span several."""

import errno
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

BUSY_SECONDS = 0.5


def dump(path: str, max_bytes: int) -> bytes:
    """Each line is a statement, and then its values."""
    content = bytearray()
    try:
        with closing(sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)) as database:
            database.execute("BEGIN")
            for statement in _statements(database):
                content += json.dumps(statement, default=lambda blob: {"bytes": blob.decode("latin-1")}).encode()
                content += b"\n"
                if len(content) > max_bytes:
                    raise OSError(errno.EFBIG, "The database is too large")
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error)) from error
    return bytes(content)


def load(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_ATTACH))
            database.execute("BEGIN")
            for statement, *values in map(json.loads, content.splitlines()):
                blobs = [each["bytes"].encode("latin-1") if isinstance(each, dict) else each for each in values]
                database.execute(statement, blobs)
            database.execute("COMMIT")
    except (sqlite3.Error, TypeError, LookupError, AttributeError) as error:
        raise OSError(errno.EIO, str(error)) from error


def _statements(database: sqlite3.Connection) -> Iterator[list[Any]]:
    parts = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
    # A virtual table makes and fills its own tables, which are named after it.
    inner = tuple(f"{name}_" for _, name, sql in parts if sql.upper().startswith("CREATE VIRTUAL"))
    for kind, name, sql in parts:
        if kind == "table" and not name.startswith(("sqlite_", *inner)):
            yield [sql]
            columns = [_quoted(row[1]) for row in database.execute(f"PRAGMA table_info({_quoted(name)})")]
            insert = f"INSERT INTO {_quoted(name)} ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})"
            for row in database.execute(f"SELECT {','.join(columns)} FROM {_quoted(name)}"):
                yield [insert, *row]
    yield from ([sql] for kind, _, sql in parts if kind != "table")
    for setting in ("user_version", "application_id"):
        yield [f"PRAGMA {setting} = {database.execute(f'PRAGMA {setting}').fetchone()[0]}"]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
