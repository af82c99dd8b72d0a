"""The queries of the log, in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from eventsourcing.persistence import StoredEvent

from wakeline.contracts.base import Refused
from wakeline.contracts.store import MAX_APPEND_BYTES, Lease, ReadEvents
from wakeline.event_store.blobs import Blobs
from wakeline.event_store.cursor import Cursor
from wakeline.event_store.record import Record

FORMAT = 1
BLOB_NAMES = "CREATE TABLE IF NOT EXISTS blob_names (name TEXT PRIMARY KEY, digest TEXT NOT NULL)"
"""A store of 0.1.0 gets this table when it is opened."""


def tables(*, integer: str, binary: str) -> tuple[str, ...]:
    """What we keep beside the recorder's `stored_events`, given the database's names for two types."""
    return (
        f"""CREATE TABLE IF NOT EXISTS event_index (
        seq {integer} PRIMARY KEY, id TEXT NOT NULL UNIQUE, session_id TEXT NOT NULL, type TEXT NOT NULL)""",
        "CREATE INDEX IF NOT EXISTS by_session ON event_index (session_id, seq)",
        "CREATE INDEX IF NOT EXISTS by_type ON event_index (type, seq)",
        f"CREATE TABLE IF NOT EXISTS leases (name TEXT PRIMARY KEY, epoch {integer} NOT NULL, worker TEXT NOT NULL)",
        f"""CREATE TABLE IF NOT EXISTS blob_chunks (
        digest TEXT, position {integer}, count {integer} NOT NULL, content {binary} NOT NULL,
        PRIMARY KEY (digest, position))""",
        "CREATE TABLE IF NOT EXISTS purged_blobs (digest TEXT PRIMARY KEY, stand_in TEXT NOT NULL)",
        BLOB_NAMES,
    )


def check_format(found: int, place: object) -> None:
    if found > FORMAT:
        raise Refused("storage", f"the store in {place} has format {found}; upgrade Wakeline to open it")


class Row(NamedTuple):
    """An event as the tables have it, whether or not they agree."""

    seq: int
    state: bytes
    filed: tuple[str, int, str]
    indexed: tuple[str, str, str]


class Transaction:
    """A `Ledger`, and what reading, verifying and purging need besides."""

    def __init__(self, cursor: Cursor) -> None:
        self.began = datetime.now(UTC)
        self.blobs = Blobs(cursor)
        self.written: list[Record] = []
        self.cursor = cursor
        self._seq = cursor.seq_column

    def attempt(self, write: Callable[["Transaction"], object]) -> object:
        """The write's result. Or its exception, and then it is undone and the transaction goes on."""
        count = len(self.written)
        self.cursor.execute("SAVEPOINT write")
        try:
            result = write(self)
        except Exception as error:
            if self.cursor.ends_transaction(error):
                raise
            self.cursor.execute("ROLLBACK TO write")
            del self.written[count:]
            result = error
        self.cursor.execute("RELEASE write")
        return result

    def head(self) -> int:
        return self._number(f"SELECT max({self._seq}) FROM stored_events") or 0

    def last(self) -> Record | None:
        if self.written:
            return self.written[-1]
        rows = self.cursor.execute(f"SELECT {self._seq}, state FROM stored_events ORDER BY {self._seq} DESC LIMIT 1")
        return Record.unpack(*rows[0]) if rows else None

    def last_in_session(self, session_id: str) -> int:
        query = "SELECT seq FROM event_index WHERE session_id = ? ORDER BY seq DESC LIMIT 1"
        return self._number(query, session_id) or 0

    def seq_of(self, event_id: str) -> int | None:
        return self._number("SELECT seq FROM event_index WHERE id = ?", event_id)

    def stream_version(self, stream: str) -> int:
        return self._number("SELECT max(originator_version) FROM stored_events WHERE originator_id = ?", stream) or 0

    def lease(self, name: str) -> Lease | None:
        rows = self.cursor.execute("SELECT epoch, worker FROM leases WHERE name = ?", (name,))
        return Lease(name=name, epoch=rows[0][0], worker=rows[0][1]) if rows else None

    def write(self, records: Sequence[Record], leases: Sequence[Lease]) -> None:
        self.insert(records)
        self.cursor.execute_many(
            "INSERT INTO leases VALUES (?, ?, ?)"
            " ON CONFLICT (name) DO UPDATE SET epoch = excluded.epoch, worker = excluded.worker",
            [(lease.name, lease.epoch, lease.worker) for lease in leases],
        )
        self.written += records

    def insert(self, records: Sequence[Record]) -> None:
        envelopes = [record.envelope for record in records]
        stored = [
            StoredEvent(envelope.stream, envelope.stream_version, envelope.type, record.pack())
            for envelope, record in zip(envelopes, records, strict=True)
        ]
        self.cursor.record(envelopes[0].seq, stored)
        self.cursor.execute_many(
            "INSERT INTO event_index VALUES (?, ?, ?, ?)",
            [(envelope.seq, envelope.id, envelope.session_id, envelope.type) for envelope in envelopes],
        )

    def page(self, request: ReadEvents, log_id: str) -> bytes:
        """A `Page`, as JSON. Envelopes are stored as JSON, so they need no parsing on their way out."""
        head = self.head()
        bodies: list[bytes] = []
        size = 0
        with closing(self.cursor.stream(*self._select(request, head))) as rows:
            while (row := next(rows, None)) and len(bodies) < request.limit:
                body = Record.body_of(*row)
                size += len(body)
                if size > MAX_APPEND_BYTES and bodies:
                    break
                bodies.append(body)
        fields = (b",".join(bodies), head, b"true" if row else b"false", log_id.encode())
        return b'{"envelopes":[%b],"head":%d,"more":%b,"log_id":"%b"}' % fields

    def rows(self, wire: str | None = None) -> Iterator[Row]:
        seq = f"e.{self._seq}"
        query = f"""SELECT {seq}, state, originator_id, originator_version, topic, id, session_id, type
            FROM stored_events e LEFT JOIN event_index ON seq = {seq}
            WHERE {seq} > ? {"AND type = ?" if wire else ""} ORDER BY {seq} LIMIT 1000"""
        after = 0
        while rows := self.cursor.execute(query, (after, wire) if wire else (after,)):
            yield from (Row(row[0], row[1], row[2:5], row[5:8]) for row in rows)
            after = rows[-1][0]

    def records(self) -> Iterator[Record]:
        return (Record.unpack(row.seq, row.state) for row in self.rows())

    def last_indexed(self) -> int:
        return self._number("SELECT max(seq) FROM event_index") or 0

    def overwrite(self, record: Record) -> None:
        query = f"UPDATE stored_events SET state = ? WHERE {self._seq} = ?"
        self.cursor.execute(query, (record.pack(), record.envelope.seq))

    def _select(self, request: ReadEvents, head: int) -> tuple[str, list[str | int]]:
        conditions = ["seq > ?", "seq <= ?"]
        values: list[str | int] = [request.after, head if request.until is None else request.until]
        if request.session_id is not None:
            conditions.append("session_id = ?")
            values.append(request.session_id)
        if request.event_id is not None:
            conditions.append("id = ?")
            values.append(request.event_id)
        if request.session_prefix:
            conditions.append(f"substr(session_id, 1, {len(request.session_prefix)}) = ?")
            values.append(request.session_prefix)
        if request.types:
            # An expression has no index. A type's index would lead through its events in every other session.
            column = "type" if request.session_id is None else "type || ''"
            conditions.append(f"{column} IN ({', '.join('?' * len(request.types))})")
            values.extend(request.types)
        order = "DESC" if request.newest_first else "ASC"
        chosen = f"SELECT seq FROM event_index WHERE {' AND '.join(conditions)} ORDER BY seq {order} LIMIT ?"
        query = f"SELECT {self._seq}, state FROM stored_events WHERE {self._seq} IN ({chosen})"
        return f"{query} ORDER BY {self._seq} {order}", [*values, request.limit + 1]

    def _number(self, query: str, *values: str) -> int | None:
        rows = self.cursor.execute(query, values)
        number: int | None = rows[0][0] if rows else None
        return number
