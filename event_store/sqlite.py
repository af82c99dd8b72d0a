"""The log in SQLite: `eventsourcing`'s recorder, and our index, leases and blobs in the same transactions."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteCursor, SQLiteDatastore

from wakeline.contracts.base import Refused
from wakeline.contracts.store import MAX_APPEND_BYTES, Lease, ReadEvents
from wakeline.event_store import blobs
from wakeline.event_store.record import Record

FORMAT = 1
FILE_NAME = "events.sqlite"

# The recorder's notification id (the rowid) is an event's `seq`.
_TABLES = (
    """CREATE TABLE IF NOT EXISTS event_index (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, session_id TEXT NOT NULL, type TEXT NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS by_session ON event_index (session_id, seq)",
    "CREATE INDEX IF NOT EXISTS by_type ON event_index (type, seq)",
    "CREATE TABLE IF NOT EXISTS leases (name TEXT PRIMARY KEY, epoch INTEGER NOT NULL, worker TEXT NOT NULL)",
    *blobs.TABLES,
    f"PRAGMA user_version = {FORMAT}",
)


class SqliteLog(SQLiteApplicationRecorder):
    """Synchronous, like the library: call it off the event loop."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        super().__init__(SQLiteDatastore((folder / FILE_NAME).absolute().as_uri(), originator_id_type="text"))
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("PRAGMA user_version")
            (found,) = cursor.fetchone()
        if found > FORMAT:
            raise Refused("storage", f"the store in {folder} has format {found}; upgrade Wakeline to open it")
        if found < FORMAT:
            self.create_table()

    def construct_create_table_statements(self) -> list[str]:
        return [*super().construct_create_table_statements(), *_TABLES]

    def close(self) -> None:
        self.datastore.close()

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator["Transaction"]:
        with self.datastore.transaction(commit=commit) as cursor:
            if commit:
                # Always, and not only in a purge: pages that SQLite splits leave copies of their rows behind.
                cursor.execute("PRAGMA secure_delete = ON")
            yield Transaction(self, cursor)

    def forget_old_pages(self) -> None:
        """The write-ahead log keeps earlier versions of pages, with whatever was erased from them."""
        with self.datastore.get_connection(commit=True) as connection, connection.cursor() as cursor:
            if cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Refused("conflict", "something is reading the store's files: stop it, and purge again")

    def records_after(self, seq: int, limit: int) -> list[Record]:
        return [Record.unpack(found.id, found.state) for found in self.select_notifications(seq + 1, limit)]

    def page(self, request: ReadEvents) -> bytes:
        """A `Page`, as JSON. Envelopes are stored as JSON, so they need no parsing on their way out."""
        with self.datastore.transaction(commit=False) as cursor:
            head = self._max_notification_id(cursor) or 0
            cursor.execute(*_select(request, head))
            bodies: list[bytes] = []
            size = 0
            while (row := cursor.fetchone()) and len(bodies) < request.limit:
                body = Record.body_of(*row)
                size += len(body)
                if size > MAX_APPEND_BYTES and bodies:
                    break
                bodies.append(body)
        return b'{"envelopes":[%b],"head":%d,"more":%b}' % (b",".join(bodies), head, b"true" if row else b"false")


def _select(request: ReadEvents, head: int) -> tuple[str, list[str | int]]:
    conditions = ["seq > ?", "seq <= ?"]
    values: list[str | int] = [request.after, head if request.until is None else request.until]
    if request.session_id is not None:
        conditions.append("session_id = ?")
        values.append(request.session_id)
    if request.types:
        conditions.append(f"type IN ({', '.join('?' * len(request.types))})")
        values.extend(request.types)
    order = "DESC" if request.newest_first else "ASC"
    chosen = f"SELECT seq FROM event_index WHERE {' AND '.join(conditions)} ORDER BY seq {order} LIMIT ?"
    return f"SELECT rowid, state FROM stored_events WHERE rowid IN ({chosen}) ORDER BY rowid {order}", [
        *values,
        request.limit + 1,
    ]


class Row(NamedTuple):
    """An event as the tables have it, whether or not they agree."""

    seq: int
    state: bytes
    filed: tuple[str, int, str]
    indexed: tuple[str, str, str]


class Transaction:
    """A `Ledger`, and what verifying and purging need besides."""

    def __init__(self, log: SqliteLog, cursor: SQLiteCursor) -> None:
        self.began = datetime.now(UTC)
        self.blobs = blobs.Blobs(cursor)
        self.written: list[Record] = []
        self._log = log
        self._cursor = cursor

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        count = len(self.written)
        self._cursor.execute("SAVEPOINT write")
        try:
            yield
        except sqlite3.Error:
            raise  # SQLite may have ended the whole transaction, and the savepoint with it.
        except Exception:
            self._cursor.execute("ROLLBACK TO write")
            del self.written[count:]
            raise
        self._cursor.execute("RELEASE write")

    def last(self) -> Record | None:
        if self.written:
            return self.written[-1]
        self._cursor.execute("SELECT rowid, state FROM stored_events ORDER BY rowid DESC LIMIT 1")
        row = self._cursor.fetchone()
        return Record.unpack(*row) if row else None

    def last_in_session(self, session_id: str) -> int:
        return self._number("SELECT max(seq) FROM event_index WHERE session_id = ?", session_id) or 0

    def seq_of(self, event_id: str) -> int | None:
        return self._number("SELECT max(seq) FROM event_index WHERE id = ?", event_id)

    def stream_version(self, stream: str) -> int:
        return self._number("SELECT max(originator_version) FROM stored_events WHERE originator_id = ?", stream) or 0

    def lease(self, name: str) -> Lease | None:
        self._cursor.execute("SELECT name, epoch, worker FROM leases WHERE name = ?", (name,))
        row = self._cursor.fetchone()
        return Lease(**row) if row else None

    def write(self, records: Sequence[Record], leases: Sequence[Lease]) -> None:
        envelopes = [record.envelope for record in records]
        stored = [
            StoredEvent(envelope.stream, envelope.stream_version, envelope.type, record.pack())
            for envelope, record in zip(envelopes, records, strict=True)
        ]
        self._log._insert_events(self._cursor, stored)
        self._cursor.executemany(
            "INSERT INTO event_index VALUES (?, ?, ?, ?)",
            [(envelope.seq, envelope.id, envelope.session_id, envelope.type) for envelope in envelopes],
        )
        self._cursor.executemany(
            "INSERT OR REPLACE INTO leases VALUES (?, ?, ?)",
            [(lease.name, lease.epoch, lease.worker) for lease in leases],
        )
        self.written += records

    def rows(self, wire: str | None = None) -> Iterator[Row]:
        query = f"""SELECT e.rowid, state, originator_id, originator_version, topic, id, session_id, type
            FROM stored_events e LEFT JOIN event_index ON seq = e.rowid
            WHERE e.rowid > ? {"AND type = ?" if wire else ""} ORDER BY e.rowid LIMIT 1000"""
        after = 0
        while True:
            self._cursor.execute(query, (after, wire) if wire else (after,))
            if not (rows := self._cursor.fetchall()):
                return
            yield from (Row(row[0], row[1], row[2:5], row[5:8]) for row in rows)
            after = rows[-1][0]

    def records(self) -> Iterator[Record]:
        return (Record.unpack(row.seq, row.state) for row in self.rows())

    def last_indexed(self) -> int:
        return self._number("SELECT max(seq) FROM event_index") or 0

    def overwrite(self, record: Record) -> None:
        self._cursor.execute("UPDATE stored_events SET state = ? WHERE rowid = ?", (record.pack(), record.envelope.seq))

    def _number(self, query: str, *values: str) -> int | None:
        self._cursor.execute(query, values)
        number: int | None = self._cursor.fetchone()[0]
        return number
