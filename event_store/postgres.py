"""The log in PostgreSQL, on `eventsourcing`'s recorder. Any number of stores may share it: they write in turn."""

import re
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.postgres import PostgresAggregateRecorder, PostgresApplicationRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row, tuple_row

from wakeline.contracts.base import Refused
from wakeline.event_store.bus import NOT_NOW
from wakeline.event_store.record import Record
from wakeline.event_store.transaction import BLOB_NAMES, FORMAT, Transaction, check_format, tables

SCHEMA = "wakeline"
CONNECT_SECONDS = 3
FROZEN_SECONDS = 20
"""PostgreSQL ends a write that is silent for this long, so that a store that hangs cannot hold up the others."""
_DEFAULTS = {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_TABLES = (
    *tables(integer="BIGINT", binary="BYTEA"),
    "CREATE TABLE about (format BIGINT NOT NULL, log_id TEXT NOT NULL)",
    # The planner's statistics hold sample values, where no purge would reach them.
    "ALTER TABLE stored_events ALTER state SET STATISTICS 0",
    "ALTER TABLE blob_chunks ALTER content SET STATISTICS 0",
)


class PostgresLog(PostgresApplicationRecorder):
    """A `Database`. While the server is away, its refusals have the code `NOT_NOW`."""

    is_shared = True

    def __init__(self, url: str) -> None:
        settings = _settings(url)
        self.datastore = _Datastore(settings)
        try:
            with self._failing_as("cannot open the store in PostgreSQL"):
                psycopg.connect(**settings).close()  # The pool would say only that it has timed out.
                super().__init__(self.datastore)
                self.database_id = self._prepare()
                self.datastore.register_type_adapters()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.datastore.close()

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[Transaction]:
        failure = "the store cannot write" if commit else "the store cannot read"
        with self._failing_as(failure), self._begin() as cursor:
            if commit:
                # The lock comes before any read, so that the rules see all that other stores have committed.
                cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'")
                cursor.execute("LOCK TABLE stored_events IN EXCLUSIVE MODE")
            else:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield Transaction(cursor)

    def read_log_id(self) -> str:
        """A dump holds neither the server's id nor those of its databases and tables."""
        query = """SELECT left(md5(concat_ws(' ', log_id, system_identifier, pg_database.oid, about.tableoid)), 16)
            FROM about, pg_control_system(), pg_database WHERE datname = current_database()"""
        with self.transaction(commit=False) as log:
            return str(log.cursor.execute(query)[0][0])

    def forget_erased(self) -> None:
        """An update leaves the old row in the table's file, and a plain vacuum does not overwrite it."""
        with self._failing_as("the store cannot vacuum"), self.datastore.get_connection() as connection:
            connection.execute("VACUUM FULL stored_events, blob_chunks")

    def records_after(self, seq: int, limit: int) -> list[Record]:
        # Not `select_notifications`, whose ten retries would hold a thread through an outage.
        query = "SELECT notification_id, state FROM stored_events WHERE notification_id > ? ORDER BY 1 LIMIT ?"
        with self._failing_as("the store cannot read"), self.datastore.get_connection() as connection:
            return [Record.unpack(*row) for row in _Cursor(self, connection).execute(query, (seq, limit))]

    def _prepare(self) -> str:
        with self._begin() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext(?))", (SCHEMA,))
            if not cursor.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (SCHEMA,)):
                cursor.execute(f"CREATE SCHEMA {SCHEMA}")
            if not cursor.execute("SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'about'", (SCHEMA,)):
                for statement in (*(each.as_string() for each in self.sql_create_statements), *_TABLES):
                    cursor.execute(statement)
                cursor.execute("INSERT INTO about VALUES (?, ?)", (FORMAT, str(uuid.uuid4())))
            if not cursor.execute(
                "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'blob_names'", (SCHEMA,)
            ):
                cursor.execute(BLOB_NAMES)
            ((found, log_id),) = cursor.execute("SELECT format, log_id FROM about")
        check_format(found, "PostgreSQL")
        return str(log_id)

    @contextmanager
    def _begin(self) -> Iterator["_Cursor"]:
        with self.datastore.get_connection() as connection:
            # Leaving the block with an exception rolls it back.
            connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            yield _Cursor(self, connection)
            connection.execute("COMMIT")

    @contextmanager
    def _failing_as(self, failure: str) -> Iterator[None]:
        try:
            yield
        except (PersistenceError, psycopg.Error) as error:
            cause = error.__cause__ if isinstance(error, PersistenceError) else error
            detail = f"{failure}: {str(error).strip().splitlines()[0]}"
            if not _is_outage(cause):
                raise Refused("storage", detail) from None
            self.datastore.pool.check()  # The idle connections are probably dead too.
            raise Refused(NOT_NOW, detail) from None


class _Datastore(PostgresDatastore):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(
            dbname="",
            host="",
            port="",
            user="",
            password="",
            schema=SCHEMA,
            originator_id_type="text",
            pool_size=2,
            max_overflow=6,
            connect_timeout=CONNECT_SECONDS,
        )
        # The library takes five settings, and a URL can hold many more, such as `sslmode`.
        self.pool.kwargs = {**settings, "row_factory": dict_row}
        # After this long the pool stops backing off, and connects when it is next asked to.
        self.pool.reconnect_timeout = 1

    def after_connect_func(self) -> Callable[[psycopg.Connection[Any]], None]:
        return _configure


def _configure(connection: psycopg.Connection[Any]) -> None:
    connection.autocommit = True
    connection.execute(f"SET search_path = {SCHEMA}")
    # A plan that was made while the tables were small would scan them for ever.
    connection.execute("SET plan_cache_mode = force_custom_plan")


class _Cursor:
    seq_column = "notification_id"

    def __init__(self, recorder: PostgresLog, connection: psycopg.Connection[Any]) -> None:
        self._recorder = recorder
        self._connection = connection
        self._cursor = connection.cursor(row_factory=tuple_row, binary=True)

    def execute(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        self._cursor.execute(_marked(query), values or None)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.execute(query, row)

    def stream(self, query: str, values: Sequence[object]) -> Generator[Any]:
        with self._connection.cursor("page", row_factory=tuple_row, binary=True) as cursor:
            cursor.execute(_marked(query), values)
            while rows := cursor.fetchmany(100):
                yield from rows

    def record(self, first_seq: int, events: Sequence[StoredEvent]) -> None:
        # A sequence is not rolled back, and skips numbers after a crash. Ours must have no gaps.
        self.execute("SELECT setval('stored_events_notification_id_seq', ?, false)", (first_seq,))
        # The subclass would take the lock that we hold, and notify listeners that we do not have.
        PostgresAggregateRecorder._insert_stored_events(self._recorder, self._connection.cursor(), events)

    def ends_transaction(self, error: Exception) -> bool:
        return _is_outage(error)


def _marked(query: str) -> str:
    return query.replace("?", "%s")


def _is_outage(error: BaseException | None) -> bool:
    """The server cannot be reached, has ended the connection, or has become a standby. Trying again may work."""
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    return error.sqlstate.startswith(("08", "57P", "25P03", "25006"))


def _settings(url: str) -> dict[str, Any]:
    """libpq quotes a URL that it cannot parse, and takes part of a password with `@` or `/` in it for the host."""
    if re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@]*", url.strip()):
        try:
            return {**_DEFAULTS, **conninfo_to_dict(url.strip()), "client_encoding": "UTF8"}
        except (psycopg.Error, UnicodeError):
            pass
    form = "postgresql://USER:PASSWORD@HOST/DATABASE, with any @, /, ? or % in the password percent-encoded"
    raise Refused("setup", f"WAKELINE_STORE_URL must look like {form}")
