"""The log in SQLite: `eventsourcing`'s recorder, and our index, leases and blobs in the same transactions."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteCursor, SQLiteDatastore

from wakeline.contracts.base import Refused
from wakeline.contracts.store import MAX_APPEND_BYTES, Chunk, GetChunk, Lease, Page, PutChunk, ReadEvents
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
    """CREATE TABLE IF NOT EXISTS blob_chunks (
        digest TEXT, position INTEGER, count INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (digest, position))""",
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
    def writing(self) -> Iterator["SqliteLedger"]:
        with self.datastore.transaction(commit=True) as cursor:
            yield SqliteLedger(self, cursor)

    def records_after(self, seq: int, limit: int) -> list[Record]:
        return [Record.unpack(found.state) for found in self.select_notifications(seq + 1, limit)]

    def page(self, request: ReadEvents) -> Page:
        with self.datastore.transaction(commit=False) as cursor:
            head = self._max_notification_id(cursor) or 0
            cursor.execute(*_select(request, head))
            records: list[Record] = []
            size = 0
            while (row := cursor.fetchone()) and len(records) < request.limit:
                record = Record.unpack(row["state"])
                size += len(record.body)
                if size > MAX_APPEND_BYTES and records:
                    break
                records.append(record)
        return Page(envelopes=tuple(record.envelope for record in records), head=head, more=row is not None)

    def chunk(self, request: GetChunk) -> Chunk:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute(
                "SELECT content, count FROM blob_chunks WHERE digest = ? AND position = ?",
                (request.digest, request.index),
            )
            row = cursor.fetchone()
        if row is None:
            raise Refused("not_found", f"the store has no blob {request.digest[:12]}")
        return Chunk(content=zlib.decompress(row["content"]), count=row["count"])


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
    return f"SELECT state FROM stored_events WHERE rowid IN ({chosen}) ORDER BY rowid {order}", [
        *values,
        request.limit + 1,
    ]


class SqliteLedger:
    def __init__(self, log: SqliteLog, cursor: SQLiteCursor) -> None:
        self._log = log
        self._cursor = cursor
        self._last: Record | None = None

    def last(self) -> Record | None:
        if self._last is None:
            self._cursor.execute("SELECT state FROM stored_events ORDER BY rowid DESC LIMIT 1")
            row = self._cursor.fetchone()
            self._last = Record.unpack(row["state"]) if row else None
        return self._last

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
        self._last = records[-1]

    def put_chunk(self, request: PutChunk) -> None:
        self._cursor.execute(
            "INSERT OR IGNORE INTO blob_chunks VALUES (?, ?, ?, ?)",
            (request.digest, request.index, request.chunk.count, zlib.compress(request.chunk.content)),
        )

    def _number(self, query: str, value: str) -> int | None:
        self._cursor.execute(query, (value,))
        number: int | None = self._cursor.fetchone()[0]
        return number
