"""The database on SQLite, by extending `eventsourcing`'s SQLite application recorder."""

import fcntl
import os
import sqlite3
import threading
import uuid
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteCursor,
    SQLiteDatastore,
)

from wakeline.contracts.base import Refused
from wakeline.event_store.database import Database, Transaction
from wakeline.event_store.tables import FORMAT, check_format, create_statements

FILE_NAME = "events.sqlite"
MOVED = "moved-to-postgresql"
"""A file beside a store that has moved. Appending to what was left would fork the log."""
IDENTITY = "identity"
"""An empty file beside the store. No copy of a file keeps its change time, so that time identifies this copy."""
BACKUP_MARK = 0x574B4C42
"""The `application_id` of a backup until it is served, since it may have been put beside the old `IDENTITY`."""


class SqliteDatabase(Database, SQLiteApplicationRecorder):
    """With `alone`, no other process may have it open."""

    is_shared = False

    def __init__(self, folder: Path, *, alone: bool = False) -> None:
        self.database_id = str(uuid.uuid4())
        self._folder = folder
        with _failing_as(f"cannot open the store in {folder}"), ExitStack() as opened:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            opened.enter_context(_locked(folder, alone=alone))
            if (folder / MOVED).exists():
                raise Refused("setup", f"the store in {folder} has moved to PostgreSQL; set WAKELINE_STORE_URL")
            super().__init__(_Datastore((folder / FILE_NAME).absolute().as_uri()))
            opened.callback(self.datastore.close)
            with self.datastore.transaction(commit=False) as cursor:
                cursor.execute("PRAGMA user_version")
                (found,) = cursor.fetchone()
                cursor.execute("SELECT 1 FROM sqlite_master WHERE name = 'blob_names'")
                has_names = bool(cursor.fetchall())
            check_format(found, folder)
            if found < FORMAT or not has_names:
                self.create_table()
            self._opened = opened.pop_all()

    def construct_create_table_statements(self) -> list[str]:
        ours = create_statements(integer="INTEGER", binary="BLOB")
        return [*super().construct_create_table_statements(), *ours, f"PRAGMA user_version = {FORMAT}"]

    def close(self) -> None:
        self._opened.close()

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[Transaction]:
        failure = "the store cannot write" if commit else "the store cannot read"
        with _failing_as(failure), self.datastore.transaction(commit=commit) as cursor:
            yield Transaction(self, _Cursor(cursor))

    def read_log_id(self) -> str:
        identity = self._folder / IDENTITY
        with self.transaction(commit=True) as log:
            if log.cursor.execute("PRAGMA application_id")[0][0] == BACKUP_MARK or not identity.exists():
                identity.touch()
                log.cursor.execute("PRAGMA application_id = 0")
            return f"{identity.stat().st_ctime_ns:x}"

    def scrub(self) -> None:
        """The write-ahead log keeps earlier versions of pages, with whatever was erased from them."""
        with self.datastore.get_connection(commit=True) as connection, connection.cursor() as cursor:
            if cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Refused("conflict", "something is reading the store's files: stop it, and run this again")

    def copy_to(self, path: Path) -> None:
        """SQLite's own backup, in one step: it sees one moment of the log, and holds up no writer."""
        with self.datastore.transaction(commit=False) as cursor, closing(sqlite3.connect(path)) as copy:
            cursor.sqlite_cursor.connection.backup(copy)
            copy.execute(f"PRAGMA application_id = {BACKUP_MARK}")

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int] | None:
        return self._insert_events(kwargs["cursor"].cursor, stored_events)


class _Datastore(SQLiteDatastore):
    def __init__(self, uri: str) -> None:
        super().__init__(uri, originator_id_type="text")
        self.pool = _Pool(db_name=uri)
        self._thread = threading.local()

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[SQLiteCursor]:
        """Joins the transaction that this thread has open, if there is one."""
        if connection := getattr(self._thread, "connection", None):
            with closing(connection.cursor()) as joined:
                joined.row_factory = sqlite3.Row  # The recorder reads columns by name.
                yield SQLiteCursor(joined)
            return
        with super().transaction(commit=commit) as cursor:
            self._thread.connection = cursor.sqlite_cursor.connection
            try:
                yield cursor
            finally:
                self._thread.connection = None


class _Pool(SQLiteConnectionPool):
    def _create_connection(self) -> SQLiteConnection:
        """The library's own connections keep only one prepared statement, and an append runs ten."""
        connection = sqlite3.connect(self.db_name, uri=True, check_same_thread=False, isolation_level=None)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        # Always, and not only in a purge: pages that SQLite splits leave copies of their rows behind.
        connection.execute("PRAGMA secure_delete = ON")
        return SQLiteConnection(connection, max_age=None)


@dataclass(frozen=True)
class _Cursor:
    cursor: SQLiteCursor
    seq_column = "rowid"

    def execute(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        return self.cursor.sqlite_cursor.execute(query, values).fetchall()

    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        self.cursor.executemany(query, rows)

    def stream(self, query: str, values: Sequence[object]) -> Generator[Any]:
        self.cursor.execute(query, values)
        yield from iter(self.cursor.fetchone, None)

    def ends_transaction(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.Error)


@contextmanager
def _locked(folder: Path, *, alone: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("conflict", f"the store in {folder} is {'in use' if alone else 'being moved'}") from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    try:
        yield
    except (PersistenceError, sqlite3.Error, OSError) as error:
        raise Refused("storage", f"{failure}: {error}") from error
