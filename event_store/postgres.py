"""The database on PostgreSQL, by extending `eventsourcing`'s recorder. Stores that share one write in turn."""

import re
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, RowMaker, dict_row, tuple_row

from wakeline.contracts.base import Refused
from wakeline.event_store.bus import NOT_NOW
from wakeline.event_store.database import Database, Transaction
from wakeline.event_store.tables import BLOB_NAMES, FORMAT, check_format, create_statements

SCHEMA = "wakeline"
CONNECT_SECONDS = 3
FROZEN_SECONDS = 20
"""PostgreSQL ends a write that is silent for this long, so that a store that hangs cannot hold up the others."""
_DEFAULTS = {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_BEGIN_WRITE = f"""{_BEGIN}; SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s';
    LOCK TABLE stored_events IN EXCLUSIVE MODE"""
"""The lock comes before any read, so that an append's checks see all that other stores have committed."""
_TABLES = (
    *create_statements(integer="BIGINT", binary="BYTEA"),
    "CREATE TABLE about (format BIGINT NOT NULL, log_id TEXT NOT NULL)",
    # The planner's statistics hold sample values, where no purge would reach them.
    "ALTER TABLE stored_events ALTER state SET STATISTICS 0",
    "ALTER TABLE blob_chunks ALTER content SET STATISTICS 0",
)


class PostgresDatabase(Database, PostgresApplicationRecorder):
    """While the server is away, its refusals have the code `NOT_NOW`."""

    datastore: "_Datastore"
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
        with self._failing_as(failure), self.datastore.begin(_BEGIN_WRITE if commit else _BEGIN_READ) as cursor:
            yield Transaction(self, cursor)

    def read_log_id(self) -> str:
        """A dump holds neither the server's id nor those of its databases and tables."""
        query = """SELECT left(md5(concat_ws(' ', log_id, system_identifier, pg_database.oid, about.tableoid)), 16)
            FROM about, pg_control_system(), pg_database WHERE datname = current_database()"""
        with self.transaction(commit=False) as log:
            return str(log.cursor.execute(query)[0][0])

    def scrub(self) -> None:
        """An update leaves the old row in the table's file, and a plain vacuum does not overwrite it."""
        with self._failing_as("the store cannot vacuum"), self.datastore.get_connection() as connection:
            connection.execute("VACUUM FULL stored_events, blob_chunks")

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        cursor: _Cursor = kwargs["cursor"]
        # A sequence is not rolled back, and skips numbers after a crash. Ours must have no gaps.
        cursor.execute("SELECT setval('stored_events_notification_id_seq', ?, false)", (kwargs["first_seq"],))
        self._insert_stored_events(cursor.connection.cursor(), stored_events)

    def _lock_table(self, curs: psycopg.Cursor[DictRow]) -> None:
        """`transaction` has taken the lock."""

    def _notify_channel(self, curs: psycopg.Cursor[DictRow]) -> None:
        """Nothing listens: events are announced on NATS."""

    def _prepare(self) -> str:
        with self.datastore.begin(_BEGIN) as cursor:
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
        self.pool.kwargs = {**settings, "row_factory": _recorder_row, "cursor_factory": _BinaryCursor}
        # After this long the pool stops backing off, and connects when it is next asked to.
        self.pool.reconnect_timeout = 1
        self._thread = threading.local()

    @contextmanager
    def begin(self, statement: str) -> Iterator["_Cursor"]:
        with super().get_connection() as connection:
            # Leaving the block with an exception rolls it back.
            connection.cursor().execute(statement, prepare=False, binary=False)
            self._thread.connection = connection
            try:
                yield _Cursor(connection)
            finally:
                self._thread.connection = None
            connection.execute("COMMIT")

    @contextmanager
    def get_connection(self) -> Iterator[psycopg.Connection[DictRow]]:
        """Inside `begin`, gives that transaction's connection, whose psycopg errors the recorder does not retry."""
        joined = getattr(self._thread, "connection", None)
        with nullcontext(joined) if joined else super().get_connection() as connection:
            yield connection

    def after_connect_func(self) -> Callable[[psycopg.Connection[Any]], None]:
        return _configure


def _configure(connection: psycopg.Connection[Any]) -> None:
    connection.autocommit = True
    connection.execute(f"SET search_path = {SCHEMA}")
    # A plan that was made while the tables were small would scan them for ever.
    connection.execute("SET plan_cache_mode = force_custom_plan")


class _BinaryCursor(psycopg.Cursor[Any]):
    """For the recorder's queries. As text, events would travel in hexadecimal."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.format = psycopg.pq.Format.BINARY


def _recorder_row(cursor: psycopg.Cursor[Any]) -> RowMaker[DictRow]:
    """The recorder fails on a state that someone has set to NULL, and `verify` has to name that event."""
    as_dict = dict_row(cursor)

    def row(values: Sequence[Any]) -> DictRow:
        made = as_dict(values)
        return made | {"state": b""} if made.get("state", b"") is None else made

    return row


class _Cursor:
    seq_column = "notification_id"

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self._cursor = connection.cursor(row_factory=tuple_row, binary=True)

    def execute(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        self._cursor.execute(_marked(query), values or None)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.execute(query, row)

    def stream(self, query: str, values: Sequence[object]) -> Generator[Any]:
        with self.connection.cursor("page", row_factory=tuple_row, binary=True) as cursor:
            cursor.execute(_marked(query), values)
            while rows := cursor.fetchmany(100):
                yield from rows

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
